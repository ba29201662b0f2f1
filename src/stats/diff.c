/* Judges each function against the others, and the whole against the clock. */
#include "compare.h"

#include <math.h>
#include <stdlib.h>

static void anchor_add(struct anchor *sum, const struct anchor *more, double sign)
{
    sum->weighted[BEFORE] += sign * more->weighted[BEFORE];
    sum->weighted[AFTER] += sign * more->weighted[AFTER];
    sum->information += sign * more->information;
}

/* Less than this is what rounding leaves when the only anchor is taken from the sum. */
static bool anchor_holds(const struct anchor *anchor)
{
    return anchor->weighted[BEFORE] > 1e-3 && anchor->weighted[AFTER] > 1e-3;
}

static double anchor_factor(const struct anchor *anchor)
{
    return anchor_holds(anchor) ? anchor->weighted[AFTER] / anchor->weighted[BEFORE] : 1;
}

/* How far below and above its mean a side's true amount may lie, squared. The sampling part is a
 * Poisson score interval, which stays sound when one side has no samples. */
static struct interval squared_reach(const struct row *row, enum side side, double z,
                                     double relative_variance)
{
    const double shift = row->grain[side] * z * z / 2;
    const double half = sqrt(2 * shift * row->mean[side] + square(shift));
    const double between = square(z * row->mean[side]) * relative_variance;
    return (struct interval){row->inflation * (square(half - shift) + between),
                             row->inflation * (square(half + shift) + between)};
}

/* `others` leaves the row out, so that a large function cannot hide its change in the factor. */
static struct function_change judge_row(const struct table *table, const struct run_noise *noise,
                                        const struct row *row, const struct anchor *others)
{
    struct function_change result = {
        .name = row->name, .amount = {row->mean[BEFORE], row->mean[AFTER] / table->ops_scale}};
    if (row->mean[BEFORE] + row->mean[AFTER] == 0)
        return result;

    const double alpha = FUNCTIONS_ALPHA / table->count, z = critical_value(alpha, INFINITY);
    const double stretch = critical_value(alpha, row_freedom(table, noise, row)) / z;
    const double factor = anchor_factor(others), after = row->mean[AFTER] / factor;
    const struct interval old =
        squared_reach(row, BEFORE, z, noise->function / table->runs[BEFORE]);
    const struct interval new = squared_reach(row, AFTER, z, noise->function / table->runs[AFTER]);
    const double doubt = anchor_holds(others) ? z / sqrt(others->information) : 0;
    const double down = sqrt(new.lo / square(factor) + old.hi + square(after * expm1(-doubt)));
    const double up = sqrt(new.hi / square(factor) + old.lo + square(after * expm1(doubt)));

    const double total = table->whole.mean[BEFORE], delta = after - row->mean[BEFORE];
    double lo = delta - stretch * down, hi = delta + stretch * up;
    const bool seen_to_change = lo > 0 || hi < 0;
    if (!g_str_has_prefix(row->name, "[unsampled]")) {
        lo -= table->unseen[BEFORE];
        hi += table->unseen[AFTER] / factor;
    }
    lo = fmax(lo, -total); /* no more than everything can be saved */
    result.change = (struct change){delta / total, lo / total, hi / total, lo > 0 || hi < 0};
    result.doubtful = seen_to_change && !result.change.significant;
    return result;
}

static int by_importance(const void *left, const void *right)
{
    const struct function_change *a = left, *b = right;
    return COMPARE(b->change.significant, a->change.significant) ?: COMPARE(fabs(b->change.delta), fabs(a->change.delta)) ?: strcmp(a->name, b->name);
}

static void judge_functions(struct diff *diff, struct table *table)
{
    const struct run_noise noise = fit_run_noise(table);
    g_autofree struct anchor *anchors = g_new(struct anchor, table->count + 1);
    find_anchors(table, &noise, anchors);
    struct anchor all = {};
    for (uint32_t row = 0; row < table->count; row++)
        anchor_add(&all, &anchors[row], 1);
    if (anchor_holds(&all))
        diff->common =
            ratio_change(anchor_factor(&all), 1 / all.information, noise.speed, table->runs);
    anchor_add(&all, &anchors[table->count], 1);
    diff->after_scale = table->ops_scale / anchor_factor(&all);
    diff->run_noise = sqrt(noise.function);

    g_autofree struct function_change *changes = g_new(struct function_change, table->count);
    for (uint32_t row = 0; row < table->count; row++) {
        struct anchor others = all;
        anchor_add(&others, &anchors[row], -1);
        changes[row] =
            judge_row(table, &noise, &table->rows[row], anchor_holds(&others) ? &others : &all);
    }
    find_callers(table, 1 / anchor_factor(&all), changes);
    qsort(changes + 1, table->count - 1, sizeof *changes, by_importance);
    diff->small = changes[0];
    diff->small_count = table->small_count;
    diff->function_count = table->count - 1;
    diff->functions = g_memdup2(changes + 1, diff->function_count * sizeof *changes);
    diff->unseen[BEFORE] = table->unseen[BEFORE] / table->whole.mean[BEFORE];
    diff->unseen[AFTER] = table->unseen[AFTER] / anchor_factor(&all) / table->whole.mean[BEFORE];
}

static struct change judge_total(const struct diff *diff, const struct table *table)
{
    const struct row *whole = &table->whole;
    double sampling = whole->grain[BEFORE] / whole->mean[BEFORE];
    if (whole->mean[AFTER] > 0)
        sampling += whole->grain[AFTER] / whole->mean[AFTER];
    struct change total = compare_means(whole->by_run, table->runs, sampling);
    if (whole->mean[AFTER] == 0)
        total.hi += -log(WHOLE_ALPHA / 2) * whole->grain[AFTER] / whole->mean[BEFORE];
    /* Two runs drew two periods, and neither the files nor further runs tell how they differed. */
    if (diff->in_samples && !diff->between_runs) {
        total.lo = (1 + total.lo) * exp(-2 * PERIOD_SPREAD) - 1;
        total.hi = (1 + total.hi) * exp(2 * PERIOD_SPREAD) - 1;
    }
    total.significant = total.lo > 0 || total.hi < 0;
    return total;
}

static bool check_comparable(const struct tree *before, const struct tree *after, GError **error)
{
    const struct profile *old = before->profile, *new = after->profile;
    if (old->mode != new->mode)
        return fail(error, "cannot compare a profile in %s mode with one in %s mode",
                    profile_mode_names[old->mode], profile_mode_names[new->mode]);
    if (!g_str_equal(old->event, new->event))
        return fail(error, "cannot compare a profile of %s with one of %s",
                    *old->event ? old->event : "time", *new->event ? new->event : "time");
    if (before->total.weight == 0)
        return fail(error, "the profile before has no samples, so there is no baseline");
    if (new->runs.count == 0)
        return fail(error, "the profile after holds no run");
    return true;
}

struct diff *diff_create(const struct tree *before, const struct tree *after,
                         const struct diff_options *options, GError **error)
{
    if (!check_comparable(before, after, error))
        return nullptr;
    struct diff *diff = g_new(struct diff, 1);
    *diff = (struct diff){
        .trees = {before, after},
        .options = *options,
        .runs = {before->profile->runs.count, after->profile->runs.count},
        .between_runs = before->profile->runs.count + after->profile->runs.count > 2,
        .names = g_string_chunk_new(4096),
    };
    struct table table;
    table_init(&table, diff);
    diff->in_samples = table.in_samples;
    diff->amount[BEFORE] = table.whole.mean[BEFORE];
    diff->amount[AFTER] = table.whole.mean[AFTER] / table.ops_scale;
    diff->total = judge_total(diff, &table);
    judge_functions(diff, &table);
    diff->clocks = compare_clocks(&table);
    table_deinit(&table);
    return diff;
}

void diff_destroy(struct diff *diff)
{
    g_string_chunk_free(diff->names);
    g_free(diff->functions);
    g_free(diff);
}

bool diff_found_change(const struct diff *diff)
{
    const struct clocks_change *clocks = &diff->clocks;
    return (diff->function_count && diff->functions[0].change.significant) ||
           diff->small.change.significant || diff->total.significant || diff->common.significant ||
           clocks->elapsed.change.significant || clocks->work || clocks->waiting ||
           clocks->parallelism;
}

double diff_added_at_least(const struct diff *diff)
{
    double grown = 0, saved = 0, movable = 0, squared_doubt = 0;
    for (uint32_t i = 0; i <= diff->function_count; i++) {
        const struct function_change *function =
            i < diff->function_count ? &diff->functions[i] : &diff->small;
        const struct change *change = &function->change;
        if (!change->significant)
            continue;
        const bool grew = change->delta > 0;
        *(grew ? &grown : &saved) += fabs(change->delta);
        if (function->amount[grew ? BEFORE : AFTER] == 0)
            movable += fabs(change->delta);
        if (grew)
            squared_doubt += square(change->delta - change->lo);
    }
    const bool paid_for = diff->total.hi < 0 && saved > grown;
    if (grown == 0 || paid_for)
        return diff->total.lo;
    return fmax(diff->total.lo, grown - fmin(movable, saved) - sqrt(squared_doubt));
}
