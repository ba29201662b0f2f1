/* Which callers a change came through. A slower memcpy is seldom memcpy's fault. */
#include "compare.h"

#include <math.h>

/* A caller is named if it accounts for this much of the change. */
#define MOST_OF_IT 0.75

/* A leaf's part in its row's change, followed up the tree. */
struct climber {
    const struct tree *tree;
    uint32_t node;
    double part;
};

static const struct tree_function *function_at(const struct climber *climber)
{
    return &climber->tree->functions.rows[climber->tree->nodes.rows[climber->node].function];
}

/* Moves to the nearest caller with another name. Returns it, or nullptr above the outermost. */
static const char *climb(struct climber *climber)
{
    const char *name = function_at(climber)->name;
    do
        climber->node = climber->tree->nodes.rows[climber->node].parent;
    while (climber->node != NO_ID && g_str_equal(function_at(climber)->name, name));
    if (climber->node == NO_ID || function_at(climber)->role != ROLE_FUNCTION)
        return nullptr;
    return function_at(climber)->name;
}

/* Returns the caller that most of the change came through, if any, and keeps only its climbers. */
static const char *main_caller(GArray *climbers)
{
    g_autoptr(GHashTable) parts = g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, g_free);
    g_autofree const char **names = g_new(const char *, climbers->len);
    struct climber *all = (struct climber *)climbers->data;
    for (uint32_t i = 0; i < climbers->len; i++) {
        names[i] = climb(&all[i]);
        if (!names[i])
            continue;
        if (!g_hash_table_contains(parts, names[i]))
            g_hash_table_insert(parts, (char *)names[i], g_new0(double, 1));
        *(double *)g_hash_table_lookup(parts, names[i]) += all[i].part;
    }

    const char *best = nullptr;
    double most = MOST_OF_IT;
    for (uint32_t i = 0; i < climbers->len; i++) {
        const double *part = names[i] ? g_hash_table_lookup(parts, names[i]) : nullptr;
        if (part && *part > most) {
            most = *part;
            best = names[i];
        }
    }
    uint32_t kept = 0;
    for (uint32_t i = 0; best && i < climbers->len; i++)
        if (g_strcmp0(names[i], best) == 0)
            all[kept++] = all[i];
    g_array_set_size(climbers, kept);
    return best;
}

static void start_climbers(const struct table *table, enum side side, double after_scale,
                           GArray **climbers)
{
    const struct tree *tree = table->trees[side];
    for (uint32_t id = 0; id < tree->nodes.count; id++) {
        const struct tree_node *node = &tree->nodes.rows[id];
        const uint32_t row = table->row_of_node[side][id];
        if (node->self.weight == 0 || !climbers[row])
            continue;
        const double *mean = table->rows[row].mean;
        const double amount = table_amount(table, side, &node->self);
        struct climber climber = {tree, id, side == AFTER ? amount * after_scale : -amount};
        climber.part /= mean[AFTER] * after_scale - mean[BEFORE];
        if (function_at(&climber)->role == ROLE_STATE && node->parent != NO_ID)
            climber.node = node->parent; /* the row's name has both */
        g_array_append_val(climbers[row], climber);
    }
}

void find_callers(const struct table *table, double after_scale, struct function_change *changes)
{
    g_autofree GArray **climbers = g_new0(GArray *, table->count);
    for (uint32_t row = 0; row < table->count; row++)
        if (changes[row].change.significant)
            climbers[row] = g_array_new(false, false, sizeof(struct climber));
    start_climbers(table, BEFORE, after_scale, climbers);
    start_climbers(table, AFTER, after_scale, climbers);
    for (uint32_t row = 0; row < table->count; row++) {
        g_autoptr(GArray) of_row = climbers[row];
        for (int depth = 0; of_row && depth < DIFF_MAX_CALLERS; depth++)
            changes[row].callers[depth] = main_caller(of_row);
    }
}
