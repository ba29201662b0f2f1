/* Where the records fail: switches that were lost, and threads that went without a word. */
#include "timeline.h"

#include <math.h>

/* The kernel tells of a loss only once the ring has room again, which is after the round and tick
 * that end a stall. So a pause this long between rounds is itself a reason for doubt. */
constexpr uint64_t STALL_NS = 50 * NS_PER_MS;
/* Schedstat's running time is as old as the scheduler's last tick. */
constexpr uint64_t SCHEDULER_TICK_NS = 10 * NS_PER_MS;
/* Its clock leaves out stolen time, so it drifts from ours. */
constexpr uint64_t OLDEST_MARK_NS = NS_PER_S;

void notice_stall(struct timelines *timelines, uint64_t time_ns)
{
    timelines->in_doubt |= timelines->drained_ns && time_ns > timelines->drained_ns + STALL_NS;
}

/* Takes out the instants of a stretch that came after a time, and returns their number. */
static uint64_t take_hits_after(uint64_t *hits, uint64_t from_ns, uint64_t to_ns, uint64_t time_ns)
{
    const double part = to_ns <= time_ns ? 0
                        : from_ns >= time_ns
                            ? 1
                            : (double)(to_ns - time_ns) / (double)(to_ns - from_ns);
    const uint64_t taken = (uint64_t)llround(part * (double)*hits);
    *hits -= taken;
    return taken;
}

/* Any stretch since the last tick may span the loss, so none keeps its stack. */
static void take_back_hits(const struct timelines *timelines, struct thread *thread,
                           int64_t hits[ACTIVITY_COUNT])
{
    thread_close_hits(thread, false);
    hits[ACTIVITY_RUNNING] = MAX(thread->running_owed, 0);
    thread->running_owed -= hits[ACTIVITY_RUNNING];
    for (uint32_t i = 0; i < thread->stretches.count; i++) {
        struct wait_sample *sample = &thread->stretches.rows[i].sample;
        hits[sample->activity] += (int64_t)take_hits_after(&sample->hits, sample->from_ns,
                                                           sample->to_ns, timelines->ticked_ns);
        sample->to_ns = MAX(sample->from_ns, MIN(sample->to_ns, timelines->ticked_ns));
    }
}

/* Deals the instants since the last tick out anew, so that the totals are those of `truth`. */
static void redeal(struct timelines *timelines, struct thread *thread, struct schedstat truth,
                   int64_t running_short_ns)
{
    const double period = (double)timelines->setup.period;
    int64_t had[ACTIVITY_COUNT] = {};
    take_back_hits(timelines, thread, had);
    thread->reading_ns = 0;
    thread->woken_ns = (int64_t)(truth.delay_ns - thread->preempted_ns);
    const int64_t all = had[ACTIVITY_RUNNING] + had[ACTIVITY_RUNNABLE] + had[ACTIVITY_BLOCKED];
    int64_t running = had[ACTIVITY_RUNNING] + llround((double)running_short_ns / period);
    int64_t runnable = had[ACTIVITY_RUNNABLE] +
                       llround((double)(thread->woken_ns - thread->woken_counted_ns) / period);
    running = CLAMP(running, 0, all);
    runnable = CLAMP(runnable, 0, all - running);

    const int64_t added_ns = (running - had[ACTIVITY_RUNNING]) * (int64_t)period;
    thread->running_owed += running;
    thread->running_ns = (uint64_t)MAX((int64_t)thread->running_ns + added_ns, 0);
    thread->woken_counted_ns += (runnable - had[ACTIVITY_RUNNABLE]) * (int64_t)period;
    settle_lost(timelines, thread, (uint64_t)runnable, (uint64_t)(all - running - runnable));

    /* What could not be put right stays owed, in case the losses go on. */
    truth.run_ns -= (uint64_t)(running_short_ns - added_ns);
    thread->sure = thread->latest =
        (struct mark){thread->counted_ns, truth, thread->ran_ns, thread->arrivals};
}

bool reconcile_thread(struct timelines *timelines, struct thread *thread, uint64_t time_ns)
{
    const struct mark *sure = &thread->sure;
    struct schedstat truth;
    if (!thread->has_baseline || time_ns <= sure->time_ns ||
        !look_at_schedstat(thread->pid, thread->tid, &truth) ||
        truth.arrivals < sure->stat.arrivals)
        return false;
    thread_advance(timelines, thread, time_ns);

    /* The reading is of now, and the timeline lags: leave out the lag's part. */
    const uint64_t read_ns = now_ns();
    const uint64_t lag_ns = MAX(read_ns, time_ns) - time_ns, span_ns = time_ns - sure->time_ns;
    const double late = (double)lag_ns / (double)(span_ns + lag_ns);
    truth.run_ns -= (uint64_t)(late * (double)(truth.run_ns - sure->stat.run_ns));
    truth.delay_ns -= (uint64_t)(late * (double)(truth.delay_ns - sure->stat.delay_ns));
    const int64_t running_short_ns =
        (int64_t)(truth.run_ns - sure->stat.run_ns) - (int64_t)(thread->ran_ns - sure->ran_ns);
    const double seen = (double)(thread->arrivals - sure->arrivals);
    const double in_lag = seen > 0 ? 2 + 2 * seen * (double)lag_ns / (double)span_ns : 0;
    if ((double)(truth.arrivals - sure->stat.arrivals) <= seen + in_lag &&
        (uint64_t)ABS(running_short_ns) <= lag_ns + SCHEDULER_TICK_NS)
        return false;
    redeal(timelines, thread, truth, running_short_ns);
    return true;
}

void trust_records(struct timelines *timelines, struct thread *thread, uint64_t time_ns)
{
    thread->sure = thread->latest;
    if (thread->activity == ACTIVITY_RUNNING && time_ns > thread->sure.time_ns + OLDEST_MARK_NS) {
        thread->wants_reading = true;
        thread_watch(timelines, thread);
    }
}

uint64_t rewind_to_last_sight(struct thread *thread)
{
    const uint64_t seen_ns = MAX(thread->began_ns, thread->present_ns);
    if (thread->activity == ACTIVITY_BLOCKED && seen_ns < thread->counted_ns) {
        take_hits_after(&thread->hits, thread->hits_since_ns, thread->counted_ns, seen_ns);
        thread->counted_ns = MAX(seen_ns, thread->hits_since_ns);
    }
    return seen_ns;
}
