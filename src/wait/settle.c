/* From a thread's instants to samples with stacks. */
#include "timeline.h"

#include <errbar/index.h>

#include <math.h>

/* With fewer stand-ins, short waits would get too much of the time of long ones. */
enum { FEWEST_STAND_INS = 16, MOST_IDLE_STAND_INS = 256 };
/* The rule for a parked thread, in parts of its time in the window and of the window. */
constexpr double MOST_WORK = 0.01;
constexpr uint64_t LEAST_WORK_NS = 2 * NS_PER_MS;
constexpr double LEAST_WAIT = 0.5;
constexpr double WINDOW_END = 0.05;
constexpr uint64_t SHUTDOWN_NS = 500 * NS_PER_MS;

static struct task_names names_of(const struct timelines *timelines, const struct thread *thread)
{
    struct task task;
    target_task(timelines->setup.target, thread->pid, thread->tid, true, &task);
    return task.names;
}

static void hand_over(struct timelines *timelines, const struct thread *thread,
                      struct wait_sample sample)
{
    sample.task = names_of(timelines, thread);
    if (sample.hits)
        timelines->setup.reader(timelines->setup.context, sample);
    else
        wait_sample_clear(&sample);
}

/* Threads that take turns on a CPU share its timer, so each gets only about its due of samples.
 * This much is let pass, a hundredth of the thread's time. */
static int64_t running_slack(const struct timelines *timelines, const struct thread *thread)
{
    return 1 + (int64_t)((thread->counted_ns - thread->entered_ns) / timelines->setup.period / 100);
}

void settle_cpu_sample(struct timelines *timelines, struct thread *thread, struct glimpse *glimpse)
{
    glimpse_unref(thread->last_seen);
    thread->last_seen = glimpse;
    thread->last_seen_arrivals = thread->confirmed_round = 0;
    thread_advance(timelines, thread, glimpse->time_ns);
    if (timelines->setup.mode != MODE_WALL ||
        thread->running_owed <= -running_slack(timelines, thread))
        return;
    thread->running_owed--;
    hand_over(timelines, thread,
              (struct wait_sample){.from_ns = glimpse->time_ns,
                                   .to_ns = glimpse->time_ns,
                                   .hits = 1,
                                   .variance = 1,
                                   .glimpse = glimpse_ref(glimpse)});
}

static void settle_running(struct timelines *timelines, struct thread *thread, bool wholly)
{
    int64_t unsampled = thread->running_owed;
    if (wholly) {
        const int64_t offset =
            MIN(unsampled, MIN(timelines->running_excess, running_slack(timelines, thread)));
        timelines->running_excess -= offset;
        unsampled -= offset;
        thread->running_owed = 0;
    } else {
        /* What chance can explain may yet be made up. */
        unsampled -=
            2 + (int64_t)(2 * sqrt((double)thread->running_ns / (double)timelines->setup.period));
        thread->running_owed -= MAX(unsampled, 0);
    }
    uint64_t *since_ns = &thread->unseen[ACTIVITY_RUNNING].since_ns;
    if (unsampled > 0)
        hand_over(timelines, thread,
                  (struct wait_sample){.from_ns = *since_ns,
                                       .to_ns = thread->counted_ns,
                                       .hits = (uint64_t)unsampled,
                                       .variance = 1});
    if (unsampled > 0 || wholly)
        *since_ns = thread->counted_ns;
}

static void settle_hits(struct timelines *timelines, struct thread *thread, enum activity pool,
                        struct wait_sample sample)
{
    if (sample.glimpse) {
        hand_over(timelines, thread, sample);
    } else {
        thread->unseen[pool].hits[sample.activity] += sample.hits;
        wait_sample_clear(&sample);
    }
}

/* A switch record does not tell when a wait's wake-up came, but schedstat has the sum of the times
 * from there to a CPU. They are the ends of waits, so the instants nearest an end are runnable. */
static void settle_wake_ups(struct timelines *timelines, struct thread *thread)
{
    const int64_t period = (int64_t)timelines->setup.period;
    while (thread->woken_ns - thread->woken_counted_ns > thread->woken_threshold_ns) {
        struct stretch *nearest = nullptr;
        for (uint32_t i = 0; i < thread->stretches.count; i++) {
            struct stretch *stretch = &thread->stretches.rows[i];
            if (stretch->sample.activity == ACTIVITY_BLOCKED && stretch->sample.hits &&
                (!nearest || stretch->last_to_end_ns < nearest->last_to_end_ns))
                nearest = stretch;
        }
        if (!nearest)
            return;
        nearest->sample.hits--;
        nearest->last_to_end_ns += (uint64_t)period;
        thread->woken_counted_ns += period;
        settle_hits(timelines, thread, ACTIVITY_BLOCKED,
                    (struct wait_sample){.activity = ACTIVITY_RUNNABLE,
                                         .from_ns = nearest->sample.to_ns,
                                         .to_ns = nearest->sample.to_ns,
                                         .hits = 1,
                                         .variance = 1,
                                         .glimpse = glimpse_ref(nearest->sample.glimpse)});
    }
}

/* The part of the time that a stand-in would be expected to carry, were it picked by its length.
 * A few long stretches among many short ones raise it, even if no stand-in is one of them. */
static double expected_part(const struct unseen *unseen)
{
    const struct lengths *all = &unseen->lengths;
    return MIN(all->squares / (all->sum * all->sum) * all->count / unseen->stand_ins.count, 1);
}

/* Shares the hits out among the stand-ins, by their lengths. One that is due several counts as a
 * single heavy sample, and the variance says so. */
static void share_out(struct timelines *timelines, const struct thread *thread,
                      const struct unseen *unseen, enum activity activity)
{
    struct wait_sample sample = {.activity = activity,
                                 .from_ns = unseen->since_ns,
                                 .to_ns = thread->counted_ns,
                                 .variance = 1};
    double total_ns = 0, due = g_rand_double(timelines->random);
    for (uint32_t i = 0; i < unseen->stand_ins.count; i++)
        total_ns += (double)unseen->stand_ins.rows[i].length_ns;
    const uint64_t hits = unseen->hits[activity];
    uint64_t given = 0;
    for (uint32_t i = 0; i < unseen->stand_ins.count && total_ns > 0; i++) {
        const double share = (double)hits * (double)unseen->stand_ins.rows[i].length_ns / total_ns;
        due += share;
        struct wait_sample part = sample;
        part.hits = MIN((uint64_t)due, hits) - given;
        part.variance += MAX(share, (double)hits * expected_part(unseen));
        given += part.hits;
        if (part.hits) {
            part.glimpse = glimpse_ref(unseen->stand_ins.rows[i].glimpse);
            hand_over(timelines, thread, part);
        }
    }
    sample.hits = hits - given;
    hand_over(timelines, thread, sample);
}

static void drop_stand_ins(struct unseen *unseen)
{
    while (unseen->stand_ins.count)
        glimpse_unref(unseen->stand_ins.rows[--unseen->stand_ins.count].glimpse);
    unseen->lengths = (struct lengths){};
}

void settle_lost(struct timelines *timelines, struct thread *thread, uint64_t runnable,
                 uint64_t blocked)
{
    for (enum activity activity = ACTIVITY_RUNNABLE; activity < ACTIVITY_COUNT; activity++) {
        drop_stand_ins(&thread->unseen[activity]); /* one may have the length of the loss */
        hand_over(timelines, thread,
                  (struct wait_sample){.activity = activity,
                                       .from_ns = MAX(timelines->ticked_ns, thread->entered_ns),
                                       .to_ns = thread->counted_ns,
                                       .hits = activity == ACTIVITY_RUNNABLE ? runnable : blocked,
                                       .variance = 1});
    }
}

static void settle_unseen(struct timelines *timelines, const struct thread *thread,
                          struct unseen *unseen, bool wholly)
{
    const bool any = unseen->hits[ACTIVITY_RUNNABLE] || unseen->hits[ACTIVITY_BLOCKED];
    const uint32_t enough = !timelines->setup.samples_switches ? 0
                            : any                              ? FEWEST_STAND_INS
                                                               : MOST_IDLE_STAND_INS;
    if (!wholly && unseen->stand_ins.count < enough)
        return;
    for (enum activity activity = ACTIVITY_RUNNABLE; activity < ACTIVITY_COUNT; activity++)
        if (unseen->hits[activity])
            share_out(timelines, thread, unseen, activity);
    drop_stand_ins(unseen);
    memset(unseen->hits, 0, sizeof unseen->hits);
    unseen->since_ns = thread->counted_ns;
}

static bool hardly_works(const struct thread *thread)
{
    return (double)thread->running_ns <=
           MAX(MOST_WORK * (double)(thread->counted_ns - thread->entered_ns),
               (double)LEAST_WORK_NS);
}

static bool may_be_parked(const struct thread *thread, const struct stretch *stretch)
{
    const uint64_t length_ns = stretch->sample.to_ns - MAX(stretch->began_ns, thread->entered_ns);
    return stretch->sample.activity == ACTIVITY_BLOCKED && stretch->sample.glimpse &&
           stretch->sample.hits && hardly_works(thread) &&
           (double)length_ns >= LEAST_WAIT * (double)(thread->counted_ns - thread->entered_ns);
}

/* Whether to keep the instants of a wait that goes on: its look is too new to be vouched for, or
 * its lock's holder has no stack yet, or only its end can tell whether the thread is parked. */
static bool keeps_hits(const struct thread *thread)
{
    if (thread->activity != ACTIVITY_BLOCKED)
        return false;
    if (!thread->looked)
        return thread->watched;
    if (thread->looked->time_ns > thread->counted_ns || !holder_is_vouched_for(thread))
        return true;
    const struct wait_site *site = &thread->looked->site;
    if (thread->holder.kind == HOLDER_THREAD)
        return !thread->holder.glimpse;
    return (site->call == CALL_FUTEX
                ? !futex_takes_lock(site)
                : site->call == CALL_EVENT || site->call == CALL_CHILD_OR_SIGNAL) &&
           hardly_works(thread);
}

void settle_thread(struct timelines *timelines, struct thread *thread, uint64_t time_ns,
                   bool wholly)
{
    use_reading(thread, wholly ? UINT64_MAX : time_ns);
    thread_advance(timelines, thread, time_ns);
    if (wholly || !keeps_hits(thread))
        thread_close_hits(thread, false);
    settle_wake_ups(timelines, thread);
    for (uint32_t i = 0; i < thread->stretches.count; i++) {
        struct stretch *stretch = &thread->stretches.rows[i];
        if (may_be_parked(thread, stretch)) {
            stretch->sample.task = names_of(timelines, thread);
            TABLE_APPEND(timelines->maybe_parked, stretch->sample);
        } else {
            settle_hits(timelines, thread, stretch->sample.activity, stretch->sample);
        }
    }
    thread->stretches.count = 0;
    settle_running(timelines, thread, wholly);
    settle_unseen(timelines, thread, &thread->unseen[ACTIVITY_RUNNABLE], wholly);
    settle_unseen(timelines, thread, &thread->unseen[ACTIVITY_BLOCKED], wholly);
    if (wholly) {
        thread->entered_ns = thread->counted_ns;
        thread->running_ns = 0;
    }
}

/* A pool wakes its workers as the program ends, so the wait of one that ended may stop sooner. */
void settle_parked(struct timelines *timelines, uint64_t time_ns, bool ends_window)
{
    const uint64_t window_ns = time_ns - timelines->window_start_ns;
    const uint64_t near_ns = (uint64_t)(WINDOW_END * (double)window_ns);
    const uint64_t shutdown_ns = MAX(near_ns, MIN(SHUTDOWN_NS, window_ns / 2));
    uint32_t kept = 0;
    for (uint32_t i = 0; i < timelines->maybe_parked.count; i++) {
        struct wait_sample sample = timelines->maybe_parked.rows[i];
        const bool lives_on = ends_window && find_thread(timelines, sample.task.tid);
        sample.parked = sample.to_ns + (lives_on ? near_ns : shutdown_ns) >= time_ns;
        if (sample.parked && !ends_window)
            timelines->maybe_parked.rows[kept++] = sample;
        else
            timelines->setup.reader(timelines->setup.context, sample);
    }
    timelines->maybe_parked.count = kept;
}
