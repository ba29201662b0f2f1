/* Simulated work, sampled at a period of 1 and probed as a recording is. */
#include "support/test.h"

#include "record/lockstep.h"

#include <errbar/module.h>
#include <errbar/stats.h>

#include <math.h>

enum { PARTS = 4, LEAVES = 8, SAMPLES = 600, RUNS = 100 };
static const double shares[PARTS] = {0.5, 0.25, 0.16, 0.09};

struct work {
    double turn, wander; /* the mean length of a turn, and its relative standard deviation */
    bool shuffled;       /* each piece is of a part drawn at random, and of any length */
    double delay;        /* by a sample, of every part but the first, which is a busy wait */
};

struct outcome {
    unsigned held[PARTS], widened;
};

static struct lockstep_hit hit(uint32_t stack, double time)
{
    return (struct lockstep_hit){.stack = stack, .tid = 1, .time_ns = (uint64_t)((time + 1) * 1e6)};
}

static struct module vdso = {.path = "[vdso]"};

static void run_once(struct work work, GRand *random, struct outcome *outcome)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    struct lockstep *lockstep = lockstep_create(profile, NS_PER_MS);
    const uint32_t root = profile_stack(profile, NO_ID, 0);
    uint32_t stacks[PARTS];
    for (unsigned part = 0; part < PARTS; part++)
        stacks[part] = profile_stack(profile, root, 1 + part);

    double now = 0, turn = 0, spent[PARTS] = {};
    double sample_at = g_rand_double(random), probe_at = g_rand_double(random);
    uint64_t hits[PARTS] = {}, samples = 0;
    for (unsigned piece = 0; samples < SAMPLES; piece++) {
        const unsigned part = (work.shuffled ? g_rand_int(random) : piece) % PARTS;
        if (work.shuffled)
            turn = -work.turn * log(1 - g_rand_double(random));
        else if (!part)
            turn = work.turn * (1 + work.wander * sqrt(12) * (g_rand_double(random) - 0.5));
        spent[part] += turn * shares[part];
        for (now += turn * shares[part]; fmin(sample_at, probe_at) < now && samples < SAMPLES;) {
            const uint32_t leaf = profile_stack(profile, stacks[part], g_rand_int(random) % LEAVES);
            now += part ? work.delay : 0;
            spent[part] += part ? work.delay : 0;
            if (probe_at < sample_at) {
                lockstep_add_probe(lockstep, hit(leaf, probe_at));
                probe_at += 8.382;
            } else {
                struct lockstep_hit sample = hit(leaf, sample_at);
                sample.leaf.module = work.delay > 0 && !part ? &vdso : nullptr;
                lockstep_add_sample(lockstep, sample, true);
                sample_at++;
                hits[part]++;
                samples++;
            }
        }
    }

    g_autofree struct lockstep_factors *factors = lockstep_factors(lockstep);
    struct tally tallies[PARTS], whole = {};
    for (unsigned part = 0; part < PARTS; part++) {
        tallies[part] = tally_at_period(hits[part], 1);
        if (factors)
            lockstep_widen(&tallies[part], 1, factors[stacks[part]]);
        tally_add(&whole, &tallies[part]);
    }
    for (unsigned part = 0; part < PARTS; part++) {
        const struct estimate estimate = estimate_share(&tallies[part], &whole);
        outcome->held[part] += estimate.lo <= spent[part] / now && spent[part] / now <= estimate.hi;
    }
    outcome->widened += factors != nullptr;
    lockstep_destroy(lockstep);
}

static struct outcome simulate(struct work work)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct outcome outcome = {};
    for (int run = 0; run < RUNS; run++)
        run_once(work, random, &outcome);
    return outcome;
}

/* With binomial bounds, the worst share of each holds in under two runs of three. */
static const struct work in_step[] = {{1, 0, false, 0},
                                      {1, 0.07, false, 0},
                                      {1.01, 0.1, false, 0},
                                      {0.5, 0.07, false, 0},
                                      {2, 0.08, false, 0},
                                      {0.97, 0.01, false, 0.018},
                                      {1.02, 0.01, false, 0.018},
                                      {0.351, 0.01, false, 0.018},
                                      {0.237, 0.01, false, 0.018},
                                      {0.992, 0.002, false, 0.018}};

TEST_LOOP(bounds_hold_for_work_in_step_with_the_timer, G_N_ELEMENTS(in_step))
{
    const struct outcome outcome = simulate(in_step[_i]);
    for (unsigned part = 0; part < PARTS; part++)
        ck_assert_msg(outcome.held[part] >= 80, "part %u held %u times", part, outcome.held[part]);
    ck_assert_uint_ge(outcome.widened, 60);
}

/* From pieces far shorter than the period to long phases, a slow cycle with a busy wait, and fast
 * ones without. */
static const struct work not_in_step[] = {
    {0.1, 0, true, 0},     {4, 0, true, 0},           {20, 0, true, 0},
    {300, 0, true, 0},     {0.7, 0.02, false, 0},     {40, 0, false, 0},
    {0.1, 0, true, 0.018}, {7.3, 0.01, false, 0.018}, {0.362, 0.001, false, 0}};

TEST_LOOP(other_work_keeps_its_binomial_bounds, G_N_ELEMENTS(not_in_step))
{
    ck_assert_uint_le(simulate(not_in_step[_i]).widened, 1);
}

/* Whether bounds widen, when the samples fall at random on two places, and a share `elsewhere` of
 * the probes on a third. There is a probe for every `spacing` samples. */
static bool widens(unsigned samples, unsigned spacing, double elsewhere, GRand *random)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    struct lockstep *lockstep = lockstep_create(profile, NS_PER_MS);
    const uint32_t places[] = {profile_stack(profile, NO_ID, 0), profile_stack(profile, NO_ID, 1),
                               profile_stack(profile, NO_ID, 2)};
    for (unsigned i = 0; i < samples; i++) {
        if (i % spacing == 0)
            lockstep_add_probe(
                lockstep,
                hit(places[g_rand_double(random) < elsewhere ? 2 : g_rand_boolean(random)],
                    i - 0.5));
        lockstep_add_sample(lockstep, hit(places[g_rand_boolean(random)], i), true);
    }
    g_autofree struct lockstep_factors *factors = lockstep_factors(lockstep);
    lockstep_destroy(lockstep);
    return factors && factors[places[0]].any * factors[places[0]].split > 4;
}

TEST(samples_held_in_one_part_of_a_cycle_are_found_though_they_vary)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int run = 0; run < 20; run++)
        ck_assert(widens(600, 4, 0.9, random));
}

TEST(chance_does_not_add_up_in_a_long_run)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int run = 0; run < 10; run++)
        ck_assert(!widens(300000, 80, 0, random));
}

/* Few stretches of a long run have a probe in so rare a call. */
TEST(random_work_that_reads_the_clock_keeps_its_bounds_in_a_long_run)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int run = 0; run < 6; run++) {
        g_autoptr(Profile) profile = profile_create(MODE_CPU);
        struct lockstep *lockstep = lockstep_create(profile, NS_PER_MS);
        const uint32_t places[] = {profile_stack(profile, NO_ID, 0),
                                   profile_stack(profile, NO_ID, 1)};
        for (unsigned i = 0; i < 1000000; i++) {
            if (i % 100 == 0)
                lockstep_add_probe(
                    lockstep, hit(places[g_rand_double(random) < 0.03], i - g_rand_double(random)));
            const bool reads_clock = g_rand_double(random) < 0.03;
            struct lockstep_hit sample = hit(places[reads_clock], i);
            sample.leaf.module = reads_clock ? &vdso : nullptr;
            lockstep_add_sample(lockstep, sample, true);
        }
        ck_assert_ptr_null(lockstep_factors(lockstep));
        lockstep_destroy(lockstep);
    }
}

TEST(threads_that_take_turns_are_not_in_step)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    struct lockstep *lockstep = lockstep_create(profile, NS_PER_MS);
    uint32_t stack = NO_ID;
    for (uint32_t i = 0; i < 1000; i++) {
        const uint32_t thread = i % 2 + (i < 500 ? 0 : 2);
        if (i % 8 == 7)
            lockstep_add_probe(lockstep, hit(stack, i - 0.5));
        stack = profile_stack(profile, NO_ID, thread);
        struct lockstep_hit sample = hit(stack, i);
        sample.tid = (pid_t)thread;
        lockstep_add_sample(lockstep, sample, true);
    }
    ck_assert_ptr_null(lockstep_factors(lockstep));
    lockstep_destroy(lockstep);
}

TEST(only_the_parts_of_the_work_in_step_get_wider_bounds)
{
    struct tally part = tally_at_period(250, 7), cycle = tally_at_period(500, 7);
    struct tally other = tally_at_period(500, 7), whole = other;
    lockstep_widen(&part, 7, (struct lockstep_factors){.split = 21, .any = 1});
    lockstep_widen(&cycle, 7, (struct lockstep_factors){.split = 21, .any = 1});
    tally_add(&whole, &cycle);
    ck_assert_double_eq_tol(estimate_share(&other, &whole).se, sqrt(0.25 / 1000), 1e-9);
    ck_assert_double_eq_tol(estimate_share(&cycle, &whole).se, sqrt(0.25 / 1000), 1e-9);
    ck_assert_double_eq_tol(estimate_share(&part, &whole).se,
                            sqrt(1000 * 0.25 * 0.75 + 20 * 500 * 0.25) / 1000, 1e-9);
}
