/* A function's source, with each line's share. */
#include "private.h"

#include <errbar/columns.h>
#include <errbar/module.h>

#include <sys/stat.h>
#include <unistd.h>

enum { CONTEXT_LINES = 4, TAB_STOP = 4, MAX_SOURCE_SIZE = 64 << 20, LONGEST_LINE = 1000 };

struct source {
    char *text; /* nullptr if the file was not found */
    size_t size;
    int64_t changed_ns;
};

/* The path comes from the profile, and may name a FIFO or a device. */
static bool read_source(const char *path, struct source *source)
{
    struct stat status;
    scoped_fd int fd = open_regular_file(path, true);
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_size > MAX_SOURCE_SIZE)
        return false;
    g_autofree char *text = g_malloc((size_t)status.st_size + 1);
    if (read(fd, text, (size_t)status.st_size) != status.st_size)
        return false;
    *source = (struct source){g_steal_pointer(&text), (size_t)status.st_size,
                              status.st_mtime * (int64_t)NS_PER_S};
    return true;
}

/* In a folder, a/b/c.c is looked for as a/b/c.c, then b/c.c, then c.c. */
static struct source find_source(const char *path, const char *const *folders)
{
    struct source source = {};
    for (; folders && *folders; folders++) {
        for (const char *tail = path; tail; tail = strchr(tail + 1, '/')) {
            g_autofree char *candidate = g_build_filename(*folders, tail, nullptr);
            if (read_source(candidate, &source))
                return source;
        }
    }
    read_source(path, &source);
    return source;
}

static char *numbered_line(uint32_t number, const char *start, const char *end)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    for (const char *at = start; at < end && text->len < LONGEST_LINE; at++) {
        if (*at == '\t')
            g_string_append_printf(text, "%*s", (int)(TAB_STOP - text->len % TAB_STOP), "");
        else if (*at != '\r' || at + 1 < end)
            g_string_append_c(text, *at ?: '?');
    }
    g_autofree char *clean = text_clean(text->str);
    return g_strdup_printf("%5u  %s", number, clean);
}

struct listing {
    GArray *rows;
    GPtrArray *texts;
    const char *next, *end; /* the source from line `number` on */
    uint32_t number;
};

static void add_row(struct listing *listing, char *text, const struct tree_function *line)
{
    struct text_row row = {.name = text};
    if (line)
        row = (struct text_row){&line->self, &line->cumulative, line->calls, .name = text};
    g_ptr_array_add(listing->texts, text);
    g_array_append_val(listing->rows, row);
}

/* Moves on to line `number`, or to the end of the source, listing what it passes if `shown`. */
static void advance(struct listing *listing, uint64_t number, bool shown,
                    const struct tree_function *line)
{
    for (; listing->number < number && listing->next < listing->end; listing->number++) {
        const char *start = listing->next;
        const char *stop = memchr(start, '\n', (size_t)(listing->end - start)) ?: listing->end;
        listing->next = stop + (stop < listing->end);
        if (shown)
            add_row(listing, numbered_line(listing->number, start, stop), line);
    }
}

static void list_lines(struct listing *listing, const struct tree_function *const *lines,
                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint64_t number = lines[i]->line;
        if (number > (uint64_t)listing->number + CONTEXT_LINES && listing->next < listing->end) {
            advance(listing, number - CONTEXT_LINES, false, nullptr);
            if (i)
                add_row(listing, g_strdup("  ..."), nullptr);
        }
        advance(listing, number, true, nullptr);
        if (listing->number == number && listing->next < listing->end)
            advance(listing, number + 1, true, lines[i]);
        else
            add_row(listing, number ? numbered_line(lines[i]->line, "", "") : g_strdup("(no line)"),
                    lines[i]);
        advance(listing,
                MIN(number + 1 + CONTEXT_LINES, i + 1 < count ? lines[i + 1]->line : G_MAXUINT64),
                true, nullptr);
    }
}

static bool write_file_lines(const struct tree *tree, const struct format_options *options,
                             const struct tree_function *const *lines, size_t count, FILE *file)
{
    const char *path = lines[0]->file;
    const struct source source =
        *path ? find_source(path, options->source_folders) : (struct source){};
    const int64_t started = tree->profile->runs.rows[0].started_ns;
    g_autofree char *title = g_strdup_printf(
        "%s, in %s%s", options->source, *path ? path : "code with no line information",
        !*path         ? ":"
        : !source.text ? ", which cannot be read; --symbols DIR says where to look for it:"
        : started != UNKNOWN && source.changed_ns > started
            ? ", which has changed since the recording:"
            : ":");
    g_autofree char *clean_title = text_clean(title);
    write_paragraph(options, "1", clean_title, file);

    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct text_row));
    g_autoptr(GPtrArray) texts = g_ptr_array_new_with_free_func(g_free);
    const char *text = source.text ?: "";
    list_lines(&(struct listing){rows, texts, text, text + source.size, 1}, lines, count);
    g_free(source.text);
    const struct layout layout = {" line", .by_total = true, .verbatim = true};
    const bool noise = write_rows(tree, options, &layout, rows, file);
    fputc('\n', file);
    return noise;
}

static int compare_lines(const void *left, const void *right)
{
    const struct tree_function *a = *(const struct tree_function *const *)left;
    const struct tree_function *b = *(const struct tree_function *const *)right;
    return strcmp(b->file, a->file) ?: COMPARE(a->line, b->line);
}

bool source_write(const struct tree *tree, const struct format_options *options, FILE *file,
                  GError **error)
{
    if (!tree_require_function(tree, options->source, error))
        return false;
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    bool has_lines = false;
    for (uint32_t i = 0; i < tree->functions.count; i++) {
        struct tree_function *row = &tree->functions.rows[i];
        if (!frame_is_task(row) && g_str_equal(row->bare_name, options->source)) {
            g_ptr_array_add(found, row);
            has_lines |= row->line > 0;
        }
    }
    if (!has_lines)
        return fail(error,
                    "the profile has no source lines for %s; they need code built with -g, and a "
                    "profile saved as .pb.gz",
                    options->source);
    g_ptr_array_sort(found, compare_lines);
    const struct tree_function *const *lines = (const struct tree_function *const *)found->pdata;
    write_opening(tree, options, file);
    bool noise = false;
    for (size_t start = 0, end = 0; start < found->len; start = end) {
        while (end < found->len && g_str_equal(lines[end]->file, lines[start]->file))
            end++;
        noise |= write_file_lines(tree, options, lines + start, end - start, file);
    }
    write_legend(options, noise, file);
    return true;
}
