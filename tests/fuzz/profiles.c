/* Folded stacks and pprof files. What is not refused must add up, and survive being saved. */
#include "fuzz.h"

#include <errbar/outputs.h>
#include <errbar/pprof.h>

static GBytes *written(const struct tree *tree, const struct format *format, unsigned choice)
{
    char *text = nullptr;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    const struct format_options options = {.bounds = choice & 1, .width = choice & 2 ? 50 : 0};
    const bool done = format->write(tree, &options, file, nullptr);
    fclose(file);
    g_assert(done);
    /* The page's own source has tabs, and the saved profile is no text. */
    for (size_t i = 0; i < size && !format->binary && format != format_named("html"); i++)
        g_assert(text[i] == '\n' || !g_ascii_iscntrl(text[i]));
    return g_bytes_new_take(text, size);
}

static struct profile *read_bytes(const void *bytes, size_t size, uint64_t samples)
{
    g_autoptr(GError) error = nullptr;
    FILE *file = fmemopen((void *)bytes, size, "r");
    struct profile *profile = profile_read(file, "input", samples, nullptr, &error);
    fclose(file);
    g_assert(!profile != !error);
    return profile;
}

static void check_sums(const struct tree *tree)
{
    uint64_t by_node = 0, by_function = 0;
    for (uint32_t i = 0; i < tree->nodes.count; i++) {
        g_assert(tree->nodes.rows[i].self.weight <= tree->nodes.rows[i].cumulative.weight);
        by_node += tree->nodes.rows[i].self.weight;
    }
    for (uint32_t i = 0; i < tree->functions.count; i++) {
        const struct tree_function *row = &tree->functions.rows[i];
        g_assert(row->self.weight <= row->cumulative.weight);
        g_assert(row->cumulative.weight <= tree->total.weight);
        by_function += row->self.weight;
    }
    g_assert(by_node == tree->total.weight && by_function == tree->total.weight);
}

static void check_saving(const struct tree *tree)
{
    g_autoptr(GBytes) saved = written(tree, format_named("pprof"), 0);
    g_autoptr(Profile) loaded =
        read_bytes(g_bytes_get_data(saved, nullptr), g_bytes_get_size(saved), 0);
    g_assert(loaded);
    g_autoptr(Tree) again = tree_create(loaded, &tree->view, nullptr);
    g_autoptr(GBytes) before = written(tree, format_named("folded"), 0);
    g_autoptr(GBytes) after = written(again, format_named("folded"), 0);
    g_assert(g_bytes_equal(before, after));
}

/* The size picks a view and a format, so that any real file is an input as it stands. */
static void check_profile(const struct profile *profile, size_t size)
{
    static const char *const names[] = {"folded", "text", "tree", "json", "html"};
    const unsigned choice = (unsigned)(hash_mix(size) >> 40);
    const struct view view = {.threads = choice & 4,
                              .lines = choice & 8,
                              .no_inline = choice & 16,
                              .invert = choice & 32,
                              .min_share = choice & 64 ? 0.1 : 0};
    g_autoptr(Tree) tree = tree_create(profile, &view, nullptr);
    check_sums(tree);
    const size_t format = size % (G_N_ELEMENTS(names) + 1);
    if (format < G_N_ELEMENTS(names))
        g_bytes_unref(written(tree, format_named(names[format]), choice));
    else
        check_saving(tree);
}

int fuzz_folded(const uint8_t *bytes, size_t size)
{
    g_autoptr(Profile) profile = read_bytes(bytes, size, size % 7 ? 0 : 1000);
    if (profile)
        check_profile(profile, size);
    return 0;
}

int fuzz_pprof(const uint8_t *bytes, size_t size)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Profile) profile = pprof_read(bytes, size, nullptr, &error);
    g_assert(!profile != !error);
    if (profile)
        check_profile(profile, size);
    return 0;
}
