/* How sure a share is. Pure functions, for any thread. */
#pragma once

#include <errbar/profile.h>

/* A share with fewer hits than this is noise. */
#define NOISE_HITS 30

struct estimate {
    uint64_t samples;
    double share;
    double se;     /* one standard error: sqrt(p(1-p)/N) when all samples weigh the same */
    double lo, hi; /* the 95% interval, inside 0..1 */
};

/* The share of `part` in `whole`, which includes it. */
struct estimate estimate_share(const struct tally *part, const struct tally *whole);
