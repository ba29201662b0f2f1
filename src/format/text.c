/* The text report: the remarks, and then the functions or the call tree. */
#include "private.h"

#include <errbar/columns.h>

#include <stdlib.h>

enum { SUMMARY_ROWS = 5, SCREEN_THREADS = 16, SCREEN_FUNCTIONS = 40, SCREEN_NODES = 200 };
enum { SUMMARY_STACKS = 3, SCREEN_STACKS = 8 };

static int compare_functions(const void *left, const void *right, void *context)
{
    const struct tree_function *rows = context;
    const struct tree_function *a = &rows[*(const uint32_t *)left];
    const struct tree_function *b = &rows[*(const uint32_t *)right];
    return COMPARE(b->self.weight, a->self.weight) ?: COMPARE(b->cumulative.weight, a->cumulative.weight) ?: strcmp(a->name, b->name) ?: (int)a->kind - (int)b->kind;
}

GArray *rank_functions(const struct tree *tree)
{
    GArray *ranked = g_array_sized_new(false, false, sizeof(uint32_t), tree->functions.count);
    const double least = tree->view.min_share * (double)tree->total.weight;
    for (uint32_t i = 0; i < tree->functions.count; i++) {
        const struct tree_function *row = &tree->functions.rows[i];
        if ((row->role == ROLE_FUNCTION || row->self.weight) &&
            (double)row->cumulative.weight >= least)
            g_array_append_val(ranked, i);
    }
    g_array_sort_with_data(ranked, compare_functions, tree->functions.rows);
    return ranked;
}

static GArray *create_rows(void)
{
    return g_array_new(false, false, sizeof(struct text_row));
}

static void write_states(const struct tree *tree, const struct format_options *options, FILE *file)
{
    g_autoptr(GArray) rows = create_rows();
    for (size_t state = 0; state < STATE_COUNT; state++) {
        const struct tally *tally = &tree->states[state];
        const struct text_row row = {tally, tally, .name = thread_state_names[state]};
        if (tally->weight)
            g_array_append_val(rows, row);
    }
    write_rows(tree, options, &(struct layout){"state", .flat = true}, rows, file);
    fputc('\n', file);
}

void write_opening(const struct tree *tree, const struct format_options *options, FILE *file)
{
    const enum profile_mode mode = tree->profile->mode;
    if ((mode == MODE_WALL || mode == MODE_OFF) && tree->total.weight)
        write_states(tree, options, file);
    g_autoptr(GArray) remarks = describe_tree(tree);
    for (guint i = 0; i < remarks->len; i++) {
        const struct remark *said = &g_array_index(remarks, struct remark, i);
        const bool warning = said->level == NOTE_WARNING;
        g_autofree char *text = g_strconcat(warning ? "Warning: " : "", said->text, nullptr);
        write_paragraph(options,
                        warning                         ? "33"
                        : said->topic == REMARK_VERDICT ? "1"
                                                        : nullptr,
                        text, file);
    }
    if (tree->total.weight)
        fputc('\n', file);
}

static void write_omitted(const struct format_options *options, size_t count, FILE *file)
{
    g_autofree char *text =
        g_strdup_printf("%s smaller %s left out; --rows all shows everything.",
                        spell_count(count).text, count > 1 ? "rows are" : "row is");
    if (count)
        write_paragraph(options, "2", text, file);
}

static bool write_functions(const struct tree *tree, const struct format_options *options,
                            const GArray *ranked, size_t count, FILE *file)
{
    /* Only allocation functions have bytes of their own. */
    const struct layout layout = {"function", .by_total = tree->calls_of_node,
                                  .flat = tree->calls_of_node};
    g_autoptr(GArray) rows = create_rows();
    for (size_t i = 0; i < count; i++) {
        const struct tree_function *function =
            &tree->functions.rows[g_array_index(ranked, uint32_t, i)];
        const struct text_row row = {&function->self,
                                     &function->cumulative,
                                     function->calls,
                                     .name = function->name,
                                     .suffix = frame_suffix(function->kind, false),
                                     .module = function->module};
        g_array_append_val(rows, row);
    }
    return write_rows(tree, options, &layout, rows, file);
}

void summary_write(const struct tree *tree, const struct format_options *options, FILE *file)
{
    write_opening(tree, options, file);
    /* The leaves of an inverted tree are the roots of its stacks. */
    if (tree->calls_of_node && tree->total.weight && !view_is_inverted(&tree->view)) {
        write_legend(options, write_heaviest_stacks(tree, options, SUMMARY_STACKS, file), file);
        return;
    }
    if (mode_waits(tree->profile->mode) &&
        tree->total.weight > tree->states[STATE_RUNNING].weight + tree->states[STATE_IDLE].weight) {
        write_legend(options, write_heaviest_waits(tree, options, SUMMARY_STACKS, file), file);
        return;
    }
    g_autoptr(GArray) ranked = rank_functions(tree);
    size_t count = 0;
    while (count < MIN(ranked->len, SUMMARY_ROWS) &&
           tree->functions.rows[g_array_index(ranked, uint32_t, count)].self.weight)
        count++;
    if (count)
        write_legend(options, write_functions(tree, options, ranked, count, file), file);
}

static size_t rows_to_show(const struct format_options *options, size_t count, unsigned on_screen)
{
    return MIN(count, options->rows ?: options->brief ? on_screen : G_MAXUINT);
}

static int compare_rows(const void *left, const void *right)
{
    const struct text_row *a = left, *b = right;
    return COMPARE(b->total->weight, a->total->weight) ?: strcmp(a->name, b->name);
}

static bool write_threads(const struct tree *tree, const struct format_options *options, FILE *file)
{
    g_autoptr(GArray) rows = create_rows();
    for (uint32_t i = 0; i < tree->functions.count; i++) {
        const struct tree_function *thread = &tree->functions.rows[i];
        const struct text_row row = {&thread->cumulative, &thread->cumulative, thread->calls,
                                     .name = thread->name};
        if (thread->role == ROLE_THREAD)
            g_array_append_val(rows, row);
    }
    const size_t count = rows->len;
    if (!count)
        return false;
    g_array_sort(rows, compare_rows);
    g_array_set_size(rows, (guint)rows_to_show(options, count, SCREEN_THREADS));
    const bool noise =
        write_rows(tree, options, &(struct layout){"thread", .flat = true}, rows, file);
    write_omitted(options, count - rows->len, file);
    fputc('\n', file);
    return noise;
}

bool text_write(const struct tree *tree, const struct format_options *options, FILE *file,
                GError **error)
{
    if (options->source)
        return source_write(tree, options, file, error);
    /* The flat table would not show what these views ask for. */
    if (tree->view.callers_of || tree->view.callees_of || tree->view.invert)
        return tree_text_write(tree, options, file, error);
    write_opening(tree, options, file);
    if (!tree->total.weight)
        return true;
    bool noise = tree->view.threads && write_threads(tree, options, file);
    if (mode_waits(tree->profile->mode))
        noise |= write_heaviest_waits(tree, options, SCREEN_STACKS, file);
    if (tree->calls_of_node) {
        noise |= write_heaviest_stacks(tree, options, SCREEN_STACKS, file);
        fputc('\n', file);
    }
    g_autoptr(GArray) ranked = rank_functions(tree);
    const size_t count = rows_to_show(options, ranked->len, SCREEN_FUNCTIONS);
    noise |= write_functions(tree, options, ranked, count, file);
    write_omitted(options, ranked->len - count, file);
    write_legend(options, noise, file);
    return true;
}

struct ranked_node {
    uint64_t weight;
    uint32_t id;
};

/* A parent weighs at least as much as its child and has a lower id, so it sorts first. */
static int compare_nodes(const void *left, const void *right)
{
    const struct ranked_node *a = left, *b = right;
    return COMPARE(b->weight, a->weight) ?: COMPARE(a->id, b->id);
}

/* The heaviest nodes, depth first, with the heavier of two siblings first. */
static GArray *tree_rows(const struct tree *tree, size_t count)
{
    const struct tree_node *nodes = tree->nodes.rows;
    g_autofree struct ranked_node *ranked = g_new(struct ranked_node, tree->nodes.count);
    for (uint32_t i = 0; i < tree->nodes.count; i++)
        ranked[i] = (struct ranked_node){nodes[i].cumulative.weight, i};
    qsort(ranked, tree->nodes.count, sizeof *ranked, compare_nodes);

    /* First the number of rows in each node's subtree, and then the place of its next child. */
    g_autofree uint32_t *span = g_new0(uint32_t, tree->nodes.count);
    g_autofree unsigned *depth = g_new(unsigned, tree->nodes.count);
    for (size_t i = count; i--;) {
        const uint32_t id = ranked[i].id;
        span[id]++;
        if (nodes[id].parent != NO_ID)
            span[nodes[id].parent] += span[id];
    }
    GArray *rows = g_array_set_size(create_rows(), (guint)count);
    uint32_t next_root = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t id = ranked[i].id, parent = nodes[id].parent;
        const struct tree_function *function = &tree->functions.rows[nodes[id].function];
        uint32_t *next = parent == NO_ID ? &next_root : &span[parent];
        const uint32_t place = *next;
        *next += span[id];
        span[id] = place + 1;
        depth[id] = parent == NO_ID ? 0 : depth[parent] + 1;
        g_array_index(rows, struct text_row, place) =
            (struct text_row){&nodes[id].self,
                              &nodes[id].cumulative,
                              tree->calls_of_node ? tree->calls_of_node[id] : 0,
                              depth[id],
                              function->name,
                              .suffix = frame_suffix(function->kind, nodes[id].inlined)};
    }
    return rows;
}

bool tree_text_write(const struct tree *tree, const struct format_options *options, FILE *file,
                     GError **)
{
    write_opening(tree, options, file);
    if (!tree->total.weight)
        return true;
    const size_t count = rows_to_show(options, tree->nodes.count, SCREEN_NODES);
    g_autoptr(GArray) rows = tree_rows(tree, count);
    const bool inverted = view_is_inverted(&tree->view);
    const struct layout layout = {inverted ? "function, then its callers"
                                           : "function, then its callees",
                                  .by_total = true, .flat = inverted};
    const bool noise = write_rows(tree, options, &layout, rows, file);
    write_omitted(options, tree->nodes.count - count, file);
    write_legend(options, noise, file);
    return true;
}
