/* Looking at the threads whose waits hold a sampling instant. A round only finds stacks; what is
 * counted never depends on what it sees. */
#include "timeline.h"

constexpr uint64_t LONGEST_GAP_NS = 5 * NS_PER_MS;
/* Rounds stay close together for this long after a wait was over too soon to be read. */
constexpr uint64_t HURRY_NS = 250 * NS_PER_MS;
/* A thread's delay since the last reading is lost when it ends. */
constexpr uint64_t READING_GAP_NS = 20 * NS_PER_MS;

void use_reading(struct thread *thread, uint64_t time_ns)
{
    if (!thread->reading_ns || time_ns < thread->reading_ns)
        return;
    thread->woken_ns = (int64_t)(thread->reading.delay_ns - thread->preempted_ns);
    if (time_ns != UINT64_MAX || !thread->has_baseline) {
        const bool runs = thread->activity == ACTIVITY_RUNNING;
        thread->latest =
            (struct mark){thread->reading_ns, thread->reading,
                          thread->ran_ns + (runs ? thread->reading_ns - thread->counted_ns : 0),
                          thread->arrivals};
    }
    if (!thread->has_baseline) {
        thread->woken_counted_ns = thread->woken_ns;
        thread->sure = thread->latest;
    }
    thread->has_baseline = true;
    thread->reading_ns = 0;
}

static void read_delay(struct thread *thread, uint64_t time_ns)
{
    use_reading(thread, time_ns);
    const bool wanted = thread->wants_reading || !thread->has_baseline;
    if (!wanted || thread->reading_ns || time_ns < thread->last_reading_ns + READING_GAP_NS)
        return;
    if (look_at_schedstat(thread->pid, thread->tid, &thread->reading))
        thread->reading_ns = now_ns();
    thread->last_reading_ns = time_ns;
    thread->wants_reading = false;
}

/* Returns whether the next round must come to the thread even if it does not switch. */
static bool visit_blocked(struct timelines *timelines, struct thread *thread, uint64_t gap_ns)
{
    const bool wants_holders = timelines->setup.mode == MODE_LOCK;
    const bool due = thread->hits || thread->paces[ACTIVITY_BLOCKED].to_instant < gap_ns;
    /* A wait that may stand in for unread ones must have had the same chance to be read. */
    if (!thread->looked && (due || thread->sampled_by_chance))
        thread->looked = look_at_thread(&timelines->looker, thread->pid, thread->tid);
    const struct wait_site *site = thread->looked ? &thread->looked->site : nullptr;
    if (!site)
        return !due || timelines->looker.would_block ||
               thread->counted_ns - thread->began_ns < NS_PER_S;
    if (!wants_holders || site->call != CALL_FUTEX || !site->has_arguments ||
        thread->holder.kind == HOLDER_NOT_RECORDED)
        return false;
    /* A running holder's stack takes two readings of the owner, with a sample between them. */
    if (due || thread->paces[ACTIVITY_BLOCKED].to_instant < 3 * gap_ns)
        follow_holder(timelines, thread);
    return true;
}

static bool visit(struct timelines *timelines, struct thread *thread, uint64_t time_ns,
                  uint64_t gap_ns)
{
    read_delay(thread, time_ns);
    bool again = thread->wants_reading;
    if (thread->activity == ACTIVITY_BLOCKED) {
        thread_advance(timelines, thread, time_ns);
        again |= visit_blocked(timelines, thread, gap_ns);
    }
    return again;
}

bool take_round(struct timelines *timelines, uint64_t time_ns, bool may_block)
{
    notice_stall(timelines, time_ns);
    timelines->drained_ns = time_ns;
    /* Of rounds that have queued up, one is enough. */
    if (time_ns < timelines->looked_ns)
        return true;
    timelines->round++;
    timelines->looker.may_block = may_block;
    timelines->looker.would_block = false;
    const bool hurry = time_ns < MAX(timelines->missed_ns, timelines->setup.start_ns) + HURRY_NS;
    const uint64_t gap_ns =
        hurry ? SHORTEST_GAP_NS
              : CLAMP(timelines->setup.period / 2, SHORTEST_GAP_NS, LONGEST_GAP_NS);
    *timelines->setup.round_ns = gap_ns;

    GArray *watched = timelines->watched;
    guint kept = 0;
    for (guint i = 0; i < watched->len; i++) {
        const pid_t tid = g_array_index(watched, pid_t, i);
        struct thread *thread = find_thread(timelines, tid);
        if (thread && (thread->watched = visit(timelines, thread, time_ns, gap_ns)))
            g_array_index(watched, pid_t, kept++) = tid;
    }
    g_array_set_size(watched, kept);
    if (timelines->looker.would_block)
        return false;
    timelines->looked_ns = now_ns();
    return true;
}
