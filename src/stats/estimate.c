/* Intervals for shares and weights. */
#include <errbar/stats.h>

#include <math.h>

#define TAIL 0.025
/* Lets a count that rounding left just short of a whole number pass for it. */
#define COUNT_SLACK 1e-6

static struct interval wilson(double share, double trials)
{
    double z2 = Z_95 * Z_95 / trials;
    double middle = (share + z2 / 2) / (1 + z2);
    double half = sqrt(z2 * (share * (1 - share) + z2 / 4)) / (1 + z2);
    return (struct interval){middle - half, middle + half};
}

/* The share at which `hits` or fewer come up with the given chance: Newton's method, kept inside a
 * bracket. With so few terms this is far cheaper than a general inverse beta function. */
static double share_with_chance(unsigned hits, double trials, double chance, double guess)
{
    double below = 0, above = 1, share = guess;
    for (int step = 0; step < 100; step++) {
        if (!(share > below && share < above))
            share = (below + above) / 2;
        double odds = share / (1 - share);
        double term = exp(trials * log1p(-share)), sum = term;
        for (unsigned i = 0; i < hits; i++) {
            term *= odds * (trials - i) / (i + 1);
            sum += term;
        }
        *(sum > chance ? &below : &above) = share;
        double move = (sum - chance) * (1 - share) / (term * (trials - hits));
        share += move;
        if (fabs(move) < 1e-7 * share)
            break;
    }
    return share;
}

static struct interval clopper_pearson(unsigned hits, double trials)
{
    /* Most nodes of a large tree repeat the same few counts. */
    static thread_local struct {
        double trials;
        struct interval interval;
    } last[NOISE_HITS];
    if (last[hits].trials == trials)
        return last[hits].interval;

    struct interval result = {0, 1};
    if (hits > 0)
        result.lo = share_with_chance(hits - 1, trials, 1 - TAIL, wilson(hits / trials, trials).lo);
    if (hits < trials)
        result.hi = share_with_chance(hits, trials, TAIL, wilson(hits / trials, trials).hi);
    last[hits].trials = trials;
    last[hits].interval = result;
    return result;
}

/* For a share of at most a half. Effective hits are rounded down, which widens the interval. */
static struct interval minority_interval(double share, double trials)
{
    double hits = floor(share * trials + COUNT_SLACK);
    if (hits >= NOISE_HITS)
        return wilson(share, trials);
    if (hits > 0)
        return clopper_pearson((unsigned)hits, hits / share);
    return (struct interval){0, clopper_pearson(share > 0, trials).hi};
}

/* It is none for a part that has all of the work in step, or nothing of it. */
double excess_variance(const struct tally *part, const struct tally *whole)
{
    if (!part->excess || !part->hits || part->excess >= whole->excess)
        return 0;
    return part->variance / (double)part->hits * (double)part->excess *
           (1 - (double)part->excess / (double)whole->excess);
}

struct estimate estimate_share(const struct tally *part, const struct tally *whole)
{
    struct estimate result = {.samples = part->hits, .hi = 1};
    if (whole->weight == 0)
        return result;

    double total = (double)whole->weight;
    double share = (double)part->weight / total;
    double rest = (double)(whole->weight - part->weight) / total;
    double rest_variance = fmax(whole->variance - part->variance, 0);
    double variance = (rest * rest * part->variance + share * share * rest_variance +
                       excess_variance(part, whole)) /
                      (total * total);
    /* The number of equal samples that would tell as much. A rare part may by chance have met only
     * the lighter samples, so it is never trusted more than the whole's mix of weights allows. */
    double trials = total * total / whole->variance;
    if (variance > 0 && share * rest > 0)
        trials = fmin(trials, share * rest / variance);

    result.share = result.lo = result.hi = share;
    result.se = sqrt(share * rest / trials);
    if (isinf(trials)) /* counted in full, not sampled */
        return result;
    struct interval minority = minority_interval(fmin(share, rest), trials);
    result.lo = fmin(share, share <= rest ? minority.lo : 1 - minority.hi);
    result.hi = fmax(share, share <= rest ? minority.hi : 1 - minority.lo);
    return result;
}

/* Blocks far above the period are counted in full, and all the doubt is in the small ones. Those
 * come as a Poisson count, which the variance tells; even a count of 0 leaves room above. */
struct interval estimate_weight(const struct tally *tally, uint64_t period)
{
    const double weight = (double)tally->weight, unit = (double)MAX(period, 1);
    const double count = tally->variance / (unit * unit);
    /* A Poisson count is a vanishing share of very many trials. */
    const double trials = 1e9 * fmax(count, 1);
    const struct interval of_share = minority_interval(count / trials, trials);
    return (struct interval){fmax(weight + (of_share.lo * trials - count) * unit, 0),
                             weight + (of_share.hi * trials - count) * unit};
}

double samples_needed(double share, double se)
{
    /* 0.25 / 0.005^2 is 10,000, though in binary it may come out a hair above. */
    return fmax(ceil(share * (1 - share) / (se * se) * (1 - 1e-12)), 1);
}

uint64_t samples_for_precision(double se)
{
    /* Under twice NOISE_HITS, even a share of a half would be noise. */
    return (uint64_t)CLAMP(samples_needed(0.5, se), 2 * NOISE_HITS, 0x1p62);
}
