/* Follows the processes of a recording from birth until they are waited for, and reads their
 * clocks. One thread at a time. */
#pragma once

#include "charges.h"

struct account {
    pid_t pid, parent;
    char name[TASK_NAME_SIZE];
    struct process_charge first, last; /* in this window */
    int64_t ended_threads_ns;
    uint64_t samples, samples_since_read;
    uint64_t known_at_ns; /* it had started by then */
    uint64_t read_at_ns, gone_by_ns;
    uint64_t last_exit_ns; /* of any of its threads */
    bool lost_a_child;     /* since its tree total was read */
    bool has_heir;         /* it was there at the start, and its parent is outside the recording */
    bool exited;           /* its main thread has, so its id may soon be another's */
    bool gone;             /* it has been waited for */
    bool settled;          /* and an earlier window has counted that */
    bool closed;           /* all its events have come, so it is about to be forgotten */
};

static inline uint64_t last_known_ns(const struct account *account)
{
    return MAX(account->last_exit_ns, account->read_at_ns);
}

/* Gets each account just before it is forgotten, while its ancestors can still be found. */
typedef void account_closer(void *context, const struct account *account);

struct accounts {
    GHashTable *by_pid; /* owns the accounts */
    const struct scope *scope;
    struct heirs *heirs;
    account_closer *closer;
    void *context;
    uint64_t start_ns;
    int64_t inherited_ns; /* by the heirs of those that have gone; the owner may reset it */
    bool missed_events;
};

/* `processes` (of pid_t) are those already there. `scope` must outlive the accounts. */
void accounts_open(struct accounts *accounts, const struct scope *scope, const GArray *processes,
                   account_closer *closer, void *context);
void accounts_clear(struct accounts *accounts);

struct account *accounts_find(const struct accounts *accounts, pid_t pid);
/* Whether an ancestor's last reading holds the life of this process, which has been waited for.
 * If none does, `root` is the oldest ancestor in the recording. */
bool accounts_have_read(const struct accounts *accounts, const struct account *account,
                        const struct account **root);

void accounts_apply(struct accounts *accounts, const struct event *event);
/* Reads the clocks, and closes the accounts that were gone by `time_ns`. Every event up to then has
 * been applied. */
void accounts_poll(struct accounts *accounts, uint64_t time_ns);
/* Dearer: it reads every process's tree total, and closes none. */
void accounts_read_fully(struct accounts *accounts);
