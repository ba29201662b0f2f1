#include "private.h"

static bool check_view(const struct profile *profile, const struct view *view, GError **error)
{
    if (view->live && profile->mode != MODE_ALLOC)
        return fail(error, "--live needs a profile that was recorded with -m alloc");
    for (uint32_t i = 0; (view->from_ns || view->to_ns) && i < profile->runs.count; i++)
        if (profile->runs.rows[i].slice_ns <= 0)
            return fail(error, "--from and --to need the times of samples, which this profile "
                               "lacks; errbar's own .pb.gz files have them");
    bool has_threads = !profile->samples.count;
    for (uint32_t i = 0; i < profile->tasks.count; i++)
        has_threads |=
            profile->tasks.rows[i].tid > 0 ||
            (*profile->tasks.rows[i].thread && profile->tasks.rows[i].tid != TID_OF_FOLDED_FRAME);
    if (view->thread && !has_threads)
        return fail(error, "--thread needs the thread of each sample, which this profile lacks; "
                           "--focus matches any frame");
    return true;
}

static struct tree *refuse_size(const char *kind, const char *smaller, GError **error)
{
    fail(error, "the %s tree is larger than the limit of %d frames; make it smaller with %s", kind,
         TREE_MAX_NODES, smaller);
    return nullptr;
}

struct tree *tree_create(const struct profile *profile, const struct view *view, GError **error)
{
    if (!check_view(profile, view, error))
        return nullptr;
    g_autoptr(Tree) tree = g_new(struct tree, 1);
    *tree = (struct tree){.profile = profile,
                          .view = *view,
                          .first_root = NO_ID,
                          .leaf_of_sample = g_new(uint32_t, profile->samples.count),
                          .text = g_string_chunk_new(1 << 16)};
    if (!grow_nodes(tree))
        return refuse_size("call", "--no-inline, --thread, --from or --to", error);

    const char *pivot = view->callers_of ?: view->callees_of;
    if (pivot && !tree_require_function(tree, pivot, error))
        return nullptr;
    if (pivot || view->focus || view->ignore)
        narrow_by_frames(tree);
    tally_nodes(tree);
    tally_functions(tree);
    if (view_is_inverted(view)) {
        if (!inversion_fits(tree))
            return refuse_size("inverted", "--no-inline, --focus or --callers", error);
        invert_nodes(tree);
        tally_nodes(tree);
    }
    if (view->min_share > 0) {
        fold_small_nodes(tree);
        tally_nodes(tree);
    }
    return g_steal_pointer(&tree);
}

void tree_destroy(struct tree *tree)
{
    if (!tree)
        return;
    g_free(tree->functions.rows);
    g_free(tree->nodes.rows);
    g_free(tree->leaf_of_sample);
    g_free(tree->calls_of_node);
    g_string_chunk_free(tree->text);
    g_free(tree);
}

bool tree_is_narrowed(const struct tree *tree)
{
    bool narrowed = tree->total.weight < tree->before_narrowing.weight;
    for (uint32_t i = 0; i < tree->profile->runs.count; i++)
        narrowed |= tree->profile->runs.rows[i].left_out > 0;
    return narrowed;
}

/* Whether two edits at most, of one character each, make the name. Two swapped letters take both,
 * and only the shortest texts get fewer. */
static bool is_typo_of(const char *text, const char *name)
{
    enum { LONGEST = 128 };
    const size_t size = strlen(text), name_size = strlen(name), most = size > 3 ? 2 : 1;
    if (size >= LONGEST || size > name_size + most || name_size > size + most)
        return false;
    size_t edits[LONGEST];
    for (size_t i = 0; i <= size; i++)
        edits[i] = i;
    for (size_t j = 0; j < name_size; j++) {
        size_t diagonal = edits[0]++;
        for (size_t i = 1; i <= size; i++) {
            const size_t replaced = diagonal + (text[i - 1] != name[j]);
            diagonal = edits[i];
            edits[i] = MIN(replaced, MIN(edits[i], edits[i - 1]) + 1);
        }
    }
    return edits[size] <= most;
}

bool tree_require_function(const struct tree *tree, const char *name, GError **error)
{
    enum { MOST_SUGGESTIONS = 5 };
    const char *similar[MOST_SUGGESTIONS + 1] = {};
    size_t count = 0;
    for (uint32_t i = 0; i < tree->functions.count; i++) {
        const struct tree_function *row = &tree->functions.rows[i];
        if (frame_is_task(row))
            continue;
        if (g_str_equal(row->bare_name, name))
            return true;
        if (count < MOST_SUGGESTIONS &&
            (strcasestr(row->bare_name, name) || is_typo_of(name, row->bare_name)) &&
            !g_strv_contains(similar, row->bare_name))
            similar[count++] = row->bare_name;
    }
    g_autofree char *list = g_strjoinv("\n", (char **)similar);
    return fail(error, "no sample in view has a function named '%s'%s%s", name,
                count ? "; similar names:\n" : "", list);
}
