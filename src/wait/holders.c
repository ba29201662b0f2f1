/* Who holds the mutex that a thread waits for, and what the holder is doing. */
#include "timeline.h"

static bool has_inner_tid(struct thread *thread, pid_t inner_tid)
{
    if (!thread->inner_tid)
        thread->inner_tid = look_at_inner_tid(thread->pid, thread->tid);
    return thread->inner_tid == inner_tid;
}

static struct thread *find_owner(const struct timelines *timelines, struct thread *waiter,
                                 pid_t owner)
{
    if (has_inner_tid(waiter, waiter->tid))
        return find_thread(timelines, owner);
    GHashTableIter threads;
    g_hash_table_iter_init(&threads, timelines->threads);
    for (struct thread *thread = nullptr;
         g_hash_table_iter_next(&threads, nullptr, (void **)&thread);)
        if (thread->pid == waiter->pid && has_inner_tid(thread, owner))
            return thread;
    return nullptr;
}

/* Makes `last_seen` the stack of a blocked holder as it is now. The timeline lags, so it is the
 * count of its arrivals on a CPU that shows that the holder stood still. */
static bool see_blocked(struct timelines *timelines, struct thread *holder)
{
    struct schedstat before, after;
    if (holder->activity != ACTIVITY_BLOCKED ||
        !look_at_schedstat(holder->pid, holder->tid, &before))
        return false;
    if (holder->last_seen_arrivals == before.arrivals)
        return true;
    g_autoptr(Glimpse) glimpse = look_at_thread(&timelines->looker, holder->pid, holder->tid);
    if (!glimpse || !look_at_schedstat(holder->pid, holder->tid, &after) ||
        after.arrivals != before.arrivals)
        return false;
    glimpse_unref(holder->last_seen);
    holder->last_seen = g_steal_pointer(&glimpse);
    holder->last_seen_arrivals = before.arrivals;
    return true;
}

/* The holder's stack from between two readings that both gave it as the owner, or nullptr. */
static struct glimpse *see_holder(struct timelines *timelines, const struct thread *waiter,
                                  struct thread *holder, pid_t owner)
{
    const struct wait_site *site = &waiter->looked->site;
    if (holder->confirmed_round == timelines->round && holder->confirmed_lock == site->arguments[0])
        return holder->last_seen;
    if (see_blocked(timelines, holder) && mutex_owner(waiter->tid, site) == owner) {
        holder->confirmed_round = timelines->round;
        holder->confirmed_lock = site->arguments[0];
        return holder->last_seen;
    }
    /* Its stack at the switch holds for as long as it stays off the CPU. */
    if (holder->activity != ACTIVITY_RUNNING && holder->sampled &&
        waiter->holder_read_ns <= waiter->counted_ns)
        return holder->sampled;
    /* A running one is seen by its samples, which come before this round's reading. */
    struct glimpse *sampled = holder->last_seen;
    const bool is_between = sampled && sampled->time_ns > waiter->holder_read_ns &&
                            sampled->time_ns <= waiter->counted_ns;
    return is_between ? sampled : nullptr;
}

static void change_holder(struct timelines *timelines, struct thread *waiter,
                          const struct thread *holder, pid_t owner)
{
    glimpse_unref(waiter->holder.glimpse);
    waiter->holder = (struct holder){.kind = owner < 0 ? HOLDER_NOT_RECORDED
                                             : owner   ? HOLDER_THREAD
                                                       : HOLDER_NOT_SEEN,
                                     .tid = holder ? holder->tid : owner};
    waiter->holder_read_ns = now_ns();
    struct task task;
    if (holder && target_task(timelines->setup.target, holder->pid, holder->tid, true, &task))
        memcpy(waiter->holder.name, task.names.thread, TASK_NAME_SIZE);
}

static uint32_t count_waiter(const struct timelines *timelines, struct thread *holder)
{
    if (holder->waiters_round != timelines->round) {
        holder->waiters_round = timelines->round;
        holder->waiters_before = holder->waiters;
        holder->waiters = 0;
    }
    holder->waiters++;
    return MAX(holder->waiters, holder->waiters_before);
}

/* All the instants that go by one sight of a holder, in all its waiters, are one heavy sample, so
 * their variances add up to the square of their number. A holder that stands still adds no doubt.
 */
double holder_variance(const struct thread *waiter)
{
    return waiter->holder_stood_still
               ? 1
               : waiter->holder_sharers * (double)(2 * waiter->holder_hits + waiter->hits);
}

/* A crowd mostly waits for one lock, and one reading serves it. */
static pid_t owner_in_round(struct timelines *timelines, const struct thread *waiter)
{
    const struct wait_site *site = &waiter->looked->site;
    struct owner_reading *last = &timelines->last_owner;
    if (last->round != timelines->round || last->pid != waiter->pid ||
        memcmp(last->site.arguments, site->arguments, sizeof site->arguments) != 0)
        *last = (struct owner_reading){timelines->round, *site, waiter->pid,
                                       mutex_owner(waiter->tid, site)};
    return last->owner;
}

void follow_holder(struct timelines *timelines, struct thread *waiter)
{
    const pid_t owner = owner_in_round(timelines, waiter);
    struct thread *holder = owner > 0 ? find_owner(timelines, waiter, owner) : nullptr;
    const bool goes_on =
        waiter->holder.kind == HOLDER_THREAD && waiter->holder_round + 1 == timelines->round;
    const bool changed = waiter->holder.tid != (holder ? holder->tid : owner);
    waiter->holder_round = timelines->round;
    /* With nothing new, the instants gather in one sample. */
    if (goes_on && !changed && waiter->holder_stood_still && holder &&
        see_holder(timelines, waiter, holder, owner) == waiter->holder.glimpse) {
        count_waiter(timelines, holder);
        return;
    }
    if (holder_is_vouched_for(waiter)) {
        if (goes_on && (changed || waiter->holder.glimpse))
            thread_close_hits(waiter, false);
        glimpse_unref(waiter->earlier_holder.glimpse);
        waiter->earlier_holder = waiter->holder;
        glimpse_ref(waiter->holder.glimpse);
    }
    if (!goes_on || changed)
        change_holder(timelines, waiter, holder, owner);

    struct glimpse *glimpse =
        holder ? glimpse_ref(see_holder(timelines, waiter, holder, owner)) : nullptr;
    /* A sample of a running thread has no site, and holds for its moment alone. */
    waiter->holder_stood_still = glimpse && glimpse == waiter->holder.glimpse && glimpse->site.arch;
    if (waiter->holder_stood_still || (glimpse && glimpse != waiter->holder.glimpse))
        waiter->holder_hits = 0;
    if (holder)
        waiter->holder_sharers = count_waiter(timelines, holder);
    if (glimpse) {
        glimpse_unref(waiter->holder.glimpse);
        waiter->holder.glimpse = glimpse;
    }
    waiter->holder_taken_ns = now_ns();
}
