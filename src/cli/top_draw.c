#include "top_draw.h"

#include <errbar/columns.h>

#include <curses.h>

enum {
    LINE_TITLE,
    LINE_HEADLINE,
    LINE_CLOCKS,
    LINE_VERDICT,
    LINE_SUBJECT,
    LINE_HEADING,
    LINE_ROWS
};
enum { NARROWEST_TABLE = 40 };

#define A_WARNING (A_BOLD | COLOR_PAIR(1))

static const char *const help[] = {
    "Up, Down, j, k     move; also PgUp, PgDn, Home and End",
    "Enter, Right       what the function calls",
    "c                  who calls the function",
    "Left, Esc          back",
    "s                  sort by self, total or name",
    "p, Space           pause the screen; the recording goes on",
    "r                  reset: forget all that has been recorded",
    "w                  write it all to errbar-DATE-TIME.pb.gz",
    "i                  the clocks, the verdict and the gaps in full",
    "o                  the command's output, and errbar's messages",
    "q                  quit, and end a launched command",
    "",
    "± is one standard error, in percentage points.",
    ("~ marks noise: under " G_STRINGIFY(NOISE_HITS) " samples."),
    nullptr,
};

int display_rows(void)
{
    return MAX(LINES - LINE_ROWS - 1, 1);
}

static void put(int line, attr_t style, const char *text)
{
    if (line >= LINES)
        return;
    g_autofree char *clean = text_clean(text);
    g_autofree char *fitted = clip_text(clean, (unsigned)COLS);
    attrset((int)style);
    mvhline(line, 0, ' ' | style, COLS);
    mvaddstr(line, 0, fitted);
}

/* Those on two topics, as one line. */
static void put_remarks(int line, const GArray *remarks, enum remark_topic first,
                        enum remark_topic last)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    for (guint i = 0; i < remarks->len; i++) {
        const struct remark *said = &g_array_index(remarks, struct remark, i);
        if (said->topic >= first && said->topic <= last)
            g_string_append_printf(text, "%s ", said->text);
    }
    put(line, A_NORMAL, g_strchomp(text->str));
}

static void append_share(GString *text, const struct tree *tree, const char *name,
                         const struct tally *tally)
{
    const struct estimate estimate = estimate_share(tally, &tree->total);
    g_string_append_printf(text, "%s %s ±%s  ", name, spell_share(estimate.share).text,
                           spell_error(estimate.se).text);
}

static void draw_remarks(const struct live_table *table)
{
    const struct tree *tree = table->tree;
    const bool narrowed = tree_is_narrowed(tree);
    put_remarks(LINE_HEADLINE, table->remarks, narrowed ? REMARK_SCOPE : REMARK_HEADLINE,
                narrowed ? REMARK_SCOPE : REMARK_HEADLINE);
    put_remarks(LINE_CLOCKS, table->remarks, REMARK_CLOCKS, REMARK_CLOCKS);
    put_remarks(LINE_VERDICT, table->remarks, REMARK_VERDICT, REMARK_VERDICT);
    if (mode_waits(tree->profile->mode)) {
        g_autoptr(GString) states = g_string_new(nullptr);
        for (size_t state = 0; state < STATE_COUNT; state++)
            if (tree->states[state].weight)
                append_share(states, tree, thread_state_names[state], &tree->states[state]);
        put(LINE_CLOCKS, A_NORMAL, g_strchomp(states->str));
    }
    for (guint i = table->remarks->len; i--;) {
        const struct remark *said = &g_array_index(table->remarks, struct remark, i);
        if (said->level == NOTE_WARNING)
            put(LINE_VERDICT, A_WARNING, said->text);
    }
}

static void draw_subject(const struct live_table *table)
{
    const struct table_level *level = live_table_level(table);
    if (level->relation == RELATION_ALL)
        return;
    g_autoptr(GString) shares = g_string_new(table->subject ? nullptr : "no samples");
    if (table->subject) {
        append_share(shares, table->tree, "self", &table->subject->self);
        append_share(shares, table->tree, "total", &table->subject->cumulative);
    }
    const int room = COLS - (int)text_width(g_strchomp(shares->str)) - (int)strlen("Callers of : ");
    g_auto(GStrv) name = shorten_names((const char *[]){level->subject.name},
                                       (const unsigned[]){(unsigned)MAX(room, 16)}, 1);
    g_autofree char *text =
        g_strdup_printf("%s of %s: %s", level->relation == RELATION_CALLERS ? "Callers" : "Callees",
                        *name, shares->str);
    put(LINE_SUBJECT, A_BOLD, text);
}

static const char *suffix_of(const struct tree_function *function)
{
    return function->role == ROLE_PROCESS  ? " (process)"
           : function->role == ROLE_THREAD ? " (thread)"
                                           : frame_suffix(function->kind, false);
}

/* The heading and then `count` rows, as the text report spells them. */
static char **spell_rows(const struct live_table *table, guint first, guint count)
{
    static const char *const headings[] = {
        [RELATION_ALL] = "function", [RELATION_CALLERS] = "caller", [RELATION_CALLEES] = "callee"};
    const enum table_relation relation = live_table_level(table)->relation;
    g_autoptr(GArray) rows = g_array_new(false, false, sizeof(struct text_row));
    for (guint i = first; i < first + count; i++) {
        const struct table_row *row = &g_array_index(table->rows, struct table_row, i);
        const struct text_row text = {&row->self, &row->total, .name = row->function->name,
                                      .suffix = suffix_of(row->function),
                                      .module = row->function->module};
        g_array_append_val(rows, text);
    }
    const struct layout layout = {headings[relation], .by_total = table->order == ORDER_TOTAL ||
                                                                  relation != RELATION_ALL};
    const struct format_options options = {.width = (unsigned)MAX(COLS, NARROWEST_TABLE)};
    g_autofree char *text = nullptr;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    write_rows(table->tree, &options, &layout, rows, file);
    fclose(file);
    return g_strsplit(text, "\n", -1);
}

static void draw_table(struct display *display, const struct live_table *table)
{
    draw_remarks(table);
    draw_subject(table);
    const guint count = MIN((guint)display_rows(), table->rows->len);
    if (!count)
        return;
    guint first = MIN(display->first_row, MIN(table->cursor, table->rows->len - count));
    first = display->first_row = MAX(first + count, table->cursor + 1) - count;
    g_auto(GStrv) lines = spell_rows(table, first, count);
    put(LINE_HEADING, A_BOLD, lines[0]);
    for (guint i = 0; i < count; i++) {
        const struct table_row *row = &g_array_index(table->rows, struct table_row, first + i);
        const attr_t style = row->total.hits < NOISE_HITS ? A_DIM : A_NORMAL;
        put(LINE_ROWS + (int)i, first + i == table->cursor ? A_REVERSE : style, lines[i + 1]);
    }
}

static void draw_lines(const char *const *lines)
{
    for (int i = 0; lines[i]; i++)
        put(LINE_HEADLINE + i, A_NORMAL, lines[i]);
}

static void draw_all_remarks(const GArray *remarks)
{
    g_autofree char *text = nullptr;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    for (guint i = 0; i < remarks->len; i++)
        write_paragraph(&(struct format_options){.width = (unsigned)COLS}, nullptr,
                        g_array_index(remarks, struct remark, i).text, file);
    fclose(file);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    draw_lines((const char *const *)lines);
}

static void draw_output(const struct capture *capture)
{
    g_auto(GStrv) lines = capture_tail(capture);
    const int hidden = (int)g_strv_length(lines) - MAX(LINES - 2, 0);
    draw_lines(*lines ? (const char *const *)lines + MAX(hidden, 0)
                      : (const char *[]){"There is no output yet.", nullptr});
}

static void draw_frame(const struct display *display, const struct live_table *table,
                       bool has_output)
{
    static const char *const orders[ORDER_COUNT] = {"self", "total", "name"};
    const bool has_subject = live_table_level(table)->relation != RELATION_ALL;
    g_autofree char *title = g_strdup_printf(
        "errbar top  %sby %s  %s", display->paused ? "PAUSED  " : "",
        orders[has_subject && table->order == ORDER_SELF ? ORDER_TOTAL : table->order],
        display->title);
    g_autofree char *keys = g_strconcat("? help  q quit  Enter callees  c callers  ",
                                        has_subject ? "Esc back" : "s sort", "  p pause  w write",
                                        has_output ? "  o output" : "  r reset", nullptr);
    put(LINE_TITLE, A_REVERSE, title);
    if (display->message)
        put(LINES - 1, A_WARNING, display->message);
    else
        put(LINES - 1, A_REVERSE, display->page == PAGE_TABLE ? keys : "Esc back  q quit");
}

void display_draw(struct display *display, const struct live_table *table,
                  const struct capture *capture)
{
    erase();
    if (display->page == PAGE_HELP)
        draw_lines(help);
    else if (display->page == PAGE_OUTPUT)
        draw_output(capture);
    else if (!table->tree)
        put(LINE_HEADLINE, A_NORMAL, "Waiting for the first samples.");
    else if (display->page == PAGE_REMARKS)
        draw_all_remarks(table->remarks);
    else
        draw_table(display, table);
    draw_frame(display, table, capture_size(capture) > 0);
    refresh();
}
