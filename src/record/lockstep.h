/* Finds work that repeats in step with the timer, and how much less its samples then tell.
 *
 * Such work seems to stay long in one place, and its samples alone cannot tell it from work that
 * does. A probe, taken between two samples, can: only in lockstep does it often find the program
 * elsewhere while both samples agree. For the thread that names. */
#pragma once

#include <errbar/profile.h>
#include <errbar/unwind.h>

struct lockstep;
/* Stacks are those of `profile`, which must outlive every call but lockstep_destroy. */
struct lockstep *lockstep_create(const struct profile *profile, uint64_t period_ns);
void lockstep_destroy(struct lockstep *lockstep);

struct lockstep_hit {
    uint32_t stack;
    pid_t tid;
    uint64_t time_ns;
    struct frame leaf; /* the innermost one outside the kernel, or zeros */
};

/* Every sample and probe, in order. The probes and the samples that are probed are of one CPU. */
void lockstep_add_sample(struct lockstep *lockstep, struct lockstep_hit sample, bool is_probed);
void lockstep_add_probe(struct lockstep *lockstep, struct lockstep_hit probe);

/* How many samples tell as much as one independent sample would. */
struct lockstep_factors {
    unsigned split; /* of how the work in step divides, where its total is known to be sound */
    unsigned any;   /* of anything */
};

/* An array by stack id, which the caller frees. nullptr if all would be 1. */
struct lockstep_factors *lockstep_factors(struct lockstep *lockstep);
/* Sets what a tally of samples at one period says of its doubt. */
void lockstep_widen(struct tally *tally, uint64_t period, struct lockstep_factors factors);
