#include "reports.h"
#include "runner.h"

#include <errbar/outputs.h>

#include <stdlib.h>

struct profile *profile_from_folded(const char *text)
{
    g_autoptr(GError) error = nullptr;
    FILE *file = fmemopen((char *)text, strlen(text), "r");
    struct profile *profile = profile_read(file, "text", 0, nullptr, &error);
    fclose(file);
    ck_assert_msg(profile, "%s", error ? error->message : "");
    return profile;
}

char *report_of(const struct profile *profile, const char *format_name, const struct view *view,
                const struct format_options *options)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Tree) tree = tree_create(profile, view ?: &(struct view){}, &error);
    ck_assert_msg(tree, "%s", error ? error->message : "");
    char *text = nullptr;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    const bool written =
        format_named(format_name)->write(tree, options ?: &(struct format_options){}, file, &error);
    fclose(file);
    ck_assert_msg(written, "%s", error ? error->message : "");
    return keep(text);
}
