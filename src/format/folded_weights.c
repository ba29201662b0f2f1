/* Whether a folded file counts samples or weights. The file does not say, and weights taken for
 * samples would give bounds that are far too tight. */
#include "private.h"

#include <math.h>

enum {
    MANY_SAMPLES = 1000000, /* a total that few recordings pass, and most weights do */
    HEAVY_STACK = 10000,
    TOO_MANY_SAMPLES = 1000000000,
    LONG_PERIOD = 10000,
    VARIED = 8, /* so many distinct counts have no common factor by chance */
};

struct survey {
    uint64_t total, divisor;
    uint32_t heavy;    /* stacks of at least HEAVY_STACK */
    uint32_t singles;  /* stacks whose count is the divisor */
    uint32_t distinct; /* counts, up to VARIED */
};

static uint64_t greatest_common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        const uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static struct survey survey_counts(const struct profile *profile)
{
    struct survey survey = {};
    uint64_t seen[VARIED];
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const uint64_t count = profile->samples.rows[i].tally.weight;
        survey.total += count;
        survey.heavy += count >= HEAVY_STACK;
        if (survey.divisor != 1)
            survey.divisor = greatest_common_divisor(count, survey.divisor);
        uint32_t at = 0;
        while (at < survey.distinct && seen[at] != count)
            at++;
        if (at == survey.distinct && at < VARIED)
            seen[survey.distinct++] = count;
    }
    for (uint32_t i = 0; i < profile->samples.count; i++)
        survey.singles += profile->samples.rows[i].tally.weight == survey.divisor;
    return survey;
}

/* With few stacks the divisor may be a multiple of the period. A period such as 1001001 ns, from a
 * whole number of hertz, still shows in it. */
static uint64_t period_within(uint64_t divisor)
{
    for (uint64_t hertz = 1; hertz <= 5000; hertz++)
        if (NS_PER_S % hertz && divisor % (NS_PER_S / hertz) == 0 && NS_PER_S / hertz % 1000)
            return NS_PER_S / hertz;
    return divisor;
}

/* The weight of one sample, or 0 if the counts are weights that do not show it. */
static uint64_t find_period(const struct survey *survey, uint32_t stacks)
{
    const bool heavy = survey->total > TOO_MANY_SAMPLES ||
                       (survey->total > MANY_SAMPLES && survey->heavy > stacks / 2);
    const bool long_period = survey->divisor >= LONG_PERIOD && stacks > 1;
    if (survey->distinct == VARIED && survey->singles >= 3)
        return survey->divisor > 1 || !heavy ? survey->divisor : 0;
    if (long_period && (heavy || survey->divisor % 100))
        return period_within(survey->divisor);
    return heavy ? 0 : 1;
}

static void scale_fractions(struct profile *profile)
{
    double total = 0;
    for (uint32_t i = 0; i < profile->samples.count; i++)
        total += profile->samples.rows[i].tally.variance;
    const double scale = fmin(pow(10, ceil(log10(1e9 / total))), 1e300);
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        struct tally *tally = &profile->samples.rows[i].tally;
        tally->weight = (uint64_t)fmax(round(tally->variance * fmax(scale, 1)), 1);
    }
}

static void spread_samples(struct profile *profile, uint64_t total, uint64_t samples)
{
    uint64_t weight_so_far = 0, hits_so_far = 0;
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        struct tally *tally = &profile->samples.rows[i].tally;
        weight_so_far += tally->weight;
        tally->hits = (uint64_t)roundl((long double)weight_so_far / total * samples) - hits_so_far;
        hits_so_far += tally->hits;
        tally->variance = (double)tally->weight * ((double)total / (double)samples);
    }
}

void weigh_folded_counts(struct profile *profile, bool fractional, uint64_t samples,
                         const char *name, struct notes *notes)
{
    if (fractional)
        scale_fractions(profile);
    const struct survey survey = survey_counts(profile);
    if (samples) {
        spread_samples(profile, survey.total, samples);
        return;
    }
    const uint64_t period = fractional ? 0 : find_period(&survey, profile->samples.count);
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        struct tally *tally = &profile->samples.rows[i].tally;
        *tally = period ? tally_at_period(tally->weight / period, period)
                        : tally_at_period(1, tally->weight);
    }
    if (period > 1)
        notes_add(notes, NOTE_INFO,
                  "%s: every count is a multiple of %s, so they are read as weights: %s samples of "
                  "that period. --samples N overrides this.",
                  name, spell_count(period).text, spell_count(survey.total / period).text);
    const bool all_round = survey.divisor > 1 && survey.total > HEAVY_STACK;
    if (period == 1 && (survey.total > MANY_SAMPLES || all_round))
        notes_add(notes, NOTE_INFO,
                  "%s: the counts are taken as %s samples. If they are weights, such as "
                  "microseconds, the bounds are too tight: give --samples N.",
                  name, spell_count(survey.total).text);
    if (!period)
        notes_add(notes, NOTE_WARNING,
                  "%s: the counts look like weights, not samples, and show no common period. Each "
                  "stack is taken as one sample, which makes the bounds as wide as they can be; "
                  "give the true number with --samples N.",
                  name);
}
