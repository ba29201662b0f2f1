/* Simulated work, sampled at a period of 1 and probed as a recording is. */
#include "support/test.h"

#include "record/lockstep.h"

#include <errbar/stats.h>

#include <math.h>

enum { PARTS = 4, LEAVES = 8, SAMPLES = 600, RUNS = 100 };
static const double shares[PARTS] = {0.5, 0.25, 0.16, 0.09};

struct work {
    double turn, wander; /* the mean length of a turn, and its relative standard deviation */
    bool shuffled;       /* each piece is of a part drawn at random, and of any length */
};

struct outcome {
    unsigned held[PARTS], widened;
};

static void run_once(struct work work, GRand *random, struct outcome *outcome)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    struct lockstep *lockstep = lockstep_create(profile);
    const uint32_t root = profile_stack(profile, NO_ID, 0);
    uint32_t stacks[PARTS];
    for (unsigned part = 0; part < PARTS; part++)
        stacks[part] = profile_stack(profile, root, 1 + part);

    double now = 0, turn = 0, spent[PARTS] = {0};
    double sample_at = g_rand_double(random), probe_at = g_rand_double(random);
    uint64_t hits[PARTS] = {0}, samples = 0;
    for (unsigned piece = 0; samples < SAMPLES; piece++) {
        const unsigned part = (work.shuffled ? g_rand_int(random) : piece) % PARTS;
        if (work.shuffled)
            turn = -work.turn * log(1 - g_rand_double(random));
        else if (!part)
            turn = work.turn * (1 + work.wander * sqrt(12) * (g_rand_double(random) - 0.5));
        spent[part] += turn * shares[part];
        for (now += turn * shares[part]; fmin(sample_at, probe_at) < now && samples < SAMPLES;) {
            const uint32_t leaf = profile_stack(profile, stacks[part], g_rand_int(random) % LEAVES);
            if (probe_at < sample_at) {
                lockstep_add_probe(lockstep, leaf);
                probe_at += 8.382;
            } else {
                lockstep_add_sample(lockstep, leaf);
                sample_at++;
                hits[part]++;
                samples++;
            }
        }
    }

    g_autofree double *factors = lockstep_factors(lockstep);
    struct tally tallies[PARTS], whole = {0};
    for (unsigned part = 0; part < PARTS; part++) {
        tallies[part] = tally_at_period(hits[part], 1);
        tallies[part].variance *= factors ? factors[stacks[part]] : 1;
        tally_add(&whole, &tallies[part]);
    }
    for (unsigned part = 0; part < PARTS; part++) {
        const struct estimate estimate = estimate_share(&tallies[part], &whole);
        outcome->held[part] += estimate.lo <= spent[part] / now && spent[part] / now <= estimate.hi;
    }
    outcome->widened += factors != NULL;
    lockstep_destroy(lockstep);
}

static struct outcome simulate(struct work work)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct outcome outcome = {0};
    for (int run = 0; run < RUNS; run++)
        run_once(work, random, &outcome);
    return outcome;
}

/* With binomial bounds, the worst share of each holds in under two runs of three. */
static const struct work in_step[] = {
    {1, 0, false}, {1, 0.07, false}, {1.01, 0.1, false}, {0.5, 0.07, false}, {2, 0.08, false}};

TEST_LOOP(bounds_hold_for_work_in_step_with_the_timer, G_N_ELEMENTS(in_step))
{
    const struct outcome outcome = simulate(in_step[_i]);
    for (unsigned part = 0; part < PARTS; part++)
        ck_assert_msg(outcome.held[part] >= 80, "part %u held %u times", part, outcome.held[part]);
    ck_assert_uint_ge(outcome.widened, 60);
}

/* From pieces far shorter than the period to long phases, and a cycle that is out of step. */
static const struct work not_in_step[] = {{0.1, 0, true}, {4, 0, true},       {20, 0, true},
                                          {300, 0, true}, {0.7, 0.02, false}, {40, 0, false}};

TEST_LOOP(other_work_keeps_its_binomial_bounds, G_N_ELEMENTS(not_in_step))
{
    ck_assert_uint_le(simulate(not_in_step[_i]).widened, 1);
}
