#include <errbar/base.h>

/* Line separators and direction overrides rearrange a terminal's text as control bytes do. */
static bool is_control(gunichar c)
{
    return g_unichar_iscntrl(c) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

bool text_is_clean(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    if (!g_utf8_validate(text, -1, nullptr))
        return false;
    for (; *text; text = g_utf8_next_char(text))
        if (is_control(g_utf8_get_char(text)))
            return false;
    return true;
}

char *text_clean(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *clean = g_string_sized_new(strlen(valid));
    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        const gunichar c = g_utf8_get_char(next);
        g_string_append_unichar(clean, is_control(c) ? '?' : c);
    }
    return g_string_free(clean, false);
}
