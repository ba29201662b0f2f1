#include "pace.h"

void pace_start(struct pace *pace, uint64_t period, GRand *random)
{
    pace->to_instant = (uint64_t)(g_rand_double(random) * (double)period);
    pace->after_it = period - pace->to_instant;
}

uint64_t pace_pass_instants(struct pace *pace, uint64_t elapsed, uint64_t period, GRand *random)
{
    /* Whole periods need no draw; the last two do, for the time since the last instant. */
    const uint64_t skipped = MAX((elapsed - pace->to_instant) / period, 2) - 2;
    uint64_t count = skipped;
    for (elapsed -= skipped * period; elapsed > pace->to_instant; count++) {
        const uint64_t rest = pace->after_it;
        elapsed -= pace->to_instant;
        pace_start(pace, period, random);
        pace->to_instant += rest;
    }
    pace->to_instant -= elapsed;
    pace->since_last = elapsed;
    return count;
}
