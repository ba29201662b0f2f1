/* Amdahl's law on a profile. Nothing here is owned or shared. */
#pragma once

#include <errbar/stats.h>
#include <errbar/tree.h>

/* A ratio of time before to time after, with its 95% interval. Any of them may be infinite. */
struct speedup {
    double value, lo, hi;
};

struct whatif_target {
    const char *name; /* a function, a state such as [io], a thread or a process */
    double factor;    /* above 0; may be infinite */

    /* Results. A sample under several targets is credited once, to the largest factor. */
    struct estimate cumulative, credited;
};

struct whatif {
    const struct tree *tree;
    const struct whatif_target *targets;
    size_t target_count;
    struct estimate covered; /* under any target */
    double unsampled;        /* the share that is under no target as far as is known */
    struct speedup speedup;
    struct speedup ceiling; /* if the targets took no time at all */

    /* For a whole profile of CPU time that tells both clocks; otherwise 0. */
    double busy_cores;      /* CPU time over elapsed time */
    struct speedup elapsed; /* if the CPU time saved is all on the critical path */
};

/* Fails for an empty profile, or a name that it lacks. The result borrows the arguments. */
bool whatif_compute(struct whatif *result, const struct tree *tree, struct whatif_target *targets,
                    size_t count, GError **error);
