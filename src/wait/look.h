/* Reading a blocked thread from /proc, which neither stops nor wakes it. */
#pragma once

#include <errbar/wait.h>

/* For scoped references: g_autoptr(Glimpse). */
typedef struct glimpse Glimpse;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Glimpse, glimpse_unref)

struct glimpse *glimpse_create(const struct wait_site *site, uint64_t time_ns,
                               const struct unwind_result *walk);
/* A sample at a switch also gives the arguments of the system call, but not which it was. */
struct glimpse *glimpse_of_sample(const struct event *event, const struct unwind_result *walk,
                                  struct module *kernel);

/* What the scheduler has counted over a thread's life. */
struct schedstat {
    uint64_t run_ns;   /* as of the scheduler's last tick */
    uint64_t delay_ns; /* runnable and not running */
    uint64_t arrivals; /* on a CPU */
};

/* False if the thread is gone or the kernel does not count. */
bool look_at_schedstat(pid_t pid, pid_t tid, struct schedstat *stat);
/* The letter of /proc's stat file, or 0 if the thread is gone. */
char look_at_state(pid_t pid, pid_t tid);
static inline bool state_is_alive(char state)
{
    return state && state != 'Z' && state != 'X';
}

/* The thread's id in its own PID namespace. */
pid_t look_at_inner_tid(pid_t pid, pid_t tid);

/* It borrows all but the buffer, which looker_deinit frees. */
struct looker {
    struct target *target;
    struct unwinder *unwinder;
    struct notes *notes;
    bool may_block;   /* slow work, such as first reading a file's tables, is allowed */
    bool would_block; /* set by a look that gave up for that reason */
    uint8_t *buffer;
    size_t buffer_size;
};

void looker_deinit(struct looker *looker);
/* nullptr if the thread is not blocked, or on giving up. The caller must make sure that it did not
 * run meanwhile. */
struct glimpse *look_at_thread(struct looker *looker, pid_t pid, pid_t tid);
/* The user stack of a sample, or nullptr if it has none. Slow work must be allowed. */
struct glimpse *look_at_sample(struct looker *looker, const struct event *event);

/* Fills in the call and its name. */
void site_set_call(struct wait_site *site, long number);
/* The DWARF numbers of the registers that hold a system call's first arguments. */
const uint8_t *argument_registers(const struct arch *arch);
/* What a thread waits for inside a kernel function, or CALL_UNKNOWN. */
enum wait_call call_of_kernel_function(const char *name);

/* Whether a futex call is one that only a lock makes. */
bool futex_takes_lock(const struct wait_site *site);
/* Whether it waits as glibc's rwlock does. A counter can have such a value by chance. */
bool futex_suggests_rwlock(const struct wait_site *site);
/* Reads the futex that the site waits on as a glibc mutex. Returns the owner's id in its own PID
 * namespace, 0 if it has none just now, or -1 if the memory is no such mutex. */
pid_t mutex_owner(pid_t tid, const struct wait_site *site);
