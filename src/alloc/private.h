/* Shared by the files of this folder alone. */
#pragma once

#include <errbar/alloc.h>
#include <errbar/alloc_ring.h>

struct alloc_channel {
    struct alloc_ring *ring; /* the target can write to all of it, so nothing there is trusted */
    uint64_t interval;
    char **environment;
    struct notes *notes;

    int wake_fd;
    GThread *listener; /* passes the ring's bell on to wake_fd */
    atomic_bool closed;

    /* For the thread that drains. */
    uint64_t tail;
    struct coverage *coverage;
};

/* For g_strfreev. */
char **preload_environment(int segment, uint64_t token, GError **error);

/* Which of the programs that ran did not call the library. One thread at a time. */
struct coverage;
struct coverage *coverage_create(void);
void coverage_destroy(struct coverage *coverage);
/* Takes every event of the kernel. */
void coverage_apply(struct coverage *coverage, const struct event *event);
void coverage_loaded(struct coverage *coverage, pid_t pid, bool bypassed);
void coverage_report(struct coverage *coverage, struct notes *notes);
