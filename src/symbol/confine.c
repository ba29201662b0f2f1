#include "confine.h"

#include <errbar/base.h>

#include <errno.h>
#include <linux/landlock.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PATIENCE_S = 1 };

struct call {
    int file;
    void (*function)(void *argument);
    void *argument;
};

/* It binds the calling thread alone, and for good. */
static void allow_only(int file)
{
    const struct landlock_ruleset_attr handled = {.handled_access_fs =
                                                      LANDLOCK_ACCESS_FS_READ_FILE};
    const struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE, file};
    scoped_fd int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (rules < 0)
        return;
    syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    syscall(SYS_landlock_restrict_self, rules, 0);
}

static void *make_call(void *pointer)
{
    const struct call *call = pointer;
    allow_only(call->file);
    call->function(call->argument);
    return NULL;
}

static void interrupt(int number G_GNUC_UNUSED)
{
}

static bool ends_soon(pthread_t thread)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_S;
    return pthread_timedjoin_np(thread, NULL, &deadline) != ETIMEDOUT;
}

bool call_confined(int file, void (*function)(void *argument), void *argument)
{
    struct call call = {file, function, argument};
    pthread_t thread;
    if (pthread_create(&thread, NULL, make_call, &call) != 0)
        return false;
    if (ends_soon(thread))
        return true;
    struct sigaction before;
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = interrupt}, &before);
    do
        pthread_kill(thread, SIGRTMIN);
    while (!ends_soon(thread));
    sigaction(SIGRTMIN, &before, NULL);
    return false;
}
