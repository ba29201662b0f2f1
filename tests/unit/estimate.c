#include "support/test.h"

#include <errbar/alloc.h>
#include <errbar/sample.h>
#include <errbar/stats.h>

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>
#include <math.h>

static struct estimate of_counts(uint64_t hits, uint64_t total, uint64_t period)
{
    struct tally part = tally_at_period(hits, period), whole = tally_at_period(total, period);
    return estimate_share(&part, &whole);
}

TEST(a_large_count_gets_wilsons_interval)
{
    struct estimate share = of_counts(300, 1000, 1);
    ck_assert_uint_eq(share.samples, 300);
    ck_assert_double_eq_tol(share.se, sqrt(0.3 * 0.7 / 1000), 1e-15);
    ck_assert_double_eq_tol(share.lo, 0.272407, 1e-6);
    ck_assert_double_eq_tol(share.hi, 0.329124, 1e-6);
}

TEST(few_hits_or_misses_leave_exact_binomial_tails)
{
    static const unsigned totals[] = {1, 2, 3, 7, 29, 30, 58, 59, 1000, 100003};
    for (size_t i = 0; i < G_N_ELEMENTS(totals); i++) {
        unsigned total = totals[i];
        for (unsigned hits = 0; hits < NOISE_HITS && hits <= total; hits++) {
            struct estimate few = of_counts(hits, total, 1013377);
            double above = hits ? gsl_cdf_binomial_Q(hits - 1, few.lo, total) : 0.025 + few.lo;
            double below = hits < total ? gsl_cdf_binomial_P(hits, few.hi, total) : 0.025 * few.hi;
            ck_assert_double_eq_tol(above, 0.025, 1e-7);
            ck_assert_double_eq_tol(below, 0.025, 1e-7);
            struct estimate most = of_counts(total - hits, total, 1013377);
            ck_assert_double_eq_tol(most.lo, 1 - few.hi, 1e-9);
            ck_assert_double_eq_tol(most.hi, 1 - few.lo, 1e-9);
        }
    }
}

TEST(an_empty_profile_tells_nothing)
{
    struct estimate share = of_counts(0, 0, 1);
    ck_assert(share.share == 0 && share.se == 0 && share.lo == 0 && share.hi == 1);
}

TEST(what_was_counted_in_full_is_exact)
{
    struct tally part = {1, 1 << 30, 0, 0}, whole = {3, 1ULL << 32, 0, 0};
    struct estimate share = estimate_share(&part, &whole);
    ck_assert(share.se == 0 && share.lo == 0.25 && share.hi == 0.25);
}

/* Two runs of equal length, one sampled ten times as finely as the other. */
TEST_LOOP(intervals_hold_when_periods_are_mixed, 3)
{
    const double truth = (double[]){0.005, 0.05, 0.5}[_i];
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    int held = 0;
    for (int trial = 0; trial < 4000; trial++) {
        struct tally part = tally_at_period(gsl_ran_binomial(random, truth, 3000), 1);
        struct tally coarse = tally_at_period(gsl_ran_binomial(random, truth, 300), 10);
        struct tally whole = {3300, 6000, 3000 + 300 * 100, 0};
        tally_add(&part, &coarse);
        struct estimate share = estimate_share(&part, &whole);
        held += share.lo <= truth && truth <= share.hi;
    }
    gsl_rng_free(random);
    ck_assert_int_ge(held, 3740);
}

TEST(a_weight_gets_a_poisson_interval)
{
    struct tally three = tally_at_period(3, 1000);
    ck_assert_double_eq_tol(estimate_weight(&three, 1000).lo, 618.67, 0.01);
    ck_assert_double_eq_tol(estimate_weight(&three, 1000).hi, 8767.27, 0.01);
    const struct tally one_huge_block = {1, 1000000, 0, 0};
    ck_assert_double_eq(estimate_weight(&one_huge_block, 1000).lo, 1000000);
    ck_assert_double_eq_tol(estimate_weight(&one_huge_block, 1000).hi, 1003688.88, 0.01);
}

TEST(known_bytes_lie_in_their_interval_for_any_mix_of_sizes)
{
    enum { PERIOD = 1000, TRIALS = 1000 };
    static const struct {
        unsigned count, size;
    } mixes[][2] = {{{200, 10}},  {{1000, 50}},           {{5, 1000}},           {{80, 1000}},
                    {{20, 4000}}, {{30, 10}, {1, 90000}}, {{400, 10}, {9, 3000}}};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t mix = 0; mix < G_N_ELEMENTS(mixes); mix++) {
        int held = 0;
        for (int trial = 0; trial < TRIALS; trial++) {
            struct tally seen = {};
            double truth = 0;
            for (size_t kind = 0; kind < 2 && mixes[mix][kind].count; kind++) {
                const struct block_estimate block = estimate_block(mixes[mix][kind].size, PERIOD);
                truth += mixes[mix][kind].count * mixes[mix][kind].size;
                for (unsigned i = 0; i < mixes[mix][kind].count; i++)
                    if (g_rand_double(random) * block.calls < 1)
                        tally_add(&seen,
                                  &(struct tally){1, (uint64_t)block.bytes, block.variance, 0});
            }
            const struct interval bytes = estimate_weight(&seen, PERIOD);
            held += bytes.lo <= truth && truth <= bytes.hi;
        }
        ck_assert_msg(held >= 930, "mix %zu held in %d of %d", mix, held, TRIALS);
    }
}

TEST(a_precision_needs_its_samples)
{
    ck_assert_double_eq(samples_needed(0.3, 0.015), 934);
    ck_assert_double_eq(samples_needed(0.5, 0.015), 1112);
    ck_assert(!precision_reached(9999, 0.005));
    ck_assert(precision_reached(10000, 0.005));
    ck_assert(!precision_reached(5, 0.4));
}

/* Exact cycles, half spent in one function, sampled 1,000 times from a random phase. */
TEST_LOOP(a_drawn_period_seldom_keeps_step_with_a_cycle, 4)
{
    const uint64_t cycle = (uint64_t[]){1000000, 500000, 2000000, 1030000}[_i];
    constexpr int RUNS = 2000;
    constexpr int SAMPLES = 1000;
    g_random_set_seed(1);
    unsigned held = 0;
    for (int run = 0; run < RUNS; run++) {
        const uint64_t period = period_draw(1000000), phase = g_random_int();
        uint64_t hits = 0;
        for (uint64_t i = 0; i < SAMPLES; i++)
            hits += (phase + i * period) % cycle < cycle / 2;
        const struct tally part = tally_at_period(hits, 1), whole = tally_at_period(SAMPLES, 1);
        const struct estimate estimate = estimate_share(&part, &whole);
        held += estimate.lo <= 0.5 && estimate.hi >= 0.5;
    }
    ck_assert_double_ge((double)held / RUNS, 0.94);
}

TEST(a_period_in_events_shares_no_factor_with_a_short_cycle)
{
    for (int run = 0; run < 100; run++) {
        const uint64_t period = period_draw_count(200);
        ck_assert(period == 191 || period == 193 || period == 197 || period == 211);
    }
    ck_assert_uint_eq(period_draw_count(1), 1);
}
