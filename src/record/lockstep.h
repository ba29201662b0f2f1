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

/* One timer's samples and the probes between them, in order. */
void lockstep_add_sample(struct lockstep *lockstep, uint32_t stack);
void lockstep_add_probe(struct lockstep *lockstep, uint32_t stack);

/* For each stack's id, how many of its samples tell as much as one independent sample would. The
 * caller frees the array. NULL if that is 1 for all. */
double *lockstep_factors(struct lockstep *lockstep);
