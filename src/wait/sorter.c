#include "classify.h"

#include <math.h>

/* Unread waits get a note once they could be this part of a lock profile. */
constexpr double WORTH_A_NOTE = 0.1;

struct sorter {
    struct wait_options options;
    struct symbolizer *symbolizer;
    struct notes *notes;
    struct classifier *classifier;
    struct profile *profile;
    uint32_t run;
    uint64_t start_ns;
    uint64_t lock_hits, unknown_hits; /* in lock mode */
    bool warned;                      /* once is enough, however many windows follow */
};

struct sorter *sorter_create(const struct wait_options *options, struct symbolizer *symbolizer,
                             struct notes *notes)
{
    const struct sorter sorter = {.options = *options, .symbolizer = symbolizer, .notes = notes};
    return g_memdup2(&sorter, sizeof sorter);
}

void sorter_destroy(struct sorter *sorter)
{
    g_clear_pointer(&sorter->classifier, classifier_destroy);
    g_free(sorter);
}

void sorter_begin(struct sorter *sorter, struct profile *profile, uint64_t start_ns)
{
    g_clear_pointer(&sorter->classifier, classifier_destroy);
    sorter->classifier = classifier_create(profile, sorter->options.idle_in);
    sorter->profile = profile;
    sorter->run = profile->runs.count - 1;
    sorter->start_ns = start_ns;
    struct profile_run *run = &profile->runs.rows[sorter->run];
    memset(run->state_ns, 0, sizeof run->state_ns);
}

static uint32_t add_marker(struct profile *profile, uint32_t stack, const char *name)
{
    const struct profile_function marker = {.name = name, .file = "", .module = NO_ID};
    return profile_stack(profile, stack,
                         profile_named_location(profile, profile_function(profile, &marker)));
}

static uint32_t add_holder(struct sorter *sorter, uint32_t stack, const struct holder *holder,
                           bool on_glibc_mutex)
{
    struct profile *profile = sorter->profile;
    stack = add_marker(profile, stack, HELD_BY);
    if (!on_glibc_mutex || holder->kind != HOLDER_THREAD)
        return add_marker(profile, stack,
                          on_glibc_mutex && holder->kind == HOLDER_NOT_SEEN ? HOLDER_MISSED
                                                                            : UNKNOWN_HOLDER);
    const struct glimpse *glimpse = holder->glimpse;
    if (!glimpse || glimpse->depth == glimpse->kernel_depth) {
        g_autofree char *name =
            *holder->name ? g_strdup_printf("[thread %s]", holder->name)
                          : g_strdup_printf("[thread %d, ended or not followed]", holder->tid);
        return add_marker(profile, stack, name);
    }
    if (glimpse->end != UNWIND_ROOT)
        stack = add_marker(profile, stack, "[truncated]");
    for (uint32_t i = glimpse->depth; i-- > glimpse->kernel_depth;)
        stack = profile_stack(
            profile, stack,
            symbolizer_locate(sorter->symbolizer, &glimpse->frames[i], glimpse->time_ns));
    return stack;
}

/* Spreads the hits evenly over the slices that the sample's time covers. */
static void add_rows(struct sorter *sorter, struct sample_key key, const struct wait_sample *sample)
{
    struct profile *profile = sorter->profile;
    const uint64_t to_ns = sample->to_ns - MIN(sorter->start_ns, sample->to_ns);
    const uint64_t from_ns = sample->from_ns - MIN(sorter->start_ns, sample->from_ns);
    const uint8_t last = profile_slice_at(profile, sorter->run, to_ns);
    const struct profile_run *run = &profile->runs.rows[sorter->run];
    uint64_t added = 0;
    for (key.slice = profile_slice_at(profile, sorter->run, from_ns); key.slice <= last;
         key.slice++) {
        const uint64_t end_ns = (key.slice + 1U) * (uint64_t)run->slice_ns;
        const double part =
            key.slice == last ? 1 : (double)(end_ns - from_ns) / (double)(to_ns - from_ns);
        const uint64_t hits = (uint64_t)llround(part * (double)sample->hits) - added;
        struct profile_sample row = {key, tally_at_period(hits, (uint64_t)run->period), 0};
        row.tally.variance *= sample->variance;
        if (hits)
            profile_add_sample(profile, &row);
        added += hits;
    }
}

static struct verdict verdict_on(struct sorter *sorter, const struct wait_sample *sample,
                                 struct placed placed)
{
    if (sample->activity != ACTIVITY_BLOCKED)
        return (struct verdict){.state = sample->activity == ACTIVITY_RUNNING ? STATE_RUNNING
                                                                              : STATE_RUNNABLE};
    if (!sample->glimpse)
        return (struct verdict){.state = STATE_OTHER};
    struct verdict verdict = classify_wait(sorter->classifier, &sample->glimpse->site, placed);
    if (verdict.may_be_parked && sample->parked)
        verdict.state = STATE_IDLE;
    return verdict;
}

/* Returns whether the profile gained a stack. */
static bool add_sample(struct sorter *sorter, const struct wait_sample *sample,
                       struct placed placed)
{
    const struct verdict verdict = verdict_on(sorter, sample, placed);
    /* Only some waits have kernel frames, and would stand apart from the others for it. */
    struct sample_key key = {.stack =
                                 verdict.state == STATE_RUNNING ? placed.stack : placed.user_stack,
                             .run = sorter->run,
                             .state = verdict.state};
    key.mark = key.stack == NO_ID                    ? MARK_UNSAMPLED
               : sample->glimpse->end == UNWIND_ROOT ? MARK_WHOLE
                                                     : MARK_TRUNCATED;
    struct profile_run *run = &sorter->profile->runs.rows[sorter->run];
    run->state_ns[verdict.state] += (int64_t)sample->hits * run->period;
    if (sorter->options.mode == MODE_OFF && verdict.state == STATE_RUNNING)
        return false;
    if (sorter->options.mode == MODE_LOCK) {
        if (key.mark == MARK_UNSAMPLED && verdict.state == STATE_OTHER)
            sorter->unknown_hits += sample->hits;
        if (verdict.state != STATE_LOCK)
            return false;
        sorter->lock_hits += sample->hits;
        if (key.mark != MARK_UNSAMPLED)
            key.stack = add_holder(sorter, key.stack, &sample->holder, verdict.on_glibc_mutex);
    }
    if (key.mark == MARK_TRUNCATED)
        run->truncated[truncation_of(sample->glimpse->end)] += (int64_t)sample->hits;
    const struct task_names *names = &sample->task;
    key.task = profile_task(sorter->profile, &(struct profile_task){names->process, names->thread,
                                                                    names->pid, names->tid});
    add_rows(sorter, key, sample);
    return key.mark != MARK_UNSAMPLED;
}

uint64_t sorter_add(struct sorter *sorter, const struct wait_sample *samples, size_t count)
{
    g_autofree struct placed *placed = g_new(struct placed, count);
    for (size_t i = 0; i < count; i++)
        placed[i] = place_glimpse(sorter->symbolizer, sorter->profile, samples[i].glimpse);
    symbolizer_resolve(sorter->symbolizer, false);
    uint64_t observed = 0;
    for (size_t i = 0; i < count; i++)
        observed += add_sample(sorter, &samples[i], placed[i]) ? samples[i].hits : 0;
    return observed;
}

void sorter_finish(struct sorter *sorter)
{
    const double period = (double)sorter->profile->runs.rows[sorter->run].period;
    if (!sorter->warned && sorter->unknown_hits > 1 &&
        (double)sorter->unknown_hits > WORTH_A_NOTE * (double)sorter->lock_hits) {
        sorter->warned = true;
        notes_add(sorter->notes, NOTE_WARNING,
                  "%.2f s of waiting could not be read, and may have been for locks too.\n"
                  "Waits under a millisecond or so need root or CAP_PERFMON.",
                  (double)sorter->unknown_hits * period / NS_PER_S);
    }
    sorter->unknown_hits = sorter->lock_hits = 0;
}
