/* From a profile's samples to the nodes of its tree. */
#include "private.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct node_key {
    uint32_t parent, spelling;
    bool inlined;
};

static bool node_matches(const void *rows, uint32_t row, const void *wanted)
{
    const struct tree *tree = rows;
    const struct node_key *key = wanted;
    const struct tree_node *node = &tree->nodes.rows[row];
    return node->parent == key->parent && node->inlined == key->inlined &&
           tree->functions.rows[node->function].spelling == key->spelling;
}

/* Most nodes are only children, so a first child stays out of the index. */
uint32_t node_child(struct tree *tree, struct row_index *index, uint32_t parent, uint32_t function,
                    bool inlined)
{
    const uint32_t fresh = tree->nodes.count;
    uint32_t *link = parent == NO_ID ? &tree->first_root : &tree->nodes.rows[parent].first_child;
    if (*link != NO_ID) {
        const struct node_key key = {parent, tree->functions.rows[function].spelling, inlined};
        if (node_matches(tree, *link, &key))
            return *link;
        const uint64_t hash = hash_mix(hash_mix(parent) + key.spelling * UINT64_C(2) + inlined);
        const uint32_t found = row_index_intern(index, hash, &key, node_matches, tree, fresh);
        if (found != fresh)
            return found;
        link = &tree->nodes.rows[*link].next_sibling;
    }
    const uint32_t next = *link;
    *link = fresh;
    TABLE_APPEND(tree->nodes, (struct tree_node){.parent = parent,
                                                 .first_child = NO_ID,
                                                 .next_sibling = next,
                                                 .function = function,
                                                 .inlined = inlined});
    return fresh;
}

/* A stem is the part of a stack above its first call: process, thread and marker. Stems are
 * numbered as 1 + their last node, which leaves 0 for the empty one. */
struct grower {
    struct tree *tree;
    struct namer *namer;
    struct row_index index;
    struct placed_stack {
        uint32_t stem_plus_one, node;
    } *placed;                  /* by stack: where it ended under the last stem that had it */
    TABLE_OF(uint32_t) pending; /* stacks still to be placed, the innermost first */
    uint32_t row_of_state[STATE_COUNT];
};

static uint32_t add_frame(struct grower *grower, uint32_t parent, const char *name,
                          enum frame_role role)
{
    return node_child(grower->tree, &grower->index, parent, namer_frame(grower->namer, name, role),
                      false);
}

static uint32_t add_stem(struct grower *grower, const struct profile_task *task,
                         enum stack_mark mark)
{
    uint32_t node = *task->process ? add_frame(grower, NO_ID, task->process, ROLE_PROCESS) : NO_ID;
    const uint32_t thread = namer_thread(grower->namer, task);
    if (thread != NO_ID)
        node = node_child(grower->tree, &grower->index, node, thread, false);
    if (mark != MARK_WHOLE)
        node = add_frame(grower, node, mark == MARK_TRUNCATED ? "[truncated]" : "[unsampled]",
                         ROLE_MARKER);
    return node + 1;
}

static uint32_t add_location(struct grower *grower, uint32_t node, uint32_t id)
{
    struct tree *tree = grower->tree;
    const struct profile_location *location = &tree->profile->locations.rows[id];
    if (!location->line_count)
        return add_frame(grower, node, "[unknown]", ROLE_FUNCTION);
    for (uint32_t i = 0; i < (tree->view.no_inline ? 1 : location->line_count); i++) {
        const uint32_t function = namer_line(grower->namer, location->first_line + i);
        /* A frame has one suffix, and that of its kind goes first. */
        const bool inlined = i && tree->functions.rows[function].kind == CODE_NATIVE;
        node = node_child(tree, &grower->index, node, function, inlined);
    }
    return node;
}

static uint32_t add_stack(struct grower *grower, uint32_t stem, uint32_t stack)
{
    const struct profile_stack *stacks = grower->tree->profile->stacks.rows;
    for (; stack != NO_ID && grower->placed[stack].stem_plus_one != stem + 1;
         stack = stacks[stack].caller)
        TABLE_APPEND(grower->pending, stack);
    uint32_t node = stack == NO_ID ? stem - 1 : grower->placed[stack].node;
    while (grower->pending.count) {
        stack = grower->pending.rows[--grower->pending.count];
        node = add_location(grower, node, stacks[stack].location);
        grower->placed[stack] = (struct placed_stack){stem + 1, node};
    }
    return node;
}

static uint32_t add_sample(struct grower *grower, uint32_t stem, const struct sample_key *key)
{
    const uint32_t node = add_stack(grower, stem, key->stack);
    /* In lock mode every stack waits for a lock, and it ends in the holder's frames. */
    if (key->state == STATE_RUNNING || grower->tree->profile->mode == MODE_LOCK)
        return node == NO_ID ? add_frame(grower, NO_ID, "[unknown]", ROLE_FUNCTION) : node;
    uint32_t *row = &grower->row_of_state[key->state];
    if (!*row) {
        g_autofree char *name = g_strdup_printf("[%s]", thread_state_names[key->state]);
        *row = namer_frame(grower->namer, name, ROLE_STATE) + 1;
    }
    return node_child(grower->tree, &grower->index, node, *row - 1, false);
}

/* It does if its times hold the middle of the slice. */
static bool view_keeps_slice(const struct view *view, const struct profile_run *run, unsigned slice)
{
    const double middle = (slice + 0.5) * (double)run->slice_ns;
    return (!view->from_ns || middle >= (double)view->from_ns) &&
           (!view->to_ns || middle < (double)view->to_ns);
}

static bool keeps_task(const struct view *view, const struct profile_task *task)
{
    if (!view->thread)
        return true;
    char tid[16];
    snprintf(tid, sizeof tid, "%" PRId32, task->tid);
    g_auto(GStrv) alternatives = g_strsplit(g_regex_get_pattern(view->thread), "|", -1);
    return g_strv_contains((const char *const *)alternatives, tid) ||
           g_regex_match(view->thread, task->thread, 0, nullptr);
}

/* Leaves each sample's stem in leaf_of_sample. */
static void add_stems(struct grower *grower)
{
    struct tree *tree = grower->tree;
    const struct profile *profile = tree->profile;
    g_autofree struct task_stems {
        bool asked, kept, known[MARK_UNSAMPLED + 1];
        uint32_t stem[MARK_UNSAMPLED + 1];
    } *tasks = g_new0(struct task_stems, profile->tasks.count);
    const bool by_time = tree->view.from_ns || tree->view.to_ns;

    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.rows[i];
        const struct sample_key *key = &sample->key;
        struct task_stems *task = &tasks[key->task];
        tree->leaf_of_sample[i] = NO_ID;
        if (view_hides(&tree->view, profile, key))
            continue;
        tally_add(&tree->before_narrowing, &sample->tally);
        if (!task->asked)
            task->kept = keeps_task(&tree->view, &profile->tasks.rows[key->task]);
        task->asked = true;
        if (!task->kept || !sample->tally.weight || (tree->view.live && key->freed) ||
            (by_time && !view_keeps_slice(&tree->view, &profile->runs.rows[key->run], key->slice)))
            continue;
        if (!task->known[key->mark])
            task->stem[key->mark] = add_stem(grower, &profile->tasks.rows[key->task], key->mark);
        task->known[key->mark] = true;
        tree->leaf_of_sample[i] = task->stem[key->mark];
    }
}

/* A stack is placed once under each stem that has it, so a small file can ask for a vast tree.
 * The samples of a stem are a list that starts at first[stem]. */
static bool nodes_fit(const struct tree *tree, const uint32_t *first, uint32_t stems)
{
    const struct profile *profile = tree->profile;
    const struct profile_stack *stacks = profile->stacks.rows;
    uint32_t most_lines = 1;
    for (uint32_t i = 0; i < profile->locations.count; i++)
        most_lines = MAX(most_lines, profile->locations.rows[i].line_count);
    if ((double)stems * profile->stacks.count * most_lines <= TREE_MAX_NODES)
        return true;

    g_autofree uint32_t *counted_under = g_new0(uint32_t, profile->stacks.count);
    uint64_t nodes = 0;
    for (uint32_t stem = 0; stem < stems && nodes <= TREE_MAX_NODES; stem++) {
        for (uint32_t i = first[stem]; i != NO_ID; i = tree->leaf_of_sample[i]) {
            for (uint32_t at = profile->samples.rows[i].key.stack;
                 at != NO_ID && counted_under[at] != stem + 1; at = stacks[at].caller) {
                counted_under[at] = stem + 1;
                nodes += tree->view.no_inline
                             ? 1
                             : profile->locations.rows[stacks[at].location].line_count;
            }
        }
    }
    return nodes <= TREE_MAX_NODES;
}

/* Page faults would be half the cost of a large tree. */
static void reserve_nodes(struct tree *tree)
{
    const size_t huge_page = 2 << 20, page = (size_t)getpagesize();
    tree->nodes.capacity = 2 * tree->profile->stacks.count;
    tree->nodes.rows = g_new(struct tree_node, tree->nodes.capacity);
    const size_t size = tree->nodes.capacity * sizeof *tree->nodes.rows;
    char *rows = (char *)tree->nodes.rows;
    if (size >= 2 * huge_page)
        madvise(rows - (uintptr_t)rows % page, size + (uintptr_t)rows % page, MADV_HUGEPAGE);
}

bool grow_nodes(struct tree *tree)
{
    reserve_nodes(tree);
    const struct profile *profile = tree->profile;
    struct grower grower = {.tree = tree,
                            .namer = namer_create(tree),
                            .placed = g_new0(struct placed_stack, profile->stacks.count)};
    add_stems(&grower);

    /* Taking the samples stem by stem places each stack once for each stem that has it. */
    const uint32_t stems = tree->nodes.count + 1;
    g_autofree uint32_t *first = g_new(uint32_t, stems);
    memset(first, 0xff, stems * sizeof *first);
    uint32_t *next = tree->leaf_of_sample;
    for (uint32_t i = profile->samples.count; i--;) {
        const uint32_t stem = tree->leaf_of_sample[i];
        if (stem != NO_ID) {
            next[i] = first[stem];
            first[stem] = i;
        }
    }
    const bool fits = nodes_fit(tree, first, stems);
    for (uint32_t stem = 0; fits && stem < stems; stem++) {
        for (uint32_t i = first[stem], following; i != NO_ID; i = following) {
            following = next[i];
            tree->leaf_of_sample[i] = add_sample(&grower, stem, &profile->samples.rows[i].key);
        }
    }
    namer_destroy(grower.namer);
    row_index_deinit(&grower.index);
    g_free(grower.placed);
    g_free(grower.pending.rows);
    return fits;
}
