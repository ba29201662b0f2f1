/* Keeps a task's timer from going to its short-lived children.
 *
 * Between two tasks with the same inherited events, the kernel switches by swapping them. A child
 * then gets a sample that its parent's time was due, or ends with the part-used timer. One event
 * that is not inherited prevents that for later children, but makes their switches dearer, so it is
 * there only while a task keeps starting short ones. For the thread that drains. */
#pragma once

#include <errbar/event.h>

enum { RECENT_BIRTHS = 64, MOST_PARENTS = 16 };

struct parents {
    struct birth {
        pid_t child, parent;
        uint64_t time_ns;
    } births[RECENT_BIRTHS];
    unsigned birth_count;
    struct parent {
        pid_t tid; /* 0 for a free row */
        unsigned short_children;
        uint64_t last_ns; /* when one of them ended */
        int fd;
    } rows[MOST_PARENTS];
};

/* It starts with zeros, and takes every event. */
void parents_see(struct parents *parents, const struct event *event, uint64_t period_ns);
/* Lets go of those whose last short child ended well before this time. */
void parents_release(struct parents *parents, uint64_t time_ns);
