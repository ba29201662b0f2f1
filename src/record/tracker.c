#include "tracker.h"

#include "limits.h"

#include <errbar/index.h>

struct tracker {
    struct conveyor *conveyor;
    struct notes *notes;
    struct target *target;
    struct unwinder *unwinder;
    struct module *kernel;
    enum profile_mode mode;
    _Atomic uint64_t round_ns;

    /* Of the recording under way. */
    const struct scope *scope;
    struct sampler *sampler;
    struct ledger *ledger;
    struct limits *limits;
    struct timelines *timelines; /* in the waiting modes, where they account for all the time */
    uint64_t start_ns;

    /* Of its window. */
    uint64_t window_start_ns, samples, lost;
    struct sampler_totals totals_before;
    struct machine_charge machine_before;
    char process[TASK_NAME_SIZE]; /* the name that all its samples share, or "" */
};

static void retire_module(void *context, struct module *module)
{
    struct batch *batch = conveyor_filling(context);
    TABLE_APPEND(batch->retired, module);
}

struct tracker *tracker_create(enum unwind_method method, enum profile_mode mode,
                               struct conveyor *conveyor, struct notes *notes)
{
    const struct tracker tracker = {.conveyor = conveyor,
                                    .notes = notes,
                                    .mode = mode,
                                    .target = target_create(retire_module, conveyor),
                                    .unwinder = unwinder_create(method),
                                    .kernel = module_create_kernel()};
    return g_memdup2(&tracker, sizeof tracker);
}

void tracker_destroy(struct tracker *tracker)
{
    unwinder_destroy(tracker->unwinder);
    target_destroy(tracker->target);
    retire_module(tracker->conveyor, tracker->kernel);
    g_free(tracker);
}

static void add_wait(void *conveyor, struct wait_sample sample)
{
    struct batch *batch = conveyor_filling(conveyor);
    TABLE_APPEND(batch->waits, sample);
}

static void begin_timelines(struct tracker *tracker, const GArray *processes)
{
    const struct sampler_grant *grant = sampler_grant(tracker->sampler);
    const struct scope *scope = tracker->scope;
    tracker->timelines =
        timelines_create(&(struct timelines_setup){.mode = tracker->mode,
                                                   .period = grant->period,
                                                   .start_ns = tracker->start_ns,
                                                   .samples_switches = grant->samples_switches,
                                                   .cgroup = scope->cgroup,
                                                   .target = tracker->target,
                                                   .unwinder = tracker->unwinder,
                                                   .kernel = tracker->kernel,
                                                   .notes = tracker->notes,
                                                   .reader = add_wait,
                                                   .context = tracker->conveyor,
                                                   .round_ns = &tracker->round_ns});
    if (!scope->pid_count)
        timelines_discover_cgroup(tracker->timelines, scope->cgroup);
    for (guint i = 0; scope->kind != SCOPE_LAUNCH && i < processes->len; i++)
        timelines_discover(tracker->timelines, g_array_index(processes, pid_t, i));
}

const _Atomic uint64_t *tracker_round_ns(const struct tracker *tracker)
{
    return mode_waits(tracker->mode) ? &tracker->round_ns : nullptr;
}

uint64_t tracker_begin(struct tracker *tracker, const struct scope *scope, const GArray *processes,
                       struct sampler *sampler)
{
    /* A command that is about to start is still a copy of us. */
    for (guint i = 0; scope->kind != SCOPE_LAUNCH && i < processes->len; i++)
        target_discover(tracker->target, g_array_index(processes, pid_t, i));
    const struct sampler_grant *grant = sampler_grant(sampler);
    tracker->scope = scope;
    tracker->sampler = sampler;
    tracker->limits = limits_create(scope);
    tracker->ledger = ledger_create(
        scope, processes,
        grant->counter || grant->silent || mode_waits(tracker->mode) ? 0 : grant->period);
    tracker->totals_before = sampler_totals(sampler);
    stolen_share_since(&tracker->machine_before);
    tracker->window_start_ns = tracker->start_ns = now_ns();
    if (mode_waits(tracker->mode))
        begin_timelines(tracker, processes);
    return tracker->start_ns;
}

static struct unwind_result walk_user_stack(struct tracker *tracker, const struct sample *sample,
                                            const struct task *task, bool may_block)
{
    /* In exec and in exit, the saved registers are those of a program that is gone. */
    const bool only_kernel = !sample->registers || (sample->kernel_depth && !sample->stack_size &&
                                                    (task->in_exec || task->ended));
    if (only_kernel)
        return (struct unwind_result){.end = UNWIND_ROOT};
    if (!sample->arch)
        return (struct unwind_result){.end = UNWIND_NO_RULE};
    struct registers registers;
    arch_read_perf_registers(sample->arch, sample->registers, &registers);
    return target_walk(tracker->target, tracker->unwinder, task, sample, &registers, may_block);
}

static bool is_probe(const struct event *event)
{
    return event->type == EVENT_SAMPLE && event->sample.cause == SAMPLE_AT_PROBE;
}

static void add_sample(struct tracker *tracker, const struct event *event, const struct task *task,
                       const struct unwind_result *walk)
{
    struct batch *batch = conveyor_filling(tracker->conveyor);
    const struct sample *sample = &event->sample;
    for (uint32_t i = 0; i < sample->kernel_depth; i++)
        TABLE_APPEND(batch->frames,
                     (struct frame){tracker->kernel, sample->kernel_chain[i] - (i > 0)});
    for (size_t i = 0; i < walk->count; i++)
        TABLE_APPEND(batch->frames, walk->frames[i]);
    TABLE_APPEND(batch->samples,
                 (struct walked_sample){.task = task->names,
                                        .time_ns = event->time_ns,
                                        .block = sample->block,
                                        .depth = sample->kernel_depth + (uint32_t)walk->count,
                                        .end = walk->end,
                                        .is_probe = is_probe(event),
                                        .is_probed = sample->is_probed});
    if (is_probe(event))
        return;
    if (!tracker->samples++)
        memcpy(tracker->process, task->names.process, TASK_NAME_SIZE);
    else if (memcmp(tracker->process, task->names.process, TASK_NAME_SIZE) != 0)
        *tracker->process = '\0';
}

/* An allocation's walk starts inside the preloaded library, which is no part of the program. */
static void drop_hook_frames(struct unwind_result *walk)
{
    for (const struct module *library = walk->frames->module;
         walk->count && walk->frames->module == library; walk->count--)
        walk->frames++;
}

static bool handle_sample(struct tracker *tracker, const struct event *event, bool may_block)
{
    struct task task;
    if (!target_task(tracker->target, event->pid, event->tid, may_block, &task))
        return false;
    struct unwind_result walk = walk_user_stack(tracker, &event->sample, &task, may_block);
    if (walk.end == UNWIND_WOULD_BLOCK)
        return false;
    if (event->sample.block.serial)
        drop_hook_frames(&walk);
    if (tracker->timelines)
        timelines_add_sample(tracker->timelines, event, &walk);
    else
        add_sample(tracker, event, &task, &walk);
    return true;
}

/* The kernel takes a task's events away when its exec raises privilege. That shows as an exit
 * straight after the exec, before the new program has mapped anything. */
static bool has_lost_its_events(struct tracker *tracker, const struct event *exit,
                                struct task *task)
{
    return tracker->scope->pid_count && !tracker->scope->cgroup && !tracker->scope->allocations &&
           !tracker->lost && target_task(tracker->target, exit->pid, exit->tid, false, task) &&
           task->in_exec && !task->space;
}

static void follow_again(struct tracker *tracker, const struct task_names *task)
{
    g_autoptr(GArray) processes =
        sampler_follow_processes(tracker->sampler, &task->pid, 1, nullptr);
    for (guint i = 0; processes && i < processes->len; i++) {
        target_discover(tracker->target, g_array_index(processes, pid_t, i));
        if (tracker->timelines)
            timelines_discover(tracker->timelines, g_array_index(processes, pid_t, i));
    }
    notes_add(tracker->notes, processes ? NOTE_INFO : NOTE_WARNING,
              "%s is setuid, has capabilities or is unreadable, so the kernel stopped sampling it "
              "at exec.\n%s",
              task->process,
              processes ? "Its first moments are [unsampled]; --own-cgroup would see them."
                        : "Its time is [unsampled]; to see it, use sudo errbar --own-cgroup.");
}

/* Other events have no clock to be held against, but they count themselves. */
static void add_uncounted(const struct tracker *tracker, uint64_t counted, GArray *shortfalls)
{
    const uint64_t sampled = tracker->samples * sampler_grant(tracker->sampler)->period;
    struct shortfall shortfall = {.weight = counted - MIN(sampled, counted)};
    g_strlcpy(shortfall.process, *tracker->process ? tracker->process : "[unknown]",
              sizeof shortfall.process);
    g_array_append_val(shortfalls, shortfall);
}

static void end_window(struct tracker *tracker, const struct event *event)
{
    const struct sampler_totals *totals = &event->tick.totals, *before = &tracker->totals_before;
    const struct counter *counter = sampler_grant(tracker->sampler)->counter;
    const uint64_t counted = totals->counted - MIN(before->counted, totals->counted);
    const uint64_t timed_ns = totals->timed_ns - MIN(before->timed_ns, totals->timed_ns);
    const double stolen_share = stolen_share_since(&tracker->machine_before);
    if (totals->lost > before->lost) /* a ring that stays full gets no record of it */
        ledger_apply(tracker->ledger, &(struct event){.type = EVENT_LOST});
    struct window window = {.settlement = ledger_settle(tracker->ledger, timed_ns, stolen_share),
                            .end_ns = event->time_ns,
                            .ends_recording = event->tick.ends_recording};
    if (counter)
        add_uncounted(tracker, counted, window.settlement.shortfalls);
    limits_report(tracker->limits, &window.run);
    window.run.wall_ns = (int64_t)(event->time_ns - tracker->window_start_ns);
    window.run.user_ns = window.settlement.charged.user_ns;
    window.run.system_ns = window.settlement.charged.system_ns;
    window.run.stolen_ns = window.settlement.stolen_ns ?: UNKNOWN;
    window.run.tasks = (int64_t)window.settlement.tasks;
    window.run.lost = (int64_t)(totals->lost - before->lost);
    window.run.throttled = (int64_t)(totals->throttled - before->throttled);

    tracker->totals_before = *totals;
    tracker->window_start_ns = event->time_ns;
    tracker->samples = tracker->lost = 0;
    if (window.ends_recording) {
        g_clear_pointer(&tracker->ledger, ledger_destroy);
        g_clear_pointer(&tracker->limits, limits_destroy);
        g_clear_pointer(&tracker->timelines, timelines_destroy);
    }
    conveyor_send(tracker->conveyor, &window);
}

static void handle_tick(struct tracker *tracker, const struct event *event)
{
    target_sweep(tracker->target, event->tick.ends_window);
    ledger_poll(tracker->ledger, event->time_ns);
    conveyor_filling(tracker->conveyor)->lost = tracker->lost;
    if (event->tick.ends_window)
        end_window(tracker, event);
    else
        conveyor_send(tracker->conveyor, nullptr);
}

bool tracker_handle(void *context, const struct event *event, bool may_block)
{
    struct tracker *tracker = context;
    const bool is_early = event->time_ns < tracker->start_ns;
    struct task task;
    if (tracker->timelines && !timelines_apply(tracker->timelines, event, may_block))
        return false;
    if (event->type == EVENT_SWITCH || event->type == EVENT_ROUND)
        return true;
    if (event->type == EVENT_TICK) {
        if (may_block)
            handle_tick(tracker, event);
        return may_block;
    }
    if (event->type == EVENT_EXIT && has_lost_its_events(tracker, event, &task)) {
        if (may_block)
            follow_again(tracker, &task.names);
        return may_block;
    }
    if (event->type == EVENT_SAMPLE ? !is_early && !handle_sample(tracker, event, may_block)
                                    : !target_apply(tracker->target, event, may_block))
        return false;
    if (event->type == EVENT_FREE)
        TABLE_APPEND(conveyor_filling(tracker->conveyor)->freed, event->amount);
    if (event->type == EVENT_LOST)
        tracker->lost += event->amount;
    if (!is_early && !is_probe(event))
        ledger_apply(tracker->ledger, event);
    return true;
}
