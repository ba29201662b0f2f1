/* Sampling instants on a clock that runs only while a thread is in one state. There is one at a
 * random point of each period, so the count is the time to within one, and neither a cycle in the
 * work nor threads that move together make instants fall alike. */
#pragma once

#include <errbar/base.h>

struct pace {
    uint64_t to_instant; /* the next one */
    uint64_t after_it;   /* from there to the end of its period */
    uint64_t since_last;
};

void pace_start(struct pace *pace, uint64_t period, GRand *random);
uint64_t pace_pass_instants(struct pace *pace, uint64_t elapsed, uint64_t period, GRand *random);

/* Returns how many instants passed. */
static inline uint64_t pace_advance(struct pace *pace, uint64_t elapsed, uint64_t period,
                                    GRand *random)
{
    if (elapsed > pace->to_instant)
        return pace_pass_instants(pace, elapsed, period, random);
    pace->to_instant -= elapsed;
    pace->since_last += elapsed;
    return 0;
}
