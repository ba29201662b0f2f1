/* What a recording missed, why, and the way to see it. These are of the whole profile, whatever
 * the view, since what is missing may belong to any part of it. */
#include "private.h"

/* A gap above this part of the profile gets a warning. */
constexpr double LARGE_GAP = 0.05;
/* A cause is named if it can explain this part of the gap. */
constexpr double LIKELY_CAUSE = 0.25;

struct gaps {
    struct tally observed, truncated;
    struct tally unsampled_running, unsampled_waiting;
};

static struct gaps find_gaps(const struct tree *tree)
{
    const struct profile *profile = tree->profile;
    struct gaps gaps = {};
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.rows[i];
        if (view_hides(&tree->view, profile, &sample->key))
            continue;
        if (sample->key.mark == MARK_TRUNCATED)
            tally_add(&gaps.truncated, &sample->tally);
        tally_add(sample->key.mark != MARK_UNSAMPLED   ? &gaps.observed
                  : sample->key.state == STATE_RUNNING ? &gaps.unsampled_running
                                                       : &gaps.unsampled_waiting,
                  &sample->tally);
    }
    return gaps;
}

static double part_of_profile(const struct tree *tree, const struct tally *tally)
{
    return tally->weight ? (double)tally->weight / (double)tree->before_narrowing.weight : 0;
}

static void describe_truncated(GArray *remarks, const struct tree *tree,
                               const struct profile_run *run, const struct tally *truncated)
{
    static const char *const causes[TRUNCATION_COUNT] = {
        [TRUNCATED_DEEP] = "deeper than the copy of the stack",
        [TRUNCATED_UNREADABLE] = "where the rest of the stack could not be read",
        [TRUNCATED_NO_RULE] = "in code with no unwind tables or frame pointer",
        [TRUNCATED_NO_CODE] = "at an address outside all known code",
    };
    /* The run's counts include the idle waits. */
    const bool counts_apply = tree->profile->mode != MODE_OFF || tree->view.idle;
    g_autoptr(GString) list = g_string_new(nullptr);
    for (size_t cause = 0; cause < TRUNCATION_COUNT; cause++) {
        if (run->truncated[cause] <= 0)
            continue;
        g_string_append(list, !list->len ? ": " : counts_apply ? ", " : ", or ");
        if (counts_apply)
            g_string_append_printf(list, "%s ", spell_count((uint64_t)run->truncated[cause]).text);
        g_string_append(list, causes[cause]);
    }
    const double share = part_of_profile(tree, truncated);
    remark(remarks, REMARK_GAP, share > LARGE_GAP ? NOTE_WARNING : NOTE_INFO,
           "%s of the profile (%s sample%s) is [truncated]%s.%s", spell_share(share).text,
           spell_count(truncated->hits).text, truncated->hits == 1 ? "" : "s", list->str,
           share > LARGE_GAP ? " The callers that those stacks lack get too small a total." : "");
}

static bool drops_explain(const struct profile_run *run, const struct tally *gap)
{
    const double dropped = (double)MAX(run->lost, 0) + (double)MAX(run->throttled, 0);
    return dropped > 0 && dropped >= LIKELY_CAUSE * (double)gap->hits;
}

static void append_event_causes(GString *text, const char *event, const struct profile_run *run,
                                const struct tally *gap)
{
    if (drops_explain(run, gap))
        g_string_append(text, " Samples were lost or throttled; a larger --period keeps them.");
    else if (run->period != UNKNOWN)
        g_string_append_printf(
            text,
            " Each thread has up to %s %s after its last sample; a smaller --period, "
            "or --own-cgroup as root, sees more of them.",
            spell_count((uint64_t)run->period).text, event);
}

static void append_causes(GString *text, const struct profile_run *run, const struct tally *gap)
{
    const size_t size = text->len;
    const double enough = LIKELY_CAUSE * (double)gap->weight, period = (double)run->period;
    if (run->kernel_sampled == 0 && (double)run->system_ns >= enough)
        g_string_append_printf(text,
                               " The kernel, which took %s, is not sampled without privilege; run "
                               "as root or with CAP_PERFMON to see it.",
                               spell_time((double)run->system_ns).text);
    /* Each task ends part of the way through a period: on average, half. */
    if (run->tasks > 1 && (double)run->tasks * period / 2 >= enough)
        g_string_append_printf(text,
                               " Each of %s threads and processes ran for up to %s after its last "
                               "sample; a higher -F, or --own-cgroup as root, samples short tasks.",
                               spell_count((uint64_t)run->tasks).text, spell_time(period).text);
    if (drops_explain(run, gap))
        g_string_append(text, " Samples were lost or throttled; a lower -F keeps them.");
    if (text->len > size || run->period == UNKNOWN)
        return;
    g_string_append(text,
                    gap->hits < NOISE_HITS
                        ? " That is only a few periods, as a start and an exit take; a longer "
                          "run or a higher -F makes it smaller."
                        : " The timer did not fire for all the time that the kernel charged, "
                          "as with very short tasks, an exit that frees much memory or a paused "
                          "virtual CPU; --own-cgroup or a higher -F may see more.");
}

static void describe_unsampled(GArray *remarks, const struct tree *tree,
                               const struct profile_run *run, const struct gaps *gaps)
{
    struct tally all = gaps->unsampled_running;
    tally_add(&all, &gaps->unsampled_waiting);
    const double share = part_of_profile(tree, &all);
    const char *event = tree->profile->event;
    const bool is_alloc = tree->profile->mode == MODE_ALLOC;
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_printf(text, "%s of the profile is [unsampled]: %s.", spell_share(share).text,
                    is_alloc ? "allocations whose samples were lost"
                    : *event ? "events that no sample saw"
                             : "time that no sample saw");
    if (share > LARGE_GAP) {
        if (*event)
            append_event_causes(text, event, run, &all);
        else if (!is_alloc &&
                 (double)gaps->unsampled_running.weight >= LIKELY_CAUSE * (double)all.weight)
            append_causes(text, run, &gaps->unsampled_running);
        if ((double)gaps->unsampled_waiting.weight >= LIKELY_CAUSE * (double)all.weight)
            g_string_append(
                text,
                run->kernel_sampled == 1
                    ? " Those waits were too short and too few for a stack; a longer run gets more."
                    : " A thread that was preempted, or whose wait was over before errbar could "
                      "look, has a stack only with root or CAP_PERFMON.");
        g_string_append(text, " It belongs to some frames, so cumulative shares are lower limits.");
    }
    remark(remarks, REMARK_GAP, share > LARGE_GAP ? NOTE_WARNING : NOTE_INFO, "%s", text->str);
}

static enum note_level level_for(const struct tree *tree, int64_t samples)
{
    return (double)samples > LARGE_GAP * (double)tree->before_narrowing.hits ? NOTE_WARNING
                                                                             : NOTE_INFO;
}

static void describe_dropped(GArray *remarks, const struct tree *tree, int64_t count,
                             const char *fate)
{
    if (count > 0)
        remark(remarks, REMARK_GAP, level_for(tree, count), "%s sample%s %s.",
               spell_count((uint64_t)count).text, count == 1 ? " was" : "s were", fate);
}

static void describe_lockstep(GArray *remarks, const struct tree *tree, int64_t count)
{
    if (count > 0)
        remark(remarks, REMARK_GAP, level_for(tree, count),
               "%s samples are of work that repeats in step with the timer. They tell less than "
               "their number, so the bounds are wider, which folded counts cannot show. Record at "
               "five times the rate for tighter ones.",
               spell_count((uint64_t)count).text);
}

static const char *why_empty(const struct profile *profile, const struct profile_run *run)
{
    /* So few periods may pass with no sample. */
    const double few = 5 * (double)run->period;
    const double cpu = (double)run->user_ns + (double)run->system_ns;
    if (run->left_out > 0)
        return "narrowing left them all out when the profile was saved";
    if (run->period == UNKNOWN || run->user_ns < 0 || run->system_ns < 0)
        return "the input holds no stacks";
    if (profile->mode == MODE_ALLOC)
        return "the target took too little from malloc and new; try a smaller --alloc-interval, "
               "or -e page-faults if it has an allocator of its own";
    if (run->lost > 0 || run->throttled > 0)
        return "they were all lost or throttled; try a lower -F";
    if (*profile->event)
        return "no thread had as many events as the period; try a smaller --period";
    if (mode_waits(profile->mode) && (double)run->wall_ns >= few)
        return profile->mode == MODE_LOCK ? "no thread was seen waiting for a lock"
                                          : "no thread was seen waiting, unless idle";
    if ((double)run->wall_ns >= 4 * few && cpu < 0.1 * (double)run->wall_ns)
        return "the target was mostly waiting, or stopped, and used next to no CPU; -m wall shows "
               "where it waits";
    if (run->kernel_sampled == 0 && cpu >= few && run->system_ns > run->user_ns)
        return "the target ran mostly in the kernel, which only root or CAP_PERFMON may sample";
    if (cpu < few || mode_waits(profile->mode))
        return "the run was too short; give it more work, or try a higher -F";
    return "its tasks were each shorter than the sampling period; try --own-cgroup or a higher -F";
}

void describe_gaps(GArray *remarks, const struct tree *tree, const struct profile_run *run)
{
    const struct gaps gaps = find_gaps(tree);
    const bool empty = !gaps.observed.weight && !gaps.unsampled_waiting.weight;
    if (empty)
        remark(remarks, REMARK_GAP, NOTE_WARNING, "No samples were observed: %s.",
               why_empty(tree->profile, run));
    if (gaps.truncated.weight)
        describe_truncated(remarks, tree, run, &gaps.truncated);
    if (!empty && (gaps.unsampled_running.weight || gaps.unsampled_waiting.weight))
        describe_unsampled(remarks, tree, run, &gaps);
    describe_dropped(remarks, tree, run->lost, "lost because a ring buffer was full");
    describe_dropped(remarks, tree, run->throttled, "throttled by the kernel's limit on the rate");
    describe_lockstep(remarks, tree, run->in_step);
}
