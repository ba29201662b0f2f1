/* How sure a share is. Pure functions, for any thread. */
#pragma once

#include <errbar/profile.h>

/* A share with fewer hits than this is noise. */
#define NOISE_HITS 30

/* The half-width of a 95% interval, in standard errors. */
constexpr double Z_95 = 1.959963984540054;

struct interval {
    double lo, hi;
};

struct estimate {
    uint64_t samples;
    double share;
    double se;     /* one standard error: sqrt(p(1-p)/N) when all samples weigh the same */
    double lo, hi; /* the 95% interval, inside 0..1 */
};

/* What lockstep adds to the variance of the weight of `part`, which `whole` includes. */
double excess_variance(const struct tally *part, const struct tally *whole);

/* The share of `part` in `whole`, which includes it. An empty whole gives 0, in 0..1. */
struct estimate estimate_share(const struct tally *part, const struct tally *whole);

/* The 95% interval of a tally's own weight, such as its bytes, where `period` is the most that
 * sampling can have scaled a small thing up to. */
struct interval estimate_weight(const struct tally *tally, uint64_t period);

/* The samples that bring a share's standard error down to `se`, which must be above 0.
 * A whole number, at least 1. */
double samples_needed(double share, double se);

/* The observed samples after which every share, whatever it is, has a standard error of at most
 * `se`. A stop that looked at the shares would favour runs in which they came out extreme. */
uint64_t samples_for_precision(double se);

/* Whether a recording may stop. `observed` leaves out what is [unsampled]. */
static inline bool precision_reached(uint64_t observed, double se)
{
    return observed >= samples_for_precision(se);
}

static inline bool run_has_clocks(const struct profile_run *run)
{
    return run->wall_ns > 0 && run->user_ns != UNKNOWN && run->system_ns != UNKNOWN;
}
