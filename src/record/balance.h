/* Decides, from sums that each miss or add something, how much CPU time a window had and how much
 * of it the samples stand for. It reads nothing itself. All times are in nanoseconds. */
#pragma once

#include <errbar/profile.h>

/* Of the named processes that their own parents waited for, after our last reading. */
struct bequest {
    int64_t inherited; /* what the parents' totals grew by, which may include other children */
    int64_t estimated; /* the last readings, and the samples after them */
    int64_t unread;    /* the samples' part of that */
    int64_t exiting;   /* the most that their exits can have taken */
    int64_t between_samples; /* the most that they can have run after their last samples */
    bool with_children;      /* some of which also ended unread */
};

struct window_sums {
    int64_t cgroup; /* exact, unless a child has left it; or UNKNOWN */
    int64_t tree;   /* lacks the children that nobody waited for, and moves in clock ticks */
    bool tree_lost_its_root; /* so its last part is an estimate */
    struct bequest bequest;
    bool some_ended; /* of the processes */

    int64_t own; /* the processes' own times */
    /* The same with as little from the timers as can be, and how much of that still is. */
    int64_t clocked, clocked_by_timers;

    int64_t timed;           /* for how long the timers ran, or 0 */
    int64_t sampled, period; /* both 0 where samples do not weigh time */
    double stolen_share;     /* of the whole machine's busy time */
};

/* What earlier windows counted ahead of time. It starts as zeros. */
struct balance {
    int64_t ahead_of_tree, ahead_of_timers; /* the charge */
    int64_t sampled_ahead;                  /* the samples, of the charge */
};

struct window_account {
    int64_t charged;
    int64_t unsampled; /* a whole number of periods */
    int64_t stolen;    /* of the samples' periods, what a hypervisor took */
    bool is_of_cgroup;
};

struct window_account balance_settle(struct balance *balance, const struct window_sums *sums);
