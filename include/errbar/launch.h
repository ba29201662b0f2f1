/* Starting a command so that it cannot tell it was started by a profiler. For the main thread. */
#pragma once

#include <errbar/base.h>

#include <signal.h>
#include <sys/resource.h>

/* What we were started with, and change for ourselves. The command gets it back. */
struct heritage {
    sigset_t mask;
    struct sigaction on_child;
    struct rlimit descriptors;
};

struct launch_options {
    char *const *argv;
    const struct heritage *heritage;
    bool stdout_to_stderr;
    char *const *environment; /* nullptr for ours */
};

struct launch {
    pid_t pid;
    int gate; /* the child waits on it, and reports through it if exec fails */
    const char *program;
};

/* Forks a child that waits for launch_release. Call it while there is only one thread. */
bool launch_prepare(struct launch *launch, const struct launch_options *options, GError **error);
/* Lets the command run, and returns once it does. The error's code is exec's errno. */
bool launch_release(struct launch *launch, GError **error);
/* Returns its status as a shell gives it. A command that was never released does not run. */
int launch_wait(struct launch *launch);
/* Whether it ends within the time, or before `wake_fd` is readable. It is not waited for. */
bool launch_ends_within(const struct launch *launch, uint64_t time_ns, int wake_fd);

/* A process of ours that does one small thing when asked, or when we die. */
struct companion {
    pid_t pid; /* 0 if there is none */
    int socket;
};

/* Forks a child that holds none of our descriptors, blocks every signal and runs `serve`. */
bool companion_start(struct companion *companion, const char *name,
                     void (*serve)(int socket, const void *context), const void *context,
                     GError **error);
/* Closes the socket and waits for the child. */
void companion_end(struct companion *companion);

/* A signal does not say whether it was sent to us alone or to our whole process group. The
 * witness is another member of that group, and can be asked. */
bool witness_start(struct companion *witness, GError **error);
/* Passes a signal that we received on to the command, unless the command received it too. */
void launch_pass_signal(const struct launch *launch, const struct companion *witness, int number);

/* A cgroup for the command alone. It lies inside ours, so every limit on ours still holds. */
struct own_cgroup {
    char *folder;
    struct companion janitor; /* removes it, even if we are killed */
};

bool own_cgroup_create(struct own_cgroup *cgroup, pid_t pid, GError **error);
/* Moves what still runs there back to our cgroup. Harmless on one that is all zeros. */
void own_cgroup_remove(struct own_cgroup *cgroup);
