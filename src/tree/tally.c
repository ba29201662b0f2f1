/* Adding the samples up: by node, by function and in all. */
#include "private.h"

void tally_nodes(struct tree *tree)
{
    const struct profile *profile = tree->profile;
    struct tree_node *nodes = tree->nodes.rows;
    g_free(tree->calls_of_node);
    uint64_t *calls = tree->calls_of_node =
        profile->mode == MODE_ALLOC ? g_new0(uint64_t, tree->nodes.count + 1) : NULL;
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const uint32_t leaf = tree->leaf_of_sample[i];
        if (leaf == NO_ID)
            continue;
        tally_add(&nodes[leaf].self, &profile->samples.rows[i].tally);
        if (calls)
            calls[leaf] += profile->samples.rows[i].calls;
    }
    for (uint32_t i = tree->nodes.count; i--;) {
        tally_add(&nodes[i].cumulative, &nodes[i].self);
        if (nodes[i].parent == NO_ID)
            continue;
        tally_add(&nodes[nodes[i].parent].cumulative, &nodes[i].cumulative);
        if (calls)
            calls[nodes[i].parent] += calls[i];
    }
}

static void tally_self(struct tree *tree)
{
    for (uint32_t i = 0; i < tree->profile->samples.count; i++) {
        if (tree->leaf_of_sample[i] == NO_ID)
            continue;
        const struct profile_sample *sample = &tree->profile->samples.rows[i];
        const struct tree_node *leaf = &tree->nodes.rows[tree->leaf_of_sample[i]];
        if (tree->functions.rows[leaf->function].role == ROLE_STATE && leaf->parent != NO_ID)
            leaf = &tree->nodes.rows[leaf->parent];
        tally_add(&tree->functions.rows[leaf->function].self, &sample->tally);
        tree->functions.rows[leaf->function].self_calls += sample->calls;
        tally_add(&tree->total, &sample->tally);
        tally_add(&tree->states[sample->key.state], &sample->tally);
        if (sample->key.mark == MARK_TRUNCATED)
            tally_add(&tree->truncated, &sample->tally);
        if (sample->key.mark == MARK_UNSAMPLED)
            tally_add(&tree->unsampled, &sample->tally);
    }
}

/* A depth-first walk, in which only a function's outermost node on each path counts. */
static void tally_cumulative(struct tree *tree)
{
    const struct tree_node *nodes = tree->nodes.rows;
    g_autofree uint32_t *on_path = g_new0(uint32_t, tree->functions.count);
    for (uint32_t at = tree->first_root; at != NO_ID;) {
        if (!on_path[nodes[at].function]++) {
            struct tree_function *row = &tree->functions.rows[nodes[at].function];
            tally_add(&row->cumulative, &nodes[at].cumulative);
            if (tree->calls_of_node)
                row->calls += tree->calls_of_node[at];
        }
        uint32_t next = nodes[at].first_child;
        for (; next == NO_ID && at != NO_ID; at = nodes[at].parent) {
            on_path[nodes[at].function]--;
            next = nodes[at].next_sibling;
        }
        at = next;
    }
}

static void drop_unused_rows(struct tree *tree)
{
    g_autofree uint32_t *moved = g_new(uint32_t, tree->functions.count);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < tree->functions.count; i++) {
        moved[i] = kept;
        if (tree->functions.rows[i].cumulative.weight)
            tree->functions.rows[kept++] = tree->functions.rows[i];
    }
    for (uint32_t i = 0; kept < tree->functions.count && i < tree->nodes.count; i++)
        tree->nodes.rows[i].function = moved[tree->nodes.rows[i].function];
    tree->functions.count = kept;
}

void tally_functions(struct tree *tree)
{
    tally_self(tree);
    tally_cumulative(tree);
    drop_unused_rows(tree);
}
