/* Finds work that repeats in step with the timer, and how much less its samples then tell.
 *
 * Such work seems to stay long in one place, and its samples alone cannot tell it from work that
 * does. A probe, taken between two samples, can: only in lockstep does it often find the program
 * elsewhere while both samples agree. One thread at a time. */
#pragma once

#include <errbar/profile.h>

struct lockstep;
/* Stacks are those of `profile`, which must outlive every call but lockstep_destroy. */
struct lockstep *lockstep_create(const struct profile *profile);
void lockstep_destroy(struct lockstep *lockstep);

/* One CPU's samples and the probes between them, in order. */
void lockstep_add_sample(struct lockstep *lockstep, uint32_t stack, pid_t tid);
void lockstep_add_probe(struct lockstep *lockstep, uint32_t stack);

/* How many samples tell as much as one independent sample would. */
struct lockstep_factors {
    unsigned split; /* of how the work in step divides, where its total is known to be sound */
    unsigned any;   /* of anything */
};

/* An array by stack id, which the caller frees. nullptr if all would be 1. */
struct lockstep_factors *lockstep_factors(struct lockstep *lockstep);
/* Sets what a tally of samples at one period says of its doubt. */
void lockstep_widen(struct tally *tally, uint64_t period, struct lockstep_factors factors);
