/* The variation between runs. A few runs tell little about one function's, but all the functions
 * together tell much about what is usual, once each run's overall speed is taken out. */
#include "compare.h"

#include <gsl/gsl_cdf.h>
#include <math.h>

#define FIT_ROUNDS 25
/* Keeps weights finite where something is counted in full and never varies. */
#define LEAST_VARIANCE 1e-8
/* The usual variance counts as this many degrees of freedom against a row's own. */
#define PRIOR_FREEDOM 6.0

struct fit {
    double excess, information; /* their ratio is the next estimate of run_noise.function */
    double speed;               /* summed squares */
    double *squares, *freedom;  /* by row */
};

/* Of one run's weight, relative to its mean. */
static double sampling_variance(const struct table *table, const struct row *row, enum side side)
{
    return row->grain[side] * table->runs[side] / row->mean[side];
}

static double row_weight(const struct table *table, const struct row *row, enum side side,
                         double function_variance)
{
    if (row->mean[side] == 0)
        return 0;
    return 1 / (row->inflation * (sampling_variance(table, row, side) + function_variance));
}

static void fit_side(const struct table *table, enum side side, double function_variance,
                     struct fit *fit)
{
    const uint32_t runs = table->runs[side];
    if (runs < 2 || table->whole.mean[side] == 0)
        return;
    g_autofree double *speeds = g_new0(double, runs);
    double all_weight = 0;
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        const double weight = row_weight(table, row, side, function_variance);
        all_weight += weight;
        for (uint32_t run = 0; run < runs && weight > 0; run++)
            speeds[run] += weight * row->by_run[side][run] / row->mean[side];
    }
    for (uint32_t run = 0; run < runs; run++) {
        speeds[run] /= all_weight;
        fit->speed += square(speeds[run] - 1);
    }

    /* One erratic function must not widen the intervals of all. */
    const double most_squares = 1 + 4 * sqrt(2.0 / (runs - 1));
    for (uint32_t i = 0; i < table->count; i++) {
        const struct row *row = &table->rows[i];
        if (row->mean[side] == 0)
            continue;
        double squares = 0;
        for (uint32_t run = 0; run < runs; run++)
            squares += square(row->by_run[side][run] / row->mean[side] - speeds[run]);
        const double sampling = sampling_variance(table, row, side);
        const double expected = sampling + function_variance;
        const double leverage = row_weight(table, row, side, function_variance) / all_weight;
        const double freedom = (runs - 1) * (1 - leverage);
        fit->squares[i] += squares / expected;
        fit->freedom[i] += freedom;
        fit->excess += (fmin(squares, most_squares * freedom * expected) - freedom * sampling) /
                       square(expected);
        fit->information += freedom / square(expected);
    }
}

struct run_noise fit_run_noise(struct table *table)
{
    struct run_noise noise = {.function = LEAST_VARIANCE,
                              .freedom = table->runs[BEFORE] + table->runs[AFTER] - 2};
    for (int round = 0; round < FIT_ROUNDS && noise.freedom > 0; round++) {
        g_autofree double *squares = g_new0(double, table->count);
        g_autofree double *freedom = g_new0(double, table->count);
        struct fit fit = {.squares = squares, .freedom = freedom};
        fit_side(table, BEFORE, noise.function, &fit);
        fit_side(table, AFTER, noise.function, &fit);
        for (uint32_t i = 0; i < table->count; i++)
            table->rows[i].inflation =
                fmax(1, (PRIOR_FREEDOM + squares[i]) / (PRIOR_FREEDOM + freedom[i]));
        noise.speed = fit.speed / noise.freedom;
        noise.information = fit.information;
        if (fit.information > 0)
            noise.function = fmax(fit.excess / fit.information, LEAST_VARIANCE);
    }
    return noise;
}

double row_freedom(const struct table *table, const struct run_noise *noise, const struct row *row)
{
    if (noise->freedom == 0)
        return INFINITY;
    const enum side larger = row->mean[AFTER] > row->mean[BEFORE] ? AFTER : BEFORE;
    const double variance = sampling_variance(table, row, larger) + noise->function;
    /* Satterthwaite's rule, for a usual part that all rows estimate and an excess that one does. */
    const double pooled = PRIOR_FREEDOM + square(variance) * noise->information;
    const double own_part = 1 - 1 / row->inflation;
    return 1 / (square(1 - own_part) / pooled + square(own_part) / noise->freedom);
}

double critical_value(double alpha, double freedom)
{
    return freedom < 1000 ? gsl_cdf_tdist_Qinv(alpha / 2, freedom)
                          : gsl_cdf_ugaussian_Qinv(alpha / 2);
}

struct change ratio_change(double ratio, double sampling_variance, double run_variance,
                           const uint32_t runs[SIDES])
{
    const double freedom = runs[BEFORE] + runs[AFTER] - 2;
    /* Runs that agree by luck cannot make the noise less than that of sampling. */
    double half = critical_value(WHOLE_ALPHA, INFINITY) * sqrt(sampling_variance);
    if (freedom > 0)
        half =
            fmax(half, critical_value(WHOLE_ALPHA, freedom) * sqrt(run_variance * per_run(runs)));
    const double lo = ratio * exp(-half) - 1, hi = ratio * exp(half) - 1;
    return (struct change){ratio - 1, lo, hi, lo > 0 || hi < 0};
}

struct change compare_means(double *const by_run[SIDES], const uint32_t runs[SIDES],
                            double sampling_variance)
{
    double means[SIDES] = {}, squares = 0;
    for (enum side side = BEFORE; side < SIDES; side++) {
        for (uint32_t run = 0; run < runs[side]; run++)
            means[side] += by_run[side][run] / runs[side];
        for (uint32_t run = 0; run < runs[side] && means[side] > 0; run++)
            squares += square(by_run[side][run] / means[side] - 1);
    }
    const double run_variance = squares / fmax(runs[BEFORE] + runs[AFTER] - 2, 1);
    return ratio_change(means[AFTER] / means[BEFORE], sampling_variance, run_variance, runs);
}
