/* The steps of a diff, which share one table: a row for each function and a column for each run. */
#pragma once

#include <errbar/diff.h>

/* How the 5% chance of a false alarm is spent. The few figures for the whole program move
 * together, so they share one part. */
#define FUNCTIONS_ALPHA 0.04
#define WHOLE_ALPHA 0.01

struct row {
    const char *name;
    double *by_run[SIDES];
    double mean[SIDES];
    double grain[SIDES]; /* the sampling variance of the mean is mean * grain */
    double inflation; /* how much more variance than the other rows this one showed; at least 1 */
};

/* Weights after are scaled to the operations before. Row 0 is all the small functions. */
struct table {
    const struct tree *trees[SIDES];
    uint32_t runs[SIDES];
    struct row *rows, whole;
    uint32_t count, small_count;
    uint32_t *row_of_node[SIDES]; /* for nodes with self samples */
    double ops_scale;
    double unseen[SIDES]; /* unsampled weight that could belong to any row */
    bool in_samples;
    bool by_hits; /* the inputs' weights are in different units, so each sample counts 1 */
};

void table_init(struct table *table, const struct diff *diff);
void table_deinit(struct table *table);
/* The weight of a tally in a mean run of its side. */
double table_amount(const struct table *table, enum side side, const struct tally *tally);
/* Fills `callers` for the rows whose change is significant. `changes` is indexed by row. */
void find_callers(const struct table *table, double after_scale, struct function_change *changes);

/* What varies between runs of one program, beyond sampling. Variances are relative. */
struct run_noise {
    double speed;       /* of everything at once */
    double function;    /* of each function apart from that */
    double information; /* how well `function` is known: 2 / its variance */
    double freedom;     /* runs, less one for each side; 0 if the rest is unknown */
};

/* Also sets each row's inflation. */
struct run_noise fit_run_noise(struct table *table);
/* The degrees of freedom behind a row's variance; infinite if it is sampling noise alone. */
double row_freedom(const struct table *table, const struct run_noise *noise, const struct row *row);
/* The half-width, in standard errors, of an interval that is missed with chance `alpha`. */
double critical_value(double alpha, double freedom);
/* The ratio of two sides' means, less 1, given the relative variance that sampling explains. */
struct change compare_means(double *const by_run[SIDES], const uint32_t runs[SIDES],
                            double sampling_variance);
/* The same, from a ratio and the relative variances of sampling and between runs. */
struct change ratio_change(double ratio, double sampling_variance, double run_variance,
                           const uint32_t runs[SIDES]);

/* A weighted sum over the rows that did not change on their own. Sums add field by field. */
struct anchor {
    double weighted[SIDES]; /* their ratio is the common factor */
    double information;     /* 1 / the factor's relative variance */
};

/* Fills one anchor for each row, zero where the row changed, and a last one for the belief that
 * the machine kept its speed. */
void find_anchors(const struct table *table, const struct run_noise *noise, struct anchor *anchors);

struct clocks_change compare_clocks(const struct table *table);

static inline double square(double x)
{
    return x * x;
}

/* A variance between runs, times this, is that of the difference of two sides' means. */
static inline double per_run(const uint32_t runs[SIDES])
{
    return 1.0 / runs[BEFORE] + 1.0 / runs[AFTER];
}
