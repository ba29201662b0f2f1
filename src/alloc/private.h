/* Shared by the files of this folder alone. */
#pragma once

#include <errbar/alloc.h>
#include <errbar/alloc_ring.h>

/* One program's ring, as errbar has it mapped. */
struct inbox {
    struct alloc_ring *ring; /* its process can write to all of it, so nothing there is trusted */
    pid_t pid;               /* as the kernel gave it */
    uint64_t number;         /* unique among the rings */
    uint64_t tail;
    uint64_t over_ns;      /* when its program was known to be gone, or 0 */
    struct inbox *earlier; /* of the program that had this id before, until that is read */
};

/* Of the rings that have been let go. */
struct ring_totals {
    struct alloc_losses losses;
    uint64_t lost_frees;
    uint64_t refused; /* rings that could not be mapped */
    bool hooked;
};

/* The socket that processes hand their rings to, and those rings. One thread at a time. */
struct reception {
    uint64_t token;
    int socket;
    int epoll_fd;        /* readable when there is something to admit */
    GQueue callers;      /* connections that have sent nothing yet, oldest first */
    GHashTable *inboxes; /* the latest of each process, by its id */
    uint64_t admitted, checked_ns;
    struct ring_totals totals;
};

/* Puts its address on the board. It needs reception_deinit even if it fails. */
bool reception_init(struct reception *reception, struct alloc_board *board, GError **error);
void reception_deinit(struct reception *reception);
/* Takes the rings that have been handed over. */
void reception_admit(struct reception *reception);
/* Lets go of the rings whose programs were gone by `read_until_ns`; with UINT64_MAX, of all. */
void reception_sweep(struct reception *reception, uint64_t read_until_ns);

struct alloc_channel {
    struct alloc_board *board;
    uint64_t interval;
    char **environment;
    struct notes *notes;

    int wake_fd;
    GThread *listener; /* passes the bell on to wake_fd */
    GThread *usher;    /* admits rings while nothing drains */
    atomic_bool closed, ushering;

    /* For the thread that drains. */
    struct reception reception;
    uint64_t block_bytes; /* of all the samples so far */
    struct coverage *coverage;
};

/* For g_strfreev. */
char **preload_environment(int segment, uint64_t token, GError **error);

/* Which of the programs that ran did not call the library. One thread at a time. */
struct coverage;
struct coverage *coverage_create(void);
void coverage_destroy(struct coverage *coverage);
/* Takes every event of the kernel. False for one that was only a signal from the library. */
bool coverage_apply(struct coverage *coverage, const struct event *event);
void coverage_loaded(struct coverage *coverage, pid_t pid, bool bypassed);
void coverage_report(struct coverage *coverage, uint64_t refused_rings, struct notes *notes);
