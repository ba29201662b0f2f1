/* The method of diff, on simulated recordings. */
#include "support/test.h"

#include <errbar/diff.h>

#include <gsl/gsl_randist.h>
#include <math.h>

#define FUNCTIONS 40
/* The function that takes a tenth of the time. */
#define TENTH 2

struct program {
    unsigned runs;
    double samples;        /* in a run, at speed 1 */
    double run_noise;      /* relative standard deviation of a run's speed */
    double function_noise; /* and of each function's in a run */
    double erratic;        /* and of the largest function's, on top */
    double slowdown;       /* added to everything */
    double growth;         /* added to TENTH */
};

static double true_share(unsigned function)
{
    static const double large[] = {0.3, 0.2, 0.1, 0.08, 0.06, 0.05, 0.04, 0.03, 0.02, 0.02};
    return function < G_N_ELEMENTS(large) ? large[function] : 0.0105 * pow(0.9, function - 10);
}

static struct profile *simulate(const struct program *program, gsl_rng *random)
{
    struct profile *profile = profile_create(MODE_CPU);
    const uint32_t task =
        profile_task(profile, &(struct profile_task){.process = "", .thread = ""});
    for (unsigned i = 0; i < program->runs; i++) {
        const uint32_t run_id = profile_add_run(profile);
        const double drawn = 1 + gsl_ran_flat(random, -PERIOD_SPREAD, PERIOD_SPREAD);
        profile->runs.rows[run_id].period = (int64_t)(1e6 * drawn);
        const double speed =
            (1 + program->slowdown) * gsl_ran_lognormal(random, 0, program->run_noise);
        for (unsigned f = 0; f < FUNCTIONS; f++) {
            const char name[] = {(char)('A' + f), 0};
            const struct profile_function function = {.name = name, .file = "", .module = NO_ID};
            const uint32_t at =
                profile_named_location(profile, profile_function(profile, &function));
            const double noise = hypot(program->function_noise, f == 0 ? program->erratic : 0);
            const double due = program->samples / drawn * true_share(f) * speed *
                               gsl_ran_lognormal(random, 0, noise) *
                               (1 + (f == TENTH ? program->growth : 0));
            const struct profile_sample sample = {
                .key = {.stack = profile_stack(profile, NO_ID, at), .task = task, .run = run_id},
                .tally = tally_at_period(gsl_ran_poisson(random, due), (uint64_t)(1e6 * drawn))};
            profile_add_sample(profile, &sample);
        }
    }
    return profile;
}

/* Fractions of the tries. */
struct outcome {
    double found;      /* TENTH was reported as slower */
    double held;       /* its interval held the true change */
    double bystanders; /* some other function was reported */
    double common;     /* a change in everything was reported */
    double anything;
};

static struct outcome try_often(struct program before, struct program after, int tries)
{
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    struct outcome outcome = {};
    for (int try = 0; try < tries; try++) {
        g_autoptr(Profile) old = simulate(&before, random), new = simulate(&after, random);
        g_autoptr(Tree) old_tree = tree_create(old, &(struct view){}, nullptr);
        g_autoptr(Tree) new_tree = tree_create(new, &(struct view){}, nullptr);
        const struct diff_options options = {.min_share = DIFF_DEFAULT_MIN_SHARE};
        g_autoptr(Diff) diff = diff_create(old_tree, new_tree, &options, nullptr);
        bool found = false, bystanders = diff->small.change.significant;
        for (uint32_t i = 0; i < diff->function_count; i++) {
            const struct change *change = &diff->functions[i].change;
            const double truth = true_share(TENTH) * after.growth;
            if (diff->functions[i].name[0] != 'A' + TENTH) {
                bystanders |= change->significant;
                continue;
            }
            found = change->significant;
            outcome.held += (change->lo <= truth && truth <= change->hi) / (double)tries;
        }
        outcome.found += found / (double)tries;
        outcome.bystanders += bystanders / (double)tries;
        outcome.common += diff->common.significant / (double)tries;
        outcome.anything += diff_found_change(diff) / (double)tries;
    }
    gsl_rng_free(random);
    return outcome;
}

static const struct program programs[] = {
    {.runs = 1, .samples = 10000},
    {.runs = 5, .samples = 2000},
    {.runs = 5, .samples = 2000, .run_noise = 0.05, .function_noise = 0.05},
};

TEST_LOOP(a_program_seldom_differs_from_itself, G_N_ELEMENTS(programs))
{
    ck_assert_double_le(try_often(programs[_i], programs[_i], 300).anything, 0.07);
}

TEST_LOOP(a_tenth_that_becomes_13_percent_is_found_and_blamed_alone, G_N_ELEMENTS(programs))
{
    struct program after = programs[_i];
    after.growth = 0.345;
    const struct outcome outcome = try_often(programs[_i], after, 200);
    ck_assert_double_ge(outcome.found, 0.9);
    ck_assert_double_ge(outcome.held, 0.95);
    ck_assert_double_le(outcome.bystanders, 0.07);
}

TEST(a_slower_machine_is_one_change)
{
    struct program after = programs[2];
    after.slowdown = 0.3;
    const struct outcome outcome = try_often(programs[2], after, 200);
    ck_assert_double_ge(outcome.common, 0.95);
    ck_assert_double_le(outcome.bystanders + outcome.found, 0.07);
}
