#include <errbar/html.h>
#include <errbar/outputs.h>
#include <errbar/pprof.h>

/* The samples in view, with their whole stacks: the shape of a view is for its reader to choose. */
static bool write_saved_profile(const struct tree *tree, const struct format_options *, FILE *file,
                                GError **error)
{
    /* Idle waits are only hidden, and a later report may ask for them. */
    g_autoptr(Tree) with_idle = nullptr;
    if (tree->profile->mode == MODE_OFF && !tree->view.idle) {
        struct view view = tree->view;
        view.idle = true;
        if (!(tree = with_idle = tree_create(tree->profile, &view, error)))
            return false;
    }
    struct profile in_view = *tree->profile;
    g_autofree struct profile_sample *kept = g_new(struct profile_sample, in_view.samples.count);
    in_view.samples.rows = kept;
    in_view.samples.count = 0;
    g_autofree struct profile_run *runs =
        g_memdup2(in_view.runs.rows, in_view.runs.count * sizeof *runs);
    in_view.runs.rows = runs;
    for (uint32_t i = 0; i < tree->profile->samples.count; i++) {
        const struct profile_sample *sample = &tree->profile->samples.rows[i];
        if (tree->leaf_of_sample[i] != NO_ID)
            kept[in_view.samples.count++] = *sample;
        else
            profile_run_leave_out(&runs[sample->key.run], sample->tally.weight);
    }
    return pprof_write(&in_view, file, error);
}

const struct format formats[] = {
    {"folded", ".folded", .write = folded_write},
    {"text", ".txt", .write = text_write},
    {"tree", ".txt", .write = tree_text_write},
    {"json", ".json", .write = json_write},
    {"pprof", ".pb.gz", write_saved_profile, .binary = true, .needs_lines = true,
     .needs_origins = true},
    {"html", ".html", .write = html_write, .needs_origins = true},
    {},
};

const struct format *format_named(const char *name)
{
    for (const struct format *format = formats; format->name; format++)
        if (g_str_equal(name, format->name))
            return format;
    return nullptr;
}

const struct format *format_of_path(const char *path)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    for (const struct format *format = formats; format->name; format++)
        if (g_str_has_suffix(lower, format->ending))
            return format;
    return nullptr;
}

size_t path_stem_size(const char *path)
{
    const struct format *format = format_of_path(path);
    return strlen(path) - (format ? strlen(format->ending) : 0);
}
