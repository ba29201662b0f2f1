/* Every thread of a process at one moment. A snapshot owns all that it points to, and never
 * changes once taken. */
#pragma once

#include <errbar/proc.h>
#include <errbar/symbol.h>

struct thread_snapshot {
    pid_t tid;
    char name[TASK_NAME_SIZE];
    enum thread_state state;
    const char *call; /* the system call, "stopped", or nullptr */
    uint32_t stack;   /* of the snapshot's profile, or NO_ID */
    bool truncated;
    uint64_t lock;     /* STATE_LOCK: the futex's address, or 0 */
    pid_t holder;      /* its owner, or 0 if it records none */
    unsigned deadlock; /* the threads of one cycle share a number from 1 up; otherwise 0 */
};

struct snapshot {
    pid_t pid;
    char name[TASK_NAME_SIZE];
    struct profile *profile;                  /* stacks and names, and no samples */
    TABLE_OF(struct thread_snapshot) threads; /* by id */
    unsigned deadlocks;
};

/* It neither stops nor signals the process. */
struct snapshot *snapshot_take(pid_t pid, const struct symbol_options *symbols, struct notes *notes,
                               GError **error);
void snapshot_destroy(struct snapshot *snapshot);
/* nullptr if the process has no such thread. */
const struct thread_snapshot *snapshot_thread(const struct snapshot *snapshot, pid_t tid);
