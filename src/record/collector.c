#include "collector.h"

#include "lockstep.h"

#include <errbar/index.h>

#include <math.h>

#define FIRST_SLICE_NS (10 * NS_PER_MS)
enum { RECENT_THREADS = 64 };

struct step {
    struct frame frame;
    uint32_t stack;
};

/* A thread's next stack mostly shares its root end with its last, which saves the look-ups. */
struct recent_thread {
    struct task_names names;
    uint32_t task;
    bool has_task;
    TABLE_OF(struct step) steps; /* root first */
};

struct collector {
    struct symbolizer *symbolizer;
    struct notes *notes;
    struct profile *profile;
    uint32_t run;
    bool no_origins;
    struct heap *heap;         /* in alloc mode */
    struct sorter *sorter;     /* in the waiting modes */
    struct lockstep *lockstep; /* of the run, if it has probes */
    uint64_t period, start_ns;
    uint64_t window_start_ns; /* later than start_ns when a run has several windows */
    struct recent_thread recent[RECENT_THREADS];
};

struct collector *collector_create(const struct symbol_options *symbols,
                                   const struct record_options *options, struct notes *notes)
{
    struct collector *collector = g_new0(struct collector, 1);
    collector->symbolizer = symbolizer_create(symbols, notes);
    collector->notes = notes;
    collector->no_origins = options->no_origins;
    if (mode_waits(options->wait.mode))
        collector->sorter = sorter_create(&options->wait, collector->symbolizer, notes);
    return collector;
}

void collector_destroy(struct collector *collector)
{
    for (size_t i = 0; i < RECENT_THREADS; i++)
        g_free(collector->recent[i].steps.rows);
    g_clear_pointer(&collector->heap, heap_destroy);
    g_clear_pointer(&collector->sorter, sorter_destroy);
    g_clear_pointer(&collector->lockstep, lockstep_destroy);
    symbolizer_destroy(collector->symbolizer);
    g_free(collector);
}

static struct profile_run *current_run(const struct collector *collector)
{
    return &collector->profile->runs.rows[collector->run];
}

void collector_begin(struct collector *collector, struct profile *profile,
                     const struct sampler_grant *grant, uint64_t start_ns)
{
    if (!profile->runs.count) {
        symbolizer_begin(collector->symbolizer, profile);
        for (size_t i = 0; i < RECENT_THREADS; i++) {
            collector->recent[i].steps.count = 0;
            collector->recent[i].has_task = false;
        }
    }
    profile->event = profile_string(profile, grant->counter ? grant->counter->name : "");
    collector->profile = profile;
    collector->run = profile_add_run(profile);
    collector->period = grant->period;
    g_clear_pointer(&collector->lockstep, lockstep_destroy);
    if (grant->probes)
        collector->lockstep = lockstep_create(profile, grant->period);
    collector->window_start_ns = collector->start_ns = start_ns;

    struct profile_run *run = current_run(collector);
    run->period = (int64_t)grant->period;
    run->started_ns = g_get_real_time() * (int64_t)NS_PER_US - (int64_t)(now_ns() - start_ns);
    run->slice_ns = collector->no_origins ? UNKNOWN : (int64_t)FIRST_SLICE_NS;
    run->kernel_sampled = grant->kernel;
    memset(run->truncated, 0, sizeof run->truncated);
    if (profile->mode == MODE_ALLOC)
        collector->heap = heap_create(profile, collector->run);
    if (collector->sorter)
        sorter_begin(collector->sorter, profile, start_ns);
}

static uint32_t intern_task(struct collector *collector, struct recent_thread *recent,
                            const struct task_names *names)
{
    if (!recent->has_task || memcmp(&recent->names, names, sizeof *names) != 0) {
        struct profile_task task = {names->process, names->thread, MAX(names->pid, 0),
                                    MAX(names->tid, 0)};
        if (collector->no_origins)
            task = (struct profile_task){.process = names->process};
        recent->names = *names;
        recent->task = profile_task(collector->profile, &task);
        recent->has_task = true;
    }
    return recent->task;
}

/* Generated code can be replaced at the same address. */
static bool is_same_code(const struct frame *a, const struct frame *b)
{
    return a->address == b->address && a->module == b->module &&
           (!a->module || a->module->kind != MODULE_JIT);
}

static uint32_t intern_stack(struct collector *collector, struct recent_thread *recent,
                             const struct walked_sample *sample, const struct frame *frames)
{
    uint32_t shared = 0;
    while (shared < MIN(sample->depth, recent->steps.count) &&
           is_same_code(&recent->steps.rows[shared].frame, &frames[sample->depth - 1 - shared]))
        shared++;
    recent->steps.count = shared;
    uint32_t stack = shared ? recent->steps.rows[shared - 1].stack : NO_ID;
    for (uint32_t i = sample->depth - shared; i-- > 0;) {
        const uint32_t location =
            symbolizer_locate(collector->symbolizer, &frames[i], sample->time_ns);
        stack = profile_stack(collector->profile, stack, location);
        TABLE_APPEND(recent->steps, (struct step){frames[i], stack});
    }
    return stack;
}

static uint8_t slice_at(const struct collector *collector, uint64_t time_ns)
{
    return profile_slice_at(collector->profile, collector->run,
                            time_ns - MIN(collector->start_ns, time_ns));
}

static struct frame user_leaf(const struct frame *frames, uint32_t depth)
{
    for (uint32_t i = 0; i < depth; i++)
        if (!frames[i].module || frames[i].module->kind != MODULE_KERNEL)
            return frames[i];
    return (struct frame){};
}

static void add_sample(struct collector *collector, const struct walked_sample *sample,
                       const struct frame *frames)
{
    struct recent_thread *recent = &collector->recent[(unsigned)sample->task.tid % RECENT_THREADS];
    const uint32_t stack = intern_stack(collector, recent, sample, frames);
    const struct lockstep_hit hit = {stack, sample->task.tid, sample->time_ns,
                                     user_leaf(frames, sample->depth)};
    if (sample->is_probe) {
        lockstep_add_probe(collector->lockstep, hit);
        return;
    }
    if (collector->lockstep)
        lockstep_add_sample(collector->lockstep, hit, sample->is_probed);
    const struct sample_key key = {.stack = stack,
                                   .task = intern_task(collector, recent, &sample->task),
                                   .run = collector->run,
                                   .slice = slice_at(collector, sample->time_ns),
                                   .mark =
                                       sample->end == UNWIND_ROOT ? MARK_WHOLE : MARK_TRUNCATED};
    if (key.mark == MARK_TRUNCATED)
        current_run(collector)->truncated[truncation_of(sample->end)]++;
    if (collector->heap)
        heap_allocate(collector->heap, &key, sample->time_ns - collector->start_ns, &sample->block);
    else
        profile_add_sample(collector->profile,
                           &(struct profile_sample){key, tally_at_period(1, collector->period), 0});
}

/* For each slice, the share of the unsampled time that had passed by its end. It follows the
 * ledger's history, and is even in time where that saw none. */
static void spread_over_slices(const struct collector *collector, const struct window *window,
                               double passed[PROFILE_MAX_SLICES])
{
    const GArray *history = window->settlement.history;
    const uint64_t slice_ns = collector->no_origins ? window->end_ns - collector->start_ns + 1
                                                    : (uint64_t)current_run(collector)->slice_ns;
    const uint64_t length_ns = MAX(window->end_ns - collector->window_start_ns, 1);
    const uint64_t earlier_ns = collector->window_start_ns - collector->start_ns;
    struct shortfall_point before = {collector->window_start_ns, 0};
    guint next = 0;
    for (size_t slice = 0; slice < PROFILE_MAX_SLICES; slice++) {
        const uint64_t elapsed_ns =
            CLAMP((slice + 1) * slice_ns, earlier_ns, earlier_ns + length_ns) - earlier_ns;
        const uint64_t time_ns = collector->window_start_ns + elapsed_ns;
        double weight = (double)before.weight;
        for (; next < history->len; next++) {
            struct shortfall_point point = g_array_index(history, struct shortfall_point, next);
            point.weight = MAX(point.weight, before.weight);
            if (point.time_ns > time_ns) {
                weight += (double)(point.weight - before.weight) *
                          (double)(time_ns - before.time_ns) /
                          (double)(point.time_ns - before.time_ns);
                break;
            }
            before = point;
            weight = (double)point.weight;
        }
        passed[slice] = weight + (double)elapsed_ns / (double)length_ns;
    }
    for (size_t slice = 0; slice < PROFILE_MAX_SLICES; slice++)
        passed[slice] /= passed[PROFILE_MAX_SLICES - 1];
}

static void add_unsampled(struct collector *collector, const struct window *window)
{
    double passed[PROFILE_MAX_SLICES];
    slice_at(collector, window->end_ns);
    spread_over_slices(collector, window, passed);
    /* Rounding the running sum keeps the total when there are many small parts. */
    double periods = 0;
    for (guint i = 0; i < window->settlement.shortfalls->len; i++) {
        const struct shortfall *shortfall =
            &g_array_index(window->settlement.shortfalls, struct shortfall, i);
        const double before = round(periods);
        periods += (double)shortfall->weight / (double)collector->period;
        uint64_t added = 0;
        for (uint8_t slice = 0; slice < PROFILE_MAX_SLICES; slice++) {
            const uint64_t hits =
                (uint64_t)llround((round(periods) - before) * passed[slice]) - added;
            if (!hits)
                continue;
            const struct profile_task task = {.process = shortfall->process};
            const struct sample_key key = {.stack = NO_ID,
                                           .task = profile_task(collector->profile, &task),
                                           .run = collector->run,
                                           .slice = slice,
                                           .mark = MARK_UNSAMPLED};
            profile_add_sample(
                collector->profile,
                &(struct profile_sample){key, tally_at_period(hits, collector->period), 0});
            added += hits;
        }
    }
}

/* Returns the number of samples that tell less than independent ones would. */
static int64_t allow_for_lockstep(struct collector *collector)
{
    g_autofree struct lockstep_factors *factors = lockstep_factors(collector->lockstep);
    if (!factors && current_run(collector)->in_step == UNKNOWN)
        return UNKNOWN; /* and no earlier window's widening is to be undone */
    uint64_t in_step = 0;
    for (uint32_t i = 0; i < collector->profile->samples.count; i++) {
        struct profile_sample *sample = &collector->profile->samples.rows[i];
        if (sample->key.run != collector->run || sample->key.stack == NO_ID)
            continue;
        const struct lockstep_factors own =
            factors ? factors[sample->key.stack] : (struct lockstep_factors){1, 1};
        lockstep_widen(&sample->tally, (uint64_t)current_run(collector)->period, own);
        in_step += own.split > 1 || own.any > 1 ? sample->tally.hits : 0;
    }
    return in_step ? (int64_t)in_step : UNKNOWN;
}

static void end_run(struct collector *collector, const struct window *window)
{
    add_unsampled(collector, window);
    struct profile_run *run = current_run(collector), whole = window->run;
    if (collector->window_start_ns != collector->start_ns) {
        whole.tasks -= (int64_t)window->settlement.tasks_from_before;
        profile_run_add(&whole, run);
    }
    collector->window_start_ns = window->end_ns;
    whole.period = run->period;
    whole.started_ns = run->started_ns;
    whole.slice_ns = run->slice_ns;
    whole.kernel_sampled = run->kernel_sampled;
    memcpy(whole.truncated, run->truncated, sizeof whole.truncated);
    memcpy(whole.state_ns, run->state_ns, sizeof whole.state_ns);
    whole.in_step = run->in_step;
    *run = whole;
    if (run->stolen_ns > 0)
        profile_allow_for_theft(collector->profile, collector->run, collector->period);
    if (collector->lockstep)
        run->in_step = allow_for_lockstep(collector);
    if (collector->sorter)
        sorter_finish(collector->sorter);
    if (window->ends_recording && window->settlement.left_running)
        notes_add(collector->notes, NOTE_WARNING,
                  "the recording ended with its target, but %u of the processes that it started "
                  "ran on.\nTo profile a daemon, keep it in the foreground or attach with -p.",
                  window->settlement.left_running);
}

uint64_t collector_add(struct collector *collector, const struct batch *batch)
{
    uint64_t observed = collector->sorter
                            ? sorter_add(collector->sorter, batch->waits.rows, batch->waits.count)
                            : 0;
    const struct frame *frames = batch->frames.rows;
    for (uint32_t i = 0; i < batch->samples.count; i++) {
        add_sample(collector, &batch->samples.rows[i], frames);
        frames += batch->samples.rows[i].depth;
        observed += !batch->samples.rows[i].is_probe;
    }
    for (uint32_t i = 0; i < batch->freed.count; i++)
        heap_free(collector->heap, batch->freed.rows[i]);
    if (batch->ends_window)
        end_run(collector, &batch->window);
    for (uint32_t i = 0; i < batch->retired.count; i++)
        symbolizer_retire(collector->symbolizer, batch->retired.rows[i]);
    return observed;
}

void collector_name(struct collector *collector, bool final)
{
    symbolizer_resolve(collector->symbolizer, final);
    if (collector->heap)
        heap_flush(collector->heap);
}

void collector_end_heap(struct collector *collector, struct alloc_losses losses)
{
    heap_finish(collector->heap, &losses);
    g_clear_pointer(&collector->heap, heap_destroy);
}
