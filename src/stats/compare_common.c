/* The factor by which everything changed at once. Any factor fits the data if enough functions are
 * said to have changed on their own, so this takes the one that needs the fewest. */
#include "compare.h"

#include <math.h>

/* How far a machine's speed is taken to drift, as a relative standard deviation: between two
 * single runs, and between two sides beyond what their runs show. */
#define SINGLE_RUN_DRIFT 0.05
#define REPEATED_DRIFT 0.02
/* A change in the machine's speed is as unlikely as a change in this many functions. */
#define SPEED_CHANGE_COST 1.5
/* Totals this close may come from recordings of a fixed length, and then only shares are known. */
#define SAME_TOTAL 0.05
#define MOST_FACTORS_TRIED 400

struct search {
    const struct table *table;
    const struct run_noise *noise;
    double limit;          /* the squared deviation beyond which a row has changed */
    double drift_variance; /* relative */
};

/* The row as an anchor, were `factor` right and the row unchanged. */
static struct anchor row_anchor(const struct search *search, const struct row *row, double factor)
{
    const double before = row->mean[BEFORE], after = row->mean[AFTER] / factor;
    const double grain = row->grain[BEFORE] + row->grain[AFTER] / factor;
    const double after_part = grain > 0 ? row->grain[BEFORE] / grain : 0.5;
    const double mean = before + (after - before) * after_part;
    if (mean == 0)
        return (struct anchor){};
    const double information =
        1 /
        (row->inflation * (grain / mean + search->noise->function * per_run(search->table->runs)));
    return (struct anchor){{before / mean * information, row->mean[AFTER] / mean * information},
                           information};
}

static struct anchor steady_machine(const struct search *search)
{
    /* Two single runs that do not tell their periods also differ by two uniform draws. */
    const bool untold = search->table->in_samples && search->noise->freedom == 0;
    const double information =
        1 / (search->drift_variance + (untold ? 2 * square(PERIOD_SPREAD) / 3 : 0));
    return (struct anchor){{information, information}, information};
}

/* Squared, in standard errors. */
static double deviation(const struct anchor *anchor, double factor)
{
    if (anchor->information == 0)
        return 0;
    return square(anchor->weighted[AFTER] / factor - anchor->weighted[BEFORE]) /
           anchor->information;
}

static double drift_deviation(const struct search *search, double factor)
{
    return square(log(factor)) / search->drift_variance;
}

static double cost_of(const struct search *search, double factor)
{
    const struct table *table = search->table;
    const double drift = drift_deviation(search, factor);
    const double total_ratio = table->whole.mean[AFTER] / table->whole.mean[BEFORE];
    const bool far = drift > search->limit && fabs(total_ratio - 1) > SAME_TOTAL;
    /* The last term settles a tie for the factor nearer to 1. */
    double cost = fmin(drift, SPEED_CHANGE_COST * search->limit) + fabs(log(factor));
    for (const struct row *row = table->rows; row < table->rows + table->count; row++) {
        const struct anchor anchor = row_anchor(search, row, factor);
        const double off = deviation(&anchor, factor);
        cost += fmin(off, search->limit);
        /* One change can move a whole subsystem. That the rest then changed by just enough to keep
         * its time would be a coincidence, the more so the larger it is. */
        if (far && off > search->limit &&
            drift_deviation(search, row->mean[AFTER] / row->mean[BEFORE]) < 4)
            cost += 2 * search->limit *
                    (1 + table->count * row->mean[BEFORE] / table->whole.mean[BEFORE]);
    }
    return cost;
}

static double cheapest_factor(const struct search *search)
{
    const struct table *table = search->table;
    double best = 1, least_cost = cost_of(search, 1);
    for (uint32_t i = 0; i < table->count; i += 1 + table->count / MOST_FACTORS_TRIED) {
        const double *mean = table->rows[i].mean;
        if (mean[BEFORE] == 0 || mean[AFTER] == 0)
            continue;
        const double cost = cost_of(search, mean[AFTER] / mean[BEFORE]);
        if (cost < least_cost) {
            least_cost = cost;
            best = mean[AFTER] / mean[BEFORE];
        }
    }
    return best;
}

void find_anchors(const struct table *table, const struct run_noise *noise, struct anchor *anchors)
{
    const struct search search = {
        .table = table,
        .noise = noise,
        .limit = square(critical_value(FUNCTIONS_ALPHA / table->count, INFINITY)),
        .drift_variance = noise->freedom > 0
                              ? square(REPEATED_DRIFT) + noise->speed * per_run(table->runs)
                              : square(SINGLE_RUN_DRIFT),
    };
    const double factor = cheapest_factor(&search);
    for (uint32_t i = 0; i < table->count; i++) {
        anchors[i] = row_anchor(&search, &table->rows[i], factor);
        if (deviation(&anchors[i], factor) > search.limit)
            anchors[i] = (struct anchor){};
    }
    anchors[table->count] = drift_deviation(&search, factor) > search.limit
                                ? (struct anchor){}
                                : steady_machine(&search);
}
