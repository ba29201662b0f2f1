/* Lines up two trees' self weights by name and by run. */
#include "compare.h"

#include <math.h>

/* Below this share, unsampled time is left out of the intervals. */
#define MUCH_UNSAMPLED 0.05

struct candidate {
    const char *name;
    struct tally sum[SIDES];
    uint32_t row;
};

static struct tally counted(const struct table *table, const struct tally *tally)
{
    struct tally result = table->by_hits ? tally_at_period(tally->hits, 1) : *tally;
    result.excess = tally->excess;
    return result;
}

static double side_scale(const struct table *table, enum side side)
{
    return (side == AFTER ? table->ops_scale : 1) / table->runs[side];
}

double table_amount(const struct table *table, enum side side, const struct tally *tally)
{
    return (double)counted(table, tally).weight * side_scale(table, side);
}

static void choose_units(struct table *table)
{
    bool timed = false;
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct profile *profile = table->trees[side]->profile;
        for (uint32_t run = 0; run < profile->runs.count; run++)
            *(profile->runs.rows[run].period == UNKNOWN ? &table->in_samples : &timed) = true;
    }
    const struct tally *old = &table->trees[BEFORE]->total, *new = &table->trees[AFTER]->total;
    const bool one_is_weighted =
        new->weight && (old->weight == old->hits) != (new->weight == new->hits);
    table->by_hits = table->in_samples && (timed || one_is_weighted);
}

/* Builds of one program differ in their modules' names, so the name alone identifies a function. */
static const char *name_of_leaf(const struct tree *tree, const struct tree_node *node,
                                GString *text)
{
    const struct tree_function *function = &tree->functions.rows[node->function];
    if (function->role != ROLE_STATE || node->parent == NO_ID)
        return function->name;
    const uint32_t waiter = tree->nodes.rows[node->parent].function;
    g_string_printf(text, "%s %s", tree->functions.rows[waiter].name, function->name);
    return text->str;
}

/* Leaves each leaf's candidate in row_of_node. */
static GArray *list_candidates(struct table *table, GStringChunk *names)
{
    GArray *candidates = g_array_new(false, false, sizeof(struct candidate));
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) text = g_string_new(nullptr);
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct tree *tree = table->trees[side];
        table->row_of_node[side] = g_new0(uint32_t, tree->nodes.count);
        for (uint32_t id = 0; id < tree->nodes.count; id++) {
            const struct tree_node *node = &tree->nodes.rows[id];
            if (node->self.weight == 0)
                continue;
            const char *name = name_of_leaf(tree, node, text);
            gpointer index = nullptr;
            if (!g_hash_table_lookup_extended(by_name, name, nullptr, &index)) {
                char *kept = g_string_chunk_insert(names, name);
                index = GUINT_TO_POINTER(candidates->len);
                g_hash_table_insert(by_name, kept, index);
                g_array_append_vals(candidates, &(struct candidate){.name = kept}, 1);
            }
            table->row_of_node[side][id] = GPOINTER_TO_UINT(index);
            tally_add(
                &g_array_index(candidates, struct candidate, GPOINTER_TO_UINT(index)).sum[side],
                &node->self);
        }
    }
    return candidates;
}

static bool is_large(const struct table *table, const struct candidate *candidate, double min_share)
{
    double hits = 0; /* effective: one large allocation is certain, and worth many */
    bool matters = false;
    for (enum side side = BEFORE; side < SIDES; side++) {
        const double weight = (double)candidate->sum[side].weight;
        if (weight == 0)
            continue;
        hits += square(weight) / candidate->sum[side].variance;
        matters |= weight >= min_share * (double)table->trees[side]->total.weight;
    }
    return matters && round(hits) >= NOISE_HITS;
}

/* The weight of a side's usual sample. An empty side borrows the other's. */
static double usual_weight(const struct table *table, enum side side)
{
    const struct tree *tree = table->trees[table->trees[side]->total.weight ? side : BEFORE];
    const struct tally total = counted(table, &tree->total);
    return total.variance / (double)total.weight;
}

static struct row make_row(const struct table *table, const struct candidate *candidate)
{
    struct row row = {.name = candidate->name, .inflation = 1};
    for (enum side side = BEFORE; side < SIDES; side++) {
        const struct tally sum = counted(table, &candidate->sum[side]);
        /* One usual sample is added, so that a row with none has a grain too. */
        const double usual = usual_weight(table, side);
        const double variance = sum.variance + excess_variance(&sum, &table->trees[side]->total);
        const double grain = (variance + square(usual)) / fmax((double)sum.weight + usual, 1);
        row.mean[side] = table_amount(table, side, &sum);
        row.grain[side] = grain * side_scale(table, side);
        row.by_run[side] = g_new0(double, table->runs[side]);
    }
    return row;
}

static void choose_rows(struct table *table, GArray *candidates, double min_share)
{
    struct candidate small = {.name = "[smaller functions]"};
    table->rows = g_new(struct row, candidates->len + 1);
    table->count = 1;
    for (uint32_t i = 0; i < candidates->len; i++) {
        struct candidate *candidate = &g_array_index(candidates, struct candidate, i);
        if (is_large(table, candidate, min_share)) {
            candidate->row = table->count++;
            table->rows[candidate->row] = make_row(table, candidate);
            continue;
        }
        table->small_count++;
        tally_add(&small.sum[BEFORE], &candidate->sum[BEFORE]);
        tally_add(&small.sum[AFTER], &candidate->sum[AFTER]);
    }
    table->rows[0] = make_row(table, &small);
    const struct candidate whole = {
        .sum = {table->trees[BEFORE]->total, table->trees[AFTER]->total}};
    table->whole = make_row(table, &whole);
}

static void fill_runs(struct table *table, enum side side, const GArray *candidates)
{
    const struct tree *tree = table->trees[side];
    uint32_t *row_of_node = table->row_of_node[side];
    for (uint32_t id = 0; id < tree->nodes.count; id++)
        if (tree->nodes.rows[id].self.weight)
            row_of_node[id] = g_array_index(candidates, struct candidate, row_of_node[id]).row;
    for (uint32_t id = 0; id < tree->profile->samples.count; id++) {
        const struct profile_sample *sample = &tree->profile->samples.rows[id];
        if (tree->leaf_of_sample[id] == NO_ID)
            continue;
        const double weight = table_amount(table, side, &sample->tally) * table->runs[side];
        table->rows[row_of_node[tree->leaf_of_sample[id]]].by_run[side][sample->key.run] += weight;
        table->whole.by_run[side][sample->key.run] += weight;
    }
}

/* Ticks dropped in the kernel are no user function's self time, so they hide in no row. */
static double unseen_amount(const struct table *table, enum side side)
{
    const struct tree *tree = table->trees[side];
    const struct profile *profile = tree->profile;
    double unseen = (double)tree->unsampled.weight;
    for (uint32_t id = 0; id < profile->runs.count; id++) {
        const struct profile_run *run = &profile->runs.rows[id];
        if (profile->mode == MODE_CPU && !*profile->event && run->kernel_sampled == 0 &&
            run->system_ns != UNKNOWN)
            unseen -= (double)run->system_ns;
    }
    if (unseen <= MUCH_UNSAMPLED * (double)tree->total.weight)
        return 0;
    return table->whole.mean[side] * unseen / (double)tree->total.weight;
}

void table_init(struct table *table, const struct diff *diff)
{
    const double *ops = diff->options.ops;
    *table = (struct table){
        .trees = {diff->trees[BEFORE], diff->trees[AFTER]},
        .runs = {diff->runs[BEFORE], diff->runs[AFTER]},
        .ops_scale = ops[AFTER] > 0 ? ops[BEFORE] / ops[AFTER] : 1,
    };
    choose_units(table);
    g_autoptr(GArray) candidates = list_candidates(table, diff->names);
    choose_rows(table, candidates, diff->options.min_share);
    for (enum side side = BEFORE; side < SIDES; side++) {
        fill_runs(table, side, candidates);
        table->unseen[side] = unseen_amount(table, side);
    }
}

void table_deinit(struct table *table)
{
    for (enum side side = BEFORE; side < SIDES; side++) {
        for (uint32_t row = 0; row < table->count; row++)
            g_free(table->rows[row].by_run[side]);
        g_free(table->whole.by_run[side]);
        g_free(table->row_of_node[side]);
    }
    g_free(table->rows);
}
