/* Fitting names into columns. */
#include "private.h"

#define ELLIPSIS "…"

enum { DEEPEST_KEPT_NESTING = 3, LONGEST_HINT = 16 };

static unsigned char_width(const char *at)
{
    if ((unsigned char)*at < 0x80)
        return 1;
    const gunichar c = g_utf8_get_char(at);
    return g_unichar_iszerowidth(c) ? 0 : g_unichar_iswide(c) ? 2 : 1;
}

unsigned text_width(const char *text)
{
    unsigned width = 0;
    for (; *text; text = g_utf8_next_char(text))
        width += char_width(text);
    return width;
}

size_t text_fitting(const char *text, unsigned width)
{
    const char *at = text;
    for (; *at && char_width(at) <= width; at = g_utf8_next_char(at))
        width -= char_width(at);
    return (size_t)(at - text);
}

char *clip_text(const char *text, unsigned width)
{
    if (text_width(text) <= width)
        return g_strdup(text);
    return g_strdup_printf("%.*s" ELLIPSIS, (int)text_fitting(text, MAX(width, 1) - 1), text);
}

/* The bytes at `at` that are angle brackets and yet open or close nothing. */
static size_t operator_size(const char *name, const char *at)
{
    static const char *const operators[] = {"<=>", "<<", ">>", "<", ">"};
    const size_t keyword = strlen("operator");
    if (g_str_has_prefix(at, "->"))
        return 2;
    if ((size_t)(at - name) < keyword || !g_str_has_prefix(at - keyword, "operator"))
        return 0;
    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++)
        if (!strncmp(at, operators[i], strlen(operators[i])))
            return strlen(operators[i]);
    return 0;
}

/* Leaves out template arguments that are nested more than `kept` deep. */
static char *collapse_templates(const char *name, unsigned kept)
{
    GString *result = g_string_new(nullptr);
    unsigned depth = 0;
    for (const char *at = name; *at;) {
        const size_t plain = *at == '<' || *at == '>' || *at == '-' ? operator_size(name, at) : 0;
        depth -= !plain && *at == '>' && depth;
        if (depth <= kept)
            g_string_append_len(result, at, (gssize)MAX(plain, 1));
        /* A bracket at the start, as in Rust's <T as Trait>::method, holds the name itself. */
        if (!plain && *at == '<' && at > name && depth++ == kept)
            g_string_append(result, ELLIPSIS);
        at += MAX(plain, 1);
    }
    return g_string_free(result, false);
}

/* The end of a name says more than its start. */
static char *cut_middle(const char *name, unsigned width)
{
    const unsigned room = MAX(width, 1) - 1;
    const char *tail = name + strlen(name);
    for (unsigned left = room - room / 3; tail > name;) {
        const char *before = g_utf8_prev_char(tail);
        if (char_width(before) > left)
            break;
        left -= char_width(before);
        tail = before;
    }
    return g_strdup_printf("%.*s" ELLIPSIS "%s", (int)text_fitting(name, room / 3), name, tail);
}

/* The symbolizer cuts the middle from a huge name and ends it in "#HASH". Its brackets no longer
 * pair up, so all that lies between the outermost two goes. Gives nullptr for any other name. */
static char *collapse_cut_name(const char *name)
{
    const char *open = strchr(name, '<'), *cut = strstr(name, "...");
    const char *close = strrchr(name, '>'), *hash = strrchr(name, '#');
    if (!open || !cut || !close || !hash || open > cut || cut > close || close > hash)
        return nullptr;
    return g_strdup_printf("%.*s<" ELLIPSIS "%.*s", (int)(open - name), name, (int)(hash - close),
                           close);
}

static char *shorten(const char *whole, unsigned width)
{
    g_autofree char *collapsed = text_width(whole) > width ? collapse_cut_name(whole) : nullptr;
    const char *name = collapsed ?: whole;
    char *shorter = g_strdup(name);
    for (unsigned kept = DEEPEST_KEPT_NESTING + 1; text_width(shorter) > width; kept--) {
        g_autofree char *longer = shorter;
        if (!kept)
            return cut_middle(longer, width);
        shorter = collapse_templates(name, kept - 1);
    }
    return shorter;
}

static char *shorten_with_hint(const char *name, unsigned width, const char *hint)
{
    if (text_width(hint) >= width)
        return shorten(name, width);
    g_autofree char *rest = shorten(name, width - text_width(hint));
    return g_strconcat(rest, hint, nullptr);
}

/* The word of `name` in which it first differs from `other`, as " {word}". */
static char *hint_at_difference(const char *name, const char *other, unsigned width)
{
    const int longest = (int)MIN(LONGEST_HINT, width / 3);
    const char *at = name;
    while (*at && *at == other[at - name])
        at++;
    const char *start = at, *end = at;
    while (start > name && at - start < longest / 2 && g_ascii_isalnum(start[-1]))
        start--;
    while (end - start < longest && (g_ascii_isalnum(*end) || *end == '_'))
        end++;
    return end > start ? g_strdup_printf(" {%.*s}", (int)(end - start), start) : g_strdup("");
}

/* Maps each short name to one full name that has it, and notes a second in `rivals`. */
static void find_rivals(const char *const *names, char **shorter, size_t count, const char **rivals)
{
    g_autoptr(GHashTable) first = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) second = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < count; i++) {
        const char *known = g_hash_table_lookup(first, shorter[i]);
        if (!known || !g_str_equal(known, names[i]))
            g_hash_table_insert(known ? second : first, shorter[i], (char *)names[i]);
    }
    for (size_t i = 0; i < count; i++) {
        rivals[i] = g_hash_table_lookup(first, shorter[i]);
        if (g_str_equal(rivals[i], names[i]))
            rivals[i] = g_hash_table_lookup(second, shorter[i]);
    }
}

char **shorten_names(const char *const *names, const unsigned *widths, size_t count)
{
    char **shorter = g_new0(char *, count + 1);
    bool changed = false;
    for (size_t i = 0; i < count; i++) {
        shorter[i] = shorten(names[i], widths[i]);
        changed |= !g_str_equal(shorter[i], names[i]);
    }
    g_autofree const char **rivals = g_new(const char *, count);
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    /* Names that became alike first get the word that tells them apart, and failing that a number.
     */
    for (int pass = 0; changed && pass < 2; pass++) {
        find_rivals(names, shorter, count, rivals);
        for (size_t i = 0; i < count; i++) {
            if (!rivals[i] || g_str_equal(shorter[i], names[i]))
                continue;
            if (pass && !g_hash_table_contains(numbers, names[i]))
                g_hash_table_insert(numbers, (char *)names[i],
                                    GUINT_TO_POINTER(g_hash_table_size(numbers) + 1));
            g_autofree char *hint =
                pass ? g_strdup_printf(" #%u",
                                       GPOINTER_TO_UINT(g_hash_table_lookup(numbers, names[i])))
                     : hint_at_difference(names[i], rivals[i], widths[i]);
            g_free(shorter[i]);
            shorter[i] = shorten_with_hint(names[i], widths[i], hint);
        }
    }
    return shorter;
}
