#include "cli.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

void usage_error(const struct argp_state *state, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *clean = text_clean(text);
    g_free(text); /* no scope ends before the exit */
    argp_error(state, "%s", clean);
    exit(EXIT_USAGE);
}

uint64_t parse_time(const struct argp_state *state, const char *option, const char *text)
{
    static const struct {
        const char *suffix;
        double ns;
    } units[] = {{"", 1e9}, {"s", 1e9},  {"ms", 1e6},   {"us", 1e3},
                 {"ns", 1}, {"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
    char *suffix = nullptr;
    const double number = g_ascii_strtod(text, &suffix);
    for (size_t i = 0; suffix != text && i < G_N_ELEMENTS(units); i++)
        if (g_str_equal(suffix, units[i].suffix) && number >= 0 && number * units[i].ns < 1e18)
            return (uint64_t)llround(number * units[i].ns);
    usage_error(state, "%s takes a time such as 10, 10s, 500ms or 2m, not '%s'", option, text);
}

double parse_share(const struct argp_state *state, const char *option, const char *text)
{
    char *suffix = nullptr;
    const double number = g_ascii_strtod(text, &suffix);
    const bool percent = g_str_equal(suffix, "%");
    const double share = percent ? number / 100 : number;
    if (suffix == text || (*suffix && !percent) || !(share >= 0 && share <= 1))
        usage_error(state, "%s takes a share such as 2%% or 0.02, not '%s'", option, text);
    return share;
}

uint64_t parse_count(const struct argp_state *state, const char *option, const char *text,
                     uint64_t least, uint64_t most)
{
    guint64 count = 0;
    if (!g_ascii_string_to_unsigned(text, 10, least, most, &count, nullptr))
        usage_error(state,
                    "%s takes a whole number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT
                    ", not '%s'",
                    option, least, most, text);
    return count;
}

uint64_t parse_size(const struct argp_state *state, const char *option, const char *text)
{
    static const char *const units[][2] = {{"", "B"}, {"K", "KiB"}, {"M", "MiB"}, {"G", "GiB"}};
    char *suffix = nullptr;
    const double number = g_ascii_strtod(text, &suffix);
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        const double bytes = ldexp(number, 10 * (int)i);
        if ((!g_ascii_strcasecmp(suffix, units[i][0]) ||
             !g_ascii_strcasecmp(suffix, units[i][1])) &&
            bytes >= 1 && bytes <= 0x1p40)
            return (uint64_t)llround(bytes);
    }
    usage_error(state, "%s takes a size from 1 to 1024G, such as 4096, 64K or 2M, not '%s'", option,
                text);
}

size_t parse_choice(const struct argp_state *state, const char *option, const char *text,
                    const char *const *choices, size_t count)
{
    g_autoptr(GString) list = g_string_new(nullptr);
    for (size_t i = 0; i < count; i++) {
        if (g_str_equal(text, choices[i]))
            return i;
        g_string_append_printf(list, "%s%s", i ? ", " : "", choices[i]);
    }
    usage_error(state, "%s takes one of %s, not '%s'", option, list->str, text);
}

void clear_regex(const GRegex **regex)
{
    if (*regex)
        g_regex_unref((GRegex *)g_steal_pointer(regex));
}

void add_regex(const struct argp_state *state, const char *option, const char *text,
               const GRegex **regex)
{
    g_autofree char *pattern =
        *regex ? g_strconcat(g_regex_get_pattern(*regex), "|", text, nullptr) : g_strdup(text);
    g_autoptr(GError) error = nullptr;
    clear_regex(regex);
    *regex = g_regex_new(pattern, 0, 0, &error);
    if (!*regex)
        usage_error(state, "%s takes a regular expression: %s", option, error->message);
}

char *parse_function_name(char *text)
{
    if (g_regex_match_simple("._\\[[kij]\\]$", text, G_REGEX_RAW, 0))
        text[strlen(text) - strlen("_[k]")] = '\0';
    return text;
}
