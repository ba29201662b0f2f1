/* What only allocation profiles show: bounds on bytes, and whole stacks, since the leaf alone says
 * nothing. */
#include "private.h"

#include <errbar/columns.h>

enum { MOST_CALLERS = 6 };

struct byte_range estimate_bytes(const struct profile *profile, const struct tally *tally)
{
    int64_t period = 1;
    for (uint32_t run = 0; run < profile->runs.count; run++)
        period = MAX(period, profile->runs.rows[run].period);
    const struct interval bytes = estimate_weight(tally, (uint64_t)period);
    return (struct byte_range){(uint64_t)MIN(bytes.lo, 0x1p63), (uint64_t)MIN(bytes.hi, 0x1p63)};
}

static int compare_leaves(const void *left, const void *right, void *context)
{
    const struct tree_node *nodes = context;
    const uint64_t a = nodes[*(const uint32_t *)left].self.weight;
    const uint64_t b = nodes[*(const uint32_t *)right].self.weight;
    return COMPARE(b, a);
}

static uint64_t own_calls(const struct tree *tree, uint32_t node)
{
    uint64_t calls = tree->calls_of_node[node];
    for (uint32_t child = tree->nodes.rows[node].first_child; child != NO_ID;
         child = tree->nodes.rows[child].next_sibling)
        calls -= tree->calls_of_node[child];
    return calls;
}

static void add_stack(const struct tree *tree, uint32_t leaf, GArray *rows)
{
    const struct tree_node *nodes = tree->nodes.rows;
    const struct text_row first = {&nodes[leaf].self, &nodes[leaf].self, own_calls(tree, leaf),
                                   .name = tree->functions.rows[nodes[leaf].function].name};
    g_array_append_val(rows, first);
    const guint end = rows->len + MOST_CALLERS;
    for (uint32_t id = nodes[leaf].parent; id != NO_ID && rows->len < end; id = nodes[id].parent) {
        const struct tree_function *caller = &tree->functions.rows[nodes[id].function];
        const struct text_row row = {.depth = 1,
                                     .name = caller->name,
                                     .suffix = frame_suffix(caller->kind, nodes[id].inlined)};
        if (!is_library_layer(nodes[id].inlined, caller->name))
            g_array_append_val(rows, row);
    }
}

bool write_heaviest_stacks(const struct tree *tree, const struct format_options *options,
                           unsigned count, FILE *file)
{
    g_autoptr(GArray) leaves = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t id = 0; id < tree->nodes.count; id++)
        if (tree->nodes.rows[id].self.weight)
            g_array_append_val(leaves, id);
    g_array_sort_with_data(leaves, compare_leaves, tree->nodes.rows);
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct text_row));
    for (guint i = 0; i < MIN(leaves->len, count); i++)
        add_stack(tree, g_array_index(leaves, uint32_t, i), rows);
    const struct layout layout = {"heaviest stacks, from the leaf", .flat = true};
    return write_rows(tree, options, &layout, rows, file);
}
