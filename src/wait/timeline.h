/* What the parts of the timelines share: timeline.c follows the events, rounds.c looks at blocked
 * threads, holders.c at the owners of their locks, reconcile.c makes up for lost records, and
 * settle.c hands over the samples. */
#pragma once

#include "look.h"
#include "pace.h"

constexpr uint64_t SHORTEST_GAP_NS = NS_PER_MS; /* between rounds */

/* The instants that fell in one stretch off the CPU, or in a part of it. */
struct stretch {
    struct wait_sample sample; /* without the task */
    uint64_t last_to_end_ns;   /* from its last instant to the thread's return to a CPU */
    uint64_t began_ns;         /* the whole stretch */
};

/* A stretch that the kernel sampled as one in so many, and that nothing else could have seen. */
struct stand_in {
    struct glimpse *glimpse;
    uint64_t length_ns;
};

/* Instants that have no stack of their own. */
struct unseen {
    uint64_t hits[ACTIVITY_COUNT];
    uint64_t since_ns;
    TABLE_OF(struct stand_in) stand_ins;
    struct lengths {
        double count, sum, squares;
    } lengths; /* of all the stretches that they stand in for */
};

/* A reading of schedstat, and the thread's own counts at that time. */
struct mark {
    uint64_t time_ns;
    struct schedstat stat;
    uint64_t ran_ns, arrivals;
};

struct thread {
    pid_t pid, tid, inner_tid; /* the last is 0 until it is needed */
    enum activity activity;
    uint64_t began_ns, counted_ns; /* when that activity began, and how far its clock has got */
    struct pace paces[ACTIVITY_COUNT];
    bool watched;              /* the next round comes to it */
    struct schedstat as_found; /* while it is only presumed to be running; otherwise zeros */

    /* The present stretch off the CPU. */
    uint64_t hits, hits_since_ns;
    struct glimpse *sampled, *looked; /* by the kernel at the switch, and by us since */
    bool sampled_by_chance;
    /* The last reading of the holder counts only if the wait lasts until it was taken. */
    struct holder holder, earlier_holder;
    uint64_t holder_round, holder_taken_ns;
    uint64_t holder_read_ns; /* when this owner was first read */
    uint64_t holder_hits;    /* that its stack has had already */
    uint32_t holder_sharers; /* waiters that go by that stack too, with this one */
    bool holder_stood_still; /* since the reading before */

    /* As the holder of a lock. */
    struct glimpse *last_seen;
    uint64_t last_seen_arrivals, confirmed_round, confirmed_lock;
    uint64_t waiters_round;
    uint32_t waiters, waiters_before; /* in that round, and in the last one that had any */

    /* Schedstat's delay, less the time preempted, is the time from wake-ups to a CPU. */
    uint64_t preempted_ns, last_reading_ns;
    struct schedstat reading; /* not used yet, if it has a time */
    uint64_t reading_ns;
    bool wants_reading, has_baseline;
    int64_t woken_ns, woken_counted_ns;
    int64_t woken_threshold_ns; /* random within a period, so that rounding has no bias */

    /* For when the records fail. */
    uint64_t ran_ns, arrivals;    /* by the records */
    struct mark latest, sure;     /* the second is from before any loss */
    uint64_t present_ns, gone_ns; /* the last tick that counted it; when it was missed, or 0 */

    /* Not yet handed over. */
    TABLE_OF(struct stretch) stretches;
    struct unseen unseen[ACTIVITY_COUNT];
    int64_t running_owed; /* instants less CPU samples */

    /* In this window. */
    uint64_t entered_ns, running_ns;
};

struct timelines {
    struct timelines_setup setup;
    struct looker looker;
    GRand *random;
    GHashTable *threads; /* by id */
    GArray *watched;     /* their ids */
    uint64_t round, looked_ns, missed_ns, window_start_ns;
    uint64_t drained_ns, ticked_ns; /* the times of the last round and tick */
    bool in_doubt, lost;    /* since that tick: switches may have been lost; some records were */
    int64_t running_excess; /* CPU samples that threads got beyond their time */
    TABLE_OF(struct wait_sample) maybe_parked;
    struct owner_reading {
        uint64_t round;
        struct wait_site site;
        pid_t pid, owner;
    } last_owner;
};

static inline struct thread *find_thread(const struct timelines *timelines, pid_t tid)
{
    return g_hash_table_lookup(timelines->threads, GINT_TO_POINTER(tid));
}

static inline bool holder_is_vouched_for(const struct thread *waiter)
{
    return waiter->holder_taken_ns <= waiter->counted_ns;
}

/* Runs the clock of the thread's activity up to a time. */
void thread_advance(struct timelines *timelines, struct thread *thread, uint64_t time_ns);
/* Moves the instants of the present stretch to `stretches`. */
void thread_close_hits(struct thread *thread, bool ended);
void thread_watch(struct timelines *timelines, struct thread *thread);

/* False if it met slow work that was not allowed, and must be taken again. */
bool take_round(struct timelines *timelines, uint64_t time_ns, bool may_block);
/* Uses a reading of schedstat once the timeline has come as far as it. */
void use_reading(struct thread *thread, uint64_t time_ns);
/* For a thread that waits on a futex and has an instant to account for. */
void follow_holder(struct timelines *timelines, struct thread *waiter);

/* The variance of each of the waiter's present instants, were they to go to its holder's stack. */
double holder_variance(const struct thread *waiter);

/* At each round and tick. */
void notice_stall(struct timelines *timelines, uint64_t time_ns);
/* Holds the thread's totals against schedstat. Returns whether it had lost switches. */
bool reconcile_thread(struct timelines *timelines, struct thread *thread, uint64_t time_ns);
/* At a tick with no doubt since the one before. */
void trust_records(struct timelines *timelines, struct thread *thread, uint64_t time_ns);
/* For a thread that went at an unknown time. Returns when it was last known to be there. */
uint64_t rewind_to_last_sight(struct thread *thread);

/* Hands over instants whose stacks nothing can stand in for. */
void settle_lost(struct timelines *timelines, struct thread *thread, uint64_t runnable,
                 uint64_t blocked);
void settle_cpu_sample(struct timelines *timelines, struct thread *thread, struct glimpse *glimpse);
/* `wholly`, at the end of the thread or of a window, keeps nothing back for later. */
void settle_thread(struct timelines *timelines, struct thread *thread, uint64_t time_ns,
                   bool wholly);
void settle_parked(struct timelines *timelines, uint64_t time_ns, bool ends_window);
