#include "collector.h"
#include "pump.h"
#include "tracker.h"

struct recorder {
    struct record_options options;
    struct notes *notes;
    struct conveyor *conveyor;
    struct tracker *tracker;
    struct collector *collector;

    /* Of the recording under way. */
    struct scope scope;
    struct sampler *sampler;
    struct backlog *backlog;
    struct pump *pump;
    struct sampler_grant grant;
    uint64_t window_start_ns;
    struct recorder_progress progress;
};

struct recorder *recorder_create(const struct record_options *options,
                                 const struct symbol_options *symbols, struct notes *notes)
{
    struct recorder *recorder = g_new0(struct recorder, 1);
    recorder->options = *options;
    recorder->options.sampler.switches = mode_waits(options->wait.mode);
    recorder->options.sampler.no_clock = options->wait.mode == MODE_OFF;
    recorder->notes = notes;
    recorder->conveyor = conveyor_create();
    recorder->tracker =
        tracker_create(options->unwind, options->wait.mode, recorder->conveyor, notes);
    recorder->collector = collector_create(symbols, options, notes);
    return recorder;
}

static void end_recording(struct recorder *recorder)
{
    g_clear_pointer(&recorder->pump, pump_destroy);
    g_clear_pointer(&recorder->backlog, backlog_destroy);
    g_clear_pointer(&recorder->sampler, sampler_destroy);
}

void recorder_destroy(struct recorder *recorder)
{
    end_recording(recorder);
    collector_destroy(recorder->collector);
    tracker_destroy(recorder->tracker);
    conveyor_destroy(recorder->conveyor);
    g_free(recorder);
}

bool recorder_check(const struct recorder *recorder, const struct scope *scope, GError **error)
{
    g_autoptr(Sampler) sampler = sampler_create(&recorder->options.sampler, nullptr, error);
    if (!sampler)
        return false;
    if (scope->cgroup || !scope->pid_count)
        return sampler_follow_cgroup(sampler, scope->cgroup, error);
    for (size_t i = 0; i < scope->pid_count; i++) {
        scoped_fd int process = process_open(scope->pids[i], error);
        if (process < 0 || !sampler_follow_thread(sampler, scope->pids[i], error))
            return false;
    }
    return true;
}

/* Returns the processes that are there from the start. */
static GArray *follow(struct recorder *recorder, GError **error)
{
    const struct scope *scope = &recorder->scope;
    for (size_t i = 0; i < scope->pid_count; i++)
        if (!pump_watch_process(recorder->pump, scope->pids[i], error))
            return nullptr;
    if (scope->kind == SCOPE_PROCESSES && !scope->cgroup)
        return sampler_follow_processes(recorder->sampler, scope->pids, scope->pid_count, error);
    if (scope->kind == SCOPE_LAUNCH && !scope->cgroup
            ? !sampler_follow_launch(recorder->sampler, scope->pids[0], error)
            : !sampler_follow_cgroup(recorder->sampler, scope->cgroup, error))
        return nullptr;
    if (scope->kind == SCOPE_PROCESSES)
        return proc_cgroup_processes(scope->cgroup);
    return g_array_append_vals(g_array_new(false, false, sizeof(pid_t)), scope->pids,
                               (guint)scope->pid_count);
}

/* Often enough for a live view and for files that vanish, and a small cost beside the samples'. */
static uint64_t tick_interval(const struct sampler_grant *grant)
{
    return CLAMP(grant->counter || grant->silent ? 0 : 100 * grant->period, 100 * NS_PER_MS,
                 LONGEST_TICK_NS);
}

bool recorder_start(struct recorder *recorder, const struct scope *scope, int stop_fd,
                    GError **error)
{
    struct sampler_options options = recorder->options.sampler;
    if (!recorder->options.exact_period)
        options.period =
            options.counter ? period_draw_count(options.period) : period_draw(options.period);
    if (scope->allocations)
        options = (struct sampler_options){.period = alloc_channel_interval(scope->allocations),
                                           .silent = true};
    recorder->scope = *scope;
    recorder->sampler = sampler_create(&options, recorder->notes, error);
    if (!recorder->sampler)
        return false;
    recorder->grant = *sampler_grant(recorder->sampler);
    recorder->backlog = backlog_create(tracker_handle, recorder->tracker);
    recorder->pump = pump_create(recorder->sampler, scope->allocations, backlog_submit,
                                 recorder->backlog, error);
    g_autoptr(GArray) processes = recorder->pump ? follow(recorder, error) : nullptr;
    if (!processes) {
        end_recording(recorder);
        return false;
    }
    recorder->window_start_ns =
        tracker_begin(recorder->tracker, &recorder->scope, processes, recorder->sampler);
    backlog_release(recorder->backlog);
    if (scope->allocations)
        alloc_channel_open(scope->allocations);
    const struct pump_schedule schedule = {
        .start_ns = recorder->window_start_ns,
        .duration_ns = recorder->options.duration_ns,
        .window_ns = recorder->options.window_ns,
        .tick_ns = tick_interval(&recorder->grant),
        .round_ns = tracker_round_ns(recorder->tracker),
        .held_up = recorder->options.window_ns ? conveyor_full(recorder->conveyor) : nullptr};
    pump_schedule(recorder->pump, &schedule, stop_fd);
    return true;
}

void recorder_stop(struct recorder *recorder)
{
    if (recorder->pump)
        pump_stop(recorder->pump);
}

void recorder_fill(struct recorder *recorder, struct profile *profile)
{
    recorder->progress = (struct recorder_progress){};
    collector_begin(recorder->collector, profile, &recorder->grant, recorder->window_start_ns);
}

int recorder_fd(const struct recorder *recorder)
{
    return conveyor_fd(recorder->conveyor);
}

enum recorder_state recorder_collect(struct recorder *recorder)
{
    enum recorder_state state = RECORDER_RUNNING;
    for (struct batch *batch = nullptr;
         state == RECORDER_RUNNING && (batch = conveyor_receive(recorder->conveyor));
         conveyor_recycle(recorder->conveyor, batch)) {
        recorder->progress.observed += collector_add(recorder->collector, batch);
        recorder->progress.lost = batch->lost;
        recorder->progress.elapsed_ns = now_ns() - recorder->window_start_ns;
        if (batch->ends_window) {
            state = batch->window.ends_recording ? RECORDER_ENDED : RECORDER_WINDOW_ENDED;
            recorder->window_start_ns = batch->window.end_ns;
        }
    }
    if (state == RECORDER_ENDED)
        end_recording(recorder);
    collector_name(recorder->collector, state != RECORDER_RUNNING);
    if (state == RECORDER_ENDED && recorder->scope.allocations)
        collector_end_heap(recorder->collector, alloc_channel_settle(recorder->scope.allocations));
    return state;
}

struct recorder_progress recorder_progress(const struct recorder *recorder)
{
    return recorder->progress;
}
