#include "top_table.h"

static struct table_level *last_level(const struct live_table *table)
{
    return &g_array_index(table->levels, struct table_level, table->levels->len - 1);
}

const struct table_level *live_table_level(const struct live_table *table)
{
    return last_level(table);
}

static void clear_level(void *element)
{
    struct table_level *level = element;
    g_free(level->subject.name);
    g_free(level->selected.name);
}

void live_table_init(struct live_table *table)
{
    *table = (struct live_table){.levels = g_array_new(false, true, sizeof(struct table_level)),
                                 .rows = g_array_new(false, true, sizeof(struct table_row))};
    g_array_set_clear_func(table->levels, clear_level);
    g_array_set_size(table->levels, 1);
}

void live_table_deinit(struct live_table *table)
{
    live_table_show(table, nullptr);
    g_array_unref(table->levels);
    g_array_unref(table->rows);
}

static struct function_key key_of(const struct tree_function *function)
{
    return (struct function_key){g_strdup(function->name), function->role, function->kind};
}

static bool has_key(const struct tree_function *function, const struct function_key *key)
{
    return key->name && function->role == key->role && function->kind == key->kind &&
           g_str_equal(function->name, key->name);
}

/* The other function, if the call that leads to this node is one of the subject's; or NO_ID. */
static uint32_t relative_at(const struct live_table *table, uint32_t id)
{
    const struct tree_node *nodes = table->tree->nodes.rows;
    if (nodes[id].parent == NO_ID)
        return NO_ID;
    const uint32_t caller = nodes[nodes[id].parent].function, callee = nodes[id].function;
    const bool upward = last_level(table)->relation == RELATION_CALLERS;
    if (&table->tree->functions.rows[upward ? callee : caller] != table->subject)
        return NO_ID;
    return upward ? caller : callee;
}

/* Depth first, so that a call that recursion repeats on one stack counts its samples once. */
static void tally_relatives(const struct live_table *table, struct table_row *rows)
{
    const struct tree_node *nodes = table->tree->nodes.rows;
    g_autofree uint32_t *open_calls = g_new0(uint32_t, table->tree->functions.count);
    bool entering = true;
    for (uint32_t id = table->tree->first_root; id != NO_ID;) {
        const uint32_t relative = relative_at(table, id);
        if (relative != NO_ID && entering) {
            tally_add(&rows[relative].self, &nodes[id].self);
            if (!open_calls[relative]++)
                tally_add(&rows[relative].total, &nodes[id].cumulative);
        }
        if (entering && nodes[id].first_child != NO_ID) {
            id = nodes[id].first_child;
            continue;
        }
        if (relative != NO_ID)
            open_calls[relative]--;
        entering = nodes[id].next_sibling != NO_ID;
        id = entering ? nodes[id].next_sibling : nodes[id].parent;
    }
}

static void gather_rows(struct live_table *table)
{
    const struct table_level *level = last_level(table);
    const uint32_t count = table->tree ? table->tree->functions.count : 0;
    g_autofree struct table_row *rows = g_new0(struct table_row, count);
    table->subject = nullptr;
    for (uint32_t i = 0; i < count; i++) {
        const struct tree_function *function = rows[i].function = &table->tree->functions.rows[i];
        if (level->relation == RELATION_ALL)
            rows[i] = (struct table_row){function, function->self, function->cumulative};
        else if (has_key(function, &level->subject))
            table->subject = function;
    }
    if (table->subject)
        tally_relatives(table, rows);
    g_array_set_size(table->rows, 0);
    for (uint32_t i = 0; i < count; i++)
        if (rows[i].total.weight)
            g_array_append_val(table->rows, rows[i]);
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct table_row *a = left, *b = right;
    const enum table_order order = *(const enum table_order *)context;
    return (order == ORDER_SELF ? COMPARE(b->self.weight, a->self.weight) : 0)
               ?: (order != ORDER_NAME ? COMPARE(b->total.weight, a->total.weight) : 0)
                  ?: strcmp(a->function->name, b->function->name);
}

static const struct tree_function *function_at(const struct live_table *table, guint row)
{
    return g_array_index(table->rows, struct table_row, row).function;
}

void live_table_sort(struct live_table *table, enum table_order order)
{
    table->order = order;
    /* Most callees have no self time, and it is their totals that lead to the hot code. */
    if (order == ORDER_SELF && last_level(table)->relation != RELATION_ALL)
        order = ORDER_TOTAL;
    g_array_sort_with_data(table->rows, compare_rows, &order);
    table->cursor = 0;
    for (guint i = 0; i < table->rows->len; i++)
        if (has_key(function_at(table, i), &last_level(table)->selected))
            table->cursor = i;
}

static void list(struct live_table *table)
{
    gather_rows(table);
    live_table_sort(table, table->order);
}

void live_table_show(struct live_table *table, struct tree *tree)
{
    tree_destroy(table->tree);
    g_clear_pointer(&table->remarks, g_array_unref);
    table->tree = tree;
    if (tree)
        table->remarks = describe_tree(tree);
    list(table);
}

static void select_cursor(struct live_table *table)
{
    struct function_key *selected = &last_level(table)->selected;
    g_free(selected->name);
    *selected = key_of(function_at(table, table->cursor));
}

void live_table_move(struct live_table *table, int rows)
{
    if (!table->rows->len)
        return;
    table->cursor = (guint)CLAMP((int64_t)table->cursor + rows, 0, table->rows->len - 1);
    select_cursor(table);
    if (!table->cursor)
        g_clear_pointer(&last_level(table)->selected.name, g_free);
}

void live_table_open(struct live_table *table, enum table_relation relation)
{
    if (!table->rows->len)
        return;
    select_cursor(table);
    const struct table_level level = {relation,
                                      .subject = key_of(function_at(table, table->cursor))};
    g_array_append_val(table->levels, level);
    list(table);
}

void live_table_back(struct live_table *table)
{
    g_array_set_size(table->levels, MAX(table->levels->len - 1, 1));
    list(table);
}
