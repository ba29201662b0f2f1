#include "private.h"

#include <errbar/columns.h>
#include <errbar/index.h>

enum {
    GAP = 2,
    ROOM_FOR_NAMES = 32, /* columns are dropped to leave this much */
    WIDEST_MODULE = 24,
    WIDEST_BRIEF_NAME = 120,
    WIDEST_ALIGNED_NAME = 60, /* with no width to fit, modules line up after names up to this */
    DEEPEST_INDENT = 200,
};

#define NOISE_MARK "~"

struct cells {
    struct spelled of[COLUMN_COUNT];
};

struct table {
    const struct tree *tree;
    const struct format_options *options;
    const struct layout *layout;
    const struct text_row *rows;
    size_t count;
    struct cells heading;
    GHashTable *cells; /* by row; most rows of a large tree have the numbers of some other */
    unsigned widths[COLUMN_COUNT]; /* 0 for a column that is left out */
    unsigned name_width, module_width;
    unsigned indent_step, most_indent;
    bool noise;
};

static bool is_noise(const struct tally *tally)
{
    return tally->weight && tally->hits < NOISE_HITS;
}

#define SET_CELL(cells, column, ...)                                                               \
    g_snprintf((cells)->of[column].text, sizeof(struct spelled), __VA_ARGS__)

static struct estimate spell_pair(struct table *table, const struct tally *tally,
                                  struct cells *cells, enum column column)
{
    const struct estimate estimate = estimate_share(tally, &table->tree->total);
    table->noise |= is_noise(tally);
    SET_CELL(cells, column, "%s%s", is_noise(tally) ? NOISE_MARK : "",
             spell_share(estimate.share).text);
    if (tally->weight)
        SET_CELL(cells, column + 1, "±%s", spell_error(estimate.se).text);
    return estimate;
}

/* The first unit is left out where it is the same as the second. */
static void spell_bytes(const struct profile *profile, const struct tally *tally,
                        struct cells *cells)
{
    const struct byte_range bytes = estimate_bytes(profile, tally);
    struct spelled low = spell_weight(profile, bytes.lo);
    const struct spelled high = spell_weight(profile, bytes.hi);
    char *unit = strchr(low.text, ' ');
    if (unit && g_str_has_suffix(high.text, unit))
        *unit = '\0';
    SET_CELL(cells, COLUMN_INTERVAL, "%s-%s", low.text, high.text);
}

static void spell_row(struct table *table, const struct text_row *row, struct cells *cells)
{
    if (!row->total)
        return;
    const struct estimate self = spell_pair(table, row->self, cells, COLUMN_SELF);
    const struct estimate total = spell_pair(table, row->total, cells, COLUMN_TOTAL);
    const struct estimate *estimate = table->layout->by_total ? &total : &self;
    const struct tally *leading = table->layout->by_total ? row->total : row->self;
    struct spelled low = spell_share(estimate->lo);
    low.text[strlen(low.text) - 1] = '\0';
    SET_CELL(cells, COLUMN_INTERVAL, "%s-%s", low.text, spell_share(estimate->hi).text);
    if (table->tree->profile->mode == MODE_ALLOC)
        spell_bytes(table->tree->profile, leading, cells);
    cells->of[COLUMN_SAMPLES] = spell_count(leading->hits);
    cells->of[COLUMN_WEIGHT] = spell_weight(table->tree->profile, leading->weight);
    cells->of[COLUMN_CALLS] = spell_count(row->calls);
}

static guint hash_numbers(const void *key)
{
    const struct text_row *row = key;
    return row->total ? (guint)hash_mix(hash_mix(row->total->weight) + row->self->weight) : 0;
}

static gboolean have_same_numbers(const void *first, const void *second)
{
    const struct text_row *a = first, *b = second;
    if (!a->total || !b->total)
        return a->total == b->total;
    return tally_equals(a->total, b->total) && tally_equals(a->self, b->self) &&
           a->calls == b->calls;
}

static void add_cells(struct table *table, const struct text_row *row)
{
    if (g_hash_table_contains(table->cells, row))
        return;
    struct cells *cells = g_new0(struct cells, 1);
    spell_row(table, row, cells);
    g_hash_table_insert(table->cells, (void *)row, cells);
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        if (table->widths[column])
            table->widths[column] = MAX(table->widths[column], text_width(cells->of[column].text));
}

/* A column with no heading is left out. */
static void choose_headings(struct table *table)
{
    const struct profile *profile = table->tree->profile;
    struct cells *heading = &table->heading;
    const enum column first = table->layout->by_total ? COLUMN_TOTAL : COLUMN_SELF;
    SET_CELL(heading, first, "share");
    SET_CELL(heading, first + 1, "±se");
    SET_CELL(heading, COLUMN_INTERVAL, "95%% interval");
    SET_CELL(heading, COLUMN_SAMPLES, "samples");
    if (profile->mode == MODE_ALLOC) {
        SET_CELL(heading, COLUMN_WEIGHT, "bytes");
        SET_CELL(heading, COLUMN_CALLS, "calls");
    } else if (*profile->event) {
        SET_CELL(heading, COLUMN_WEIGHT, "%s",
                 strlen(profile->event) <= WIDEST_MODULE ? profile->event : "events");
    } else if (mode_waits(profile->mode) && measures_time(profile)) {
        SET_CELL(heading, COLUMN_WEIGHT, "time");
    }
    if (!table->layout->flat) {
        SET_CELL(heading, COLUMN_SELF, "self");
        SET_CELL(heading, COLUMN_SELF_ERROR, "±se");
        SET_CELL(heading, COLUMN_TOTAL, "total");
        SET_CELL(heading, COLUMN_TOTAL_ERROR, "±se");
    }
}

/* A share stands close to its error. */
static unsigned gap_after(size_t column)
{
    return column == COLUMN_SELF || column == COLUMN_TOTAL ? 1 : GAP;
}

static unsigned room_left(const struct table *table)
{
    unsigned used = table->module_width ? table->module_width + GAP : 0;
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        used += table->widths[column] ? table->widths[column] + gap_after(column) : 0;
    return table->options->width - MIN(used, table->options->width);
}

static void fit_columns(struct table *table)
{
    unsigned *widths = table->widths, wanted = table->name_width;
    const enum column second = table->layout->by_total ? COLUMN_SELF : COLUMN_TOTAL;
    /* The interval of a share follows from its error, but that of bytes does not. */
    const unsigned room_for_interval = table->layout->verbatim ? G_MAXUINT
                                       : table->tree->profile->mode == MODE_ALLOC
                                           ? 0
                                           : ROOM_FOR_NAMES * 3 / 2;
    const struct {
        unsigned *first, *second, room;
    } spare[] = {
        {&widths[COLUMN_INTERVAL], nullptr, room_for_interval},
        {&table->module_width, nullptr, ROOM_FOR_NAMES},
        {&widths[COLUMN_SAMPLES], nullptr, ROOM_FOR_NAMES * (table->layout->verbatim ? 2 : 1)},
        {&widths[COLUMN_INTERVAL], nullptr, ROOM_FOR_NAMES * 3 / 4},
        {&widths[second], &widths[second + 1], ROOM_FOR_NAMES / 2},
        {&widths[COLUMN_CALLS], nullptr, ROOM_FOR_NAMES / 2},
        {&widths[COLUMN_WEIGHT], nullptr, ROOM_FOR_NAMES / 2},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(spare); i++) {
        if (room_left(table) < MIN(wanted, spare[i].room))
            *spare[i].first = *(spare[i].second ?: spare[i].first) = 0;
    }
    table->name_width = MIN(wanted, room_left(table));
}

static void measure(struct table *table)
{
    unsigned deepest = 0;
    table->name_width = text_width(table->layout->heading);
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        table->widths[column] = text_width(table->heading.of[column].text);
    for (size_t i = 0; i < table->count; i++) {
        const struct text_row *row = &table->rows[i];
        add_cells(table, row);
        const unsigned name =
            2 * row->depth + text_width(row->name) + text_width(row->suffix ?: "");
        table->name_width = MAX(table->name_width, name);
        if (row->module && *row->module)
            table->module_width =
                CLAMP(text_width(row->module), MAX(table->module_width, text_width("module")),
                      WIDEST_MODULE);
        deepest = MAX(deepest, row->depth);
    }
    const unsigned wanted = table->name_width;
    if (table->options->width)
        fit_columns(table);
    else if (table->options->brief)
        table->name_width = MIN(table->name_width, WIDEST_BRIEF_NAME);
    const bool tight = table->options->width && table->name_width < wanted;
    table->indent_step = tight && 4 * deepest > table->name_width ? 1 : 2;
    table->most_indent =
        tight ? table->name_width / (table->name_width < ROOM_FOR_NAMES ? 4 : 2) : DEEPEST_INDENT;
}

/* Where there is no room to indent further, the depth stands as a number. */
static void append_indent(const struct table *table, unsigned depth, GString *line)
{
    const unsigned indent = depth * table->indent_step;
    if (indent <= table->most_indent)
        g_string_append_printf(line, "%*s", (int)indent, "");
    else
        g_string_append_printf(line, "%*u ", (int)table->most_indent, depth);
}

static char **fit_names(const struct table *table)
{
    g_autofree const char **names = g_new(const char *, table->count);
    g_autofree unsigned *widths = g_new(unsigned, table->count);
    g_autoptr(GString) indent = g_string_new(nullptr);
    for (size_t i = 0; i < table->count; i++) {
        const struct text_row *row = &table->rows[i];
        append_indent(table, row->depth, g_string_truncate(indent, 0));
        const unsigned taken = (unsigned)indent->len + text_width(row->suffix ?: "");
        names[i] = row->name;
        widths[i] = table->options->width || !row->depth
                        ? table->name_width - MIN(taken, table->name_width - 1)
                        : G_MAXUINT;
    }
    if (!table->layout->verbatim)
        return shorten_names(names, widths, table->count);
    char **clipped = g_new0(char *, table->count + 1);
    for (size_t i = 0; i < table->count; i++)
        clipped[i] = clip_text(names[i], widths[i]);
    return clipped;
}

static void pad(GString *line, unsigned used, unsigned width)
{
    for (; used < width; used++)
        g_string_append_c(line, ' ');
}

static void write_styled(const struct format_options *options, const char *style, const char *text,
                         size_t size, FILE *file)
{
    if (options->colour && style)
        fprintf(file, "\033[%sm%.*s\033[0m\n", style, (int)size, text);
    else
        fprintf(file, "%.*s\n", (int)size, text);
}

static void write_line(const struct table *table, const struct cells *cells,
                       const struct text_row *row, const char *style, FILE *file)
{
    static const enum column total_first[COLUMN_COUNT] = {
        COLUMN_TOTAL,  COLUMN_TOTAL_ERROR, COLUMN_INTERVAL, COLUMN_SAMPLES,
        COLUMN_WEIGHT, COLUMN_CALLS,       COLUMN_SELF,     COLUMN_SELF_ERROR};
    g_autoptr(GString) line = g_string_sized_new(200);
    for (enum column place = 0; place < COLUMN_COUNT; place++) {
        const enum column column = table->layout->by_total ? total_first[place] : place;
        if (!table->widths[column])
            continue;
        const char *text = cells->of[column].text;
        const bool left = column == COLUMN_SELF_ERROR || column == COLUMN_TOTAL_ERROR;
        const unsigned used = text_width(text);
        pad(line, used, left ? 0 : table->widths[column]);
        g_string_append(line, text);
        pad(line, used, left ? table->widths[column] : 0);
        pad(line, 0, gap_after(column));
    }
    const size_t start = line->len;
    append_indent(table, row->depth, line);
    g_string_append(g_string_append(line, row->name), row->suffix ?: "");
    if (table->module_width && row->module && *row->module) {
        g_autofree char *module =
            clip_text(row->module, table->options->width ? table->module_width : G_MAXUINT);
        pad(line, text_width(line->str + start),
            MIN(table->name_width, table->options->width ?: WIDEST_ALIGNED_NAME));
        pad(line, 0, GAP);
        g_string_append(line, module);
    }
    write_styled(table->options, style, line->str, strlen(g_strchomp(line->str)), file);
}

bool write_rows(const struct tree *tree, const struct format_options *options,
                const struct layout *layout, const GArray *rows, FILE *file)
{
    g_autoptr(GHashTable) cells =
        g_hash_table_new_full(hash_numbers, have_same_numbers, nullptr, g_free);
    struct table table = {
        tree,          options, layout, (const struct text_row *)rows->data, .count = rows->len,
        .cells = cells};
    choose_headings(&table);
    measure(&table);

    g_auto(GStrv) names = fit_names(&table);
    g_autofree char *heading = clip_text(layout->heading, table.name_width);
    write_line(&table, &table.heading, &(struct text_row){.name = heading, .module = "module"}, "1",
               file);
    for (size_t i = 0; i < table.count && !ferror(file); i++) {
        struct text_row row = table.rows[i];
        row.name = names[i];
        write_line(&table, g_hash_table_lookup(cells, &row), &row,
                   row.total && is_noise(row.total) ? "2" : nullptr, file);
    }
    return table.noise;
}

void write_legend(const struct format_options *options, bool noise, FILE *file)
{
    g_autofree char *legend = g_strconcat(
        "± is one standard error, in percentage points.",
        noise ? " " NOISE_MARK " marks noise: under " G_STRINGIFY(NOISE_HITS) " samples." : nullptr,
        nullptr);
    write_paragraph(options, "2", legend, file);
}

void write_paragraph(const struct format_options *options, const char *style, const char *text,
                     FILE *file)
{
    while (*text) {
        const char *end = text + text_fitting(text, options->width ?: G_MAXUINT);
        const char *space = *end ? memrchr(text, ' ', (size_t)(end - text) + 1) : nullptr;
        end = space && space > text ? space : MAX(end, g_utf8_next_char(text));
        write_styled(options, style, text, (size_t)(end - text), file);
        text = end + (*end == ' ');
    }
}
