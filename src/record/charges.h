/* The CPU time that the kernel has charged so far. Any thread. */
#pragma once

#include <errbar/record.h>

struct cpu_time {
    int64_t user_ns, system_ns;
};

static inline int64_t total_of(struct cpu_time time)
{
    return time.user_ns + time.system_ns;
}

struct process_charge {
    int64_t own_ns;       /* exact, with its threads that have ended */
    struct cpu_time tree; /* its own, and that of the descendants that were waited for */
};

/* Both fail once the process has been waited for. The first is much the cheaper. */
bool charge_of_own_threads(pid_t pid, int64_t *own_ns);
bool charge_of_process(pid_t pid, struct process_charge *charge);
/* Whether it has been waited for. It works where /proc hides the process. */
bool process_is_gone(pid_t pid);
/* Whether the process that now has this id started after `time_ns`, on now_ns()'s clock. */
bool process_started_after(pid_t pid, uint64_t time_ns);

/* Of a cgroup, or with nullptr of the machine. Fails where the cgroup keeps no such count. */
bool charge_of_cgroup(const char *folder, struct cpu_time *time);

struct machine_charge {
    struct cpu_time busy;
    int64_t stolen_ns;
};

/* Of the time for which the machine's CPUs had work, the part that a hypervisor took. It replaces
 * `reading`, which starts as zeros. */
double stolen_share_since(struct machine_charge *reading);
