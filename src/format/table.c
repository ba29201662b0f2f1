/* The output formats. */
#include <errbar/format.h>
#include <errbar/html.h>
#include <errbar/pprof.h>

static bool write_saved_profile(const struct tree *tree,
                                const struct format_options *options G_GNUC_UNUSED, FILE *file,
                                GError **error)
{
    return pprof_write(tree->profile, file, error);
}

const struct format formats[] = {
    {"folded", ".folded", .write = folded_write},
    {"text", ".txt", .write = text_write},
    {"tree", ".txt", .write = tree_text_write},
    {"json", ".json", .write = json_write},
    {"pprof", ".pb.gz", write_saved_profile, .binary = true, .needs_lines = true},
    {"html", ".html", .write = html_write},
    {0},
};

const struct format *format_named(const char *name)
{
    for (const struct format *format = formats; format->name; format++)
        if (g_str_equal(name, format->name))
            return format;
    return NULL;
}

const struct format *format_of_path(const char *path)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    for (const struct format *format = formats; format->name; format++)
        if (g_str_has_suffix(lower, format->ending))
            return format;
    return NULL;
}
