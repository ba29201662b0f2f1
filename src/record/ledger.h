/* Holds the samples against the CPU time that the kernel charged, to find what none of them saw.
 * One thread at a time. */
#pragma once

#include "charges.h"

struct shortfall {
    char process[2 * TASK_NAME_SIZE];
    uint64_t weight;
};

/* How much was unsampled by some time, as far as could be told then. */
struct shortfall_point {
    uint64_t time_ns, weight;
};

struct settlement {
    struct cpu_time charged;           /* UNKNOWN where nothing tells */
    int64_t stolen_ns;                 /* of the samples' periods, what a hypervisor took */
    GArray *shortfalls;                /* one for each process name */
    GArray *history;                   /* of shortfall_point, in time order */
    uint64_t tasks, tasks_from_before; /* the second were also counted in the last window */
    unsigned left_running;             /* descendants that outlive the processes that were named */
};

struct ledger;
/* `processes` (of pid_t) are those already there. `period` is 0 when samples do not weigh time. */
struct ledger *ledger_create(const struct scope *scope, const GArray *processes, uint64_t period);
void ledger_destroy(struct ledger *ledger);

/* Takes every event. */
void ledger_apply(struct ledger *ledger, const struct event *event);
/* Reads the clocks, since a process's last reading is lost when it is waited for. Every event up to
 * `time_ns` has been applied. */
void ledger_poll(struct ledger *ledger, uint64_t time_ns);
/* Ends one window and starts the next. `timed_ns` is for how long the sampler's events ran in it,
 * or 0. `stolen_share` is the whole machine's. The caller frees both arrays. */
struct settlement ledger_settle(struct ledger *ledger, uint64_t timed_ns, double stolen_share);
