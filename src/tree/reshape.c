/* Views that make one tree from another. Each says which new node stands for each old one. */
#include "private.h"

struct reshaping {
    struct tree *tree;
    struct tree_node *old;
    uint32_t old_count;
    uint32_t *moved; /* by old node: where its samples go, or NO_ID to drop them */
    struct row_index index;
};

static struct reshaping begin(struct tree *tree)
{
    const struct reshaping reshaping = {.tree = tree,
                                        .old = g_steal_pointer(&tree->nodes.rows),
                                        .old_count = tree->nodes.count,
                                        .moved = g_new(uint32_t, tree->nodes.count)};
    tree->nodes.count = tree->nodes.capacity = 0;
    tree->first_root = NO_ID;
    return reshaping;
}

/* A root has no frame above it to be inlined in, so a function is one root however it was called.
 */
static uint32_t copy_under(struct reshaping *reshaping, uint32_t parent, uint32_t old)
{
    const struct tree_node *node = &reshaping->old[old];
    return node_child(reshaping->tree, &reshaping->index, parent, node->function,
                      node->inlined && parent != NO_ID);
}

static uint32_t moved_parent(const struct reshaping *reshaping, uint32_t old)
{
    const uint32_t parent = reshaping->old[old].parent;
    return parent == NO_ID ? NO_ID : reshaping->moved[parent];
}

static void finish(struct reshaping *reshaping)
{
    struct tree *tree = reshaping->tree;
    for (uint32_t i = 0; i < tree->profile->samples.count; i++)
        if (tree->leaf_of_sample[i] != NO_ID)
            tree->leaf_of_sample[i] = reshaping->moved[tree->leaf_of_sample[i]];
    row_index_deinit(&reshaping->index);
    g_free(reshaping->old);
    g_free(reshaping->moved);
}

enum { IN_FOCUS = 1, IGNORED = 2, IN_PIVOT = 4, NEEDED = 8 };

static bool row_matches_regex(const struct tree_function *row, const GRegex *regex)
{
    return g_regex_match(regex, row->bare_name, 0, nullptr) ||
           (row->line && g_regex_match(regex, row->name, 0, nullptr));
}

/* For each node, what the frames from the root down to it match. */
static uint8_t *match_paths(const struct tree *tree)
{
    const struct view *view = &tree->view;
    const char *pivot = view->callers_of ?: view->callees_of;
    g_autofree uint8_t *of_row = g_new0(uint8_t, tree->functions.count);
    for (uint32_t i = 0; i < tree->functions.count; i++) {
        const struct tree_function *row = &tree->functions.rows[i];
        if (!view->focus || row_matches_regex(row, view->focus))
            of_row[i] |= IN_FOCUS;
        if (view->ignore && row_matches_regex(row, view->ignore))
            of_row[i] |= IGNORED;
        if (!pivot || (!frame_is_task(row) && g_str_equal(row->bare_name, pivot)))
            of_row[i] |= IN_PIVOT;
    }
    uint8_t *of_node = g_new(uint8_t, tree->nodes.count);
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const struct tree_node *node = &tree->nodes.rows[i];
        of_node[i] = of_row[node->function] | (node->parent == NO_ID ? 0 : of_node[node->parent]);
    }
    return of_node;
}

void narrow_by_frames(struct tree *tree)
{
    g_autofree uint8_t *flags = match_paths(tree);
    for (uint32_t i = 0; i < tree->profile->samples.count; i++) {
        uint32_t *leaf = &tree->leaf_of_sample[i];
        if (*leaf != NO_ID && (flags[*leaf] & ~NEEDED) != (IN_FOCUS | IN_PIVOT))
            *leaf = NO_ID;
        for (uint32_t at = *leaf; at != NO_ID && !(flags[at] & NEEDED);
             at = tree->nodes.rows[at].parent)
            flags[at] |= NEEDED;
    }
    struct reshaping reshaping = begin(tree);
    for (uint32_t i = 0; i < reshaping.old_count; i++) {
        const uint32_t old_parent = reshaping.old[i].parent, parent = moved_parent(&reshaping, i);
        if (!(flags[i] & NEEDED) || (tree->view.callees_of && !(flags[i] & IN_PIVOT)))
            reshaping.moved[i] = NO_ID;
        else if (tree->view.callers_of && old_parent != NO_ID && flags[old_parent] & IN_PIVOT)
            reshaping.moved[i] = parent;
        else
            reshaping.moved[i] = copy_under(&reshaping, parent, i);
    }
    finish(&reshaping);
}

bool inversion_fits(const struct tree *tree)
{
    g_autofree uint32_t *depth = g_new(uint32_t, tree->nodes.count);
    uint64_t frames = 0;
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        const struct tree_node *node = &tree->nodes.rows[i];
        depth[i] = 1 + (node->parent == NO_ID ? 0 : depth[node->parent]);
        frames += node->self.weight ? depth[i] : 0;
    }
    return frames <= TREE_MAX_NODES;
}

void invert_nodes(struct tree *tree)
{
    struct reshaping reshaping = begin(tree);
    for (uint32_t i = 0; i < reshaping.old_count; i++) {
        reshaping.moved[i] = NO_ID;
        if (!reshaping.old[i].self.weight)
            continue;
        for (uint32_t at = i; at != NO_ID; at = reshaping.old[at].parent)
            reshaping.moved[i] = copy_under(&reshaping, reshaping.moved[i], at);
    }
    finish(&reshaping);
}

/* Roots have nothing to fold into, and a marker must not pass for its parent's own time. */
void fold_small_nodes(struct tree *tree)
{
    const double least = tree->view.min_share * (double)tree->total.weight;
    struct reshaping reshaping = begin(tree);
    for (uint32_t i = 0; i < reshaping.old_count; i++) {
        const struct tree_node *node = &reshaping.old[i];
        const uint32_t parent = moved_parent(&reshaping, i);
        const bool kept = parent == NO_ID || (double)node->cumulative.weight >= least ||
                          (tree->functions.rows[node->function].role == ROLE_MARKER &&
                           !view_is_inverted(&tree->view));
        reshaping.moved[i] = kept ? copy_under(&reshaping, parent, i) : parent;
    }
    finish(&reshaping);
}
