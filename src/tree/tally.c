/* Adding the samples up: by node, by function and in all. */
#include "private.h"

void tally_nodes(struct tree *tree)
{
    const struct profile *profile = tree->profile;
    struct tree_node *nodes = tree->nodes.rows;
    g_free(tree->calls_of_node);
    uint64_t *calls = tree->calls_of_node =
        profile->mode == MODE_ALLOC ? g_new0(uint64_t, tree->nodes.count + 1) : nullptr;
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

/* Passes in the order of the rows are several times faster than a walk along the links. */
struct tree_span *tree_spans(const struct tree *tree)
{
    const struct tree_node *nodes = tree->nodes.rows;
    const uint32_t count = tree->nodes.count;
    struct tree_span *spans = g_new0(struct tree_span, count);
    /* Each end is first the subtree's size, and then moves on as its children are placed. */
    for (uint32_t i = count; i--;) {
        spans[i].end++;
        if (nodes[i].parent != NO_ID)
            spans[nodes[i].parent].end += spans[i].end;
    }
    for (uint32_t i = 0, next_root = 0; i < count; i++) {
        uint32_t *next = nodes[i].parent == NO_ID ? &next_root : &spans[nodes[i].parent].end;
        const uint32_t size = spans[i].end;
        spans[i] = (struct tree_span){*next, *next + 1};
        *next += size;
    }
    return spans;
}

/* A function's outermost nodes are those that lie in no earlier subtree of its own. */
static void tally_cumulative(struct tree *tree)
{
    const struct tree_node *nodes = tree->nodes.rows;
    const uint32_t count = tree->nodes.count;
    g_autofree struct tree_span *spans = tree_spans(tree);
    g_autofree struct visit {
        uint32_t function; /* then NO_ID unless it is outermost */
        uint32_t end;
    } *visits = g_new0(struct visit, count);
    for (uint32_t i = 0; i < count; i++)
        visits[spans[i].start] = (struct visit){nodes[i].function, spans[i].end};
    g_autofree uint32_t *covered_until = g_new0(uint32_t, tree->functions.count);
    for (uint32_t place = 0; place < count; place++) {
        if (place < covered_until[visits[place].function])
            visits[place].function = NO_ID;
        else
            covered_until[visits[place].function] = visits[place].end;
    }
    for (uint32_t i = 0; i < count; i++) {
        if (visits[spans[i].start].function == NO_ID)
            continue;
        struct tree_function *row = &tree->functions.rows[nodes[i].function];
        tally_add(&row->cumulative, &nodes[i].cumulative);
        row->calls += tree->calls_of_node ? tree->calls_of_node[i] : 0;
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
