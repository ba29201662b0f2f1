/* Making and reading the text that tests pass around. */
#include "runner.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void *keep(void *memory)
{
    static GPtrArray *kept;
    if (!kept)
        kept = g_ptr_array_new();
    g_ptr_array_add(kept, memory);
    return memory;
}

char *format(const char *format, ...)
{
    return VFORMAT(format);
}

char *read_file(const char *path)
{
    char *text = nullptr;
    const char *full = g_path_is_absolute(path) ? path : format("%s/%s", scratch(), path);
    ck_assert_msg(g_file_get_contents(full, &text, nullptr, nullptr), "cannot read %s", full);
    return keep(text);
}

char *write_file(const char *name, const char *text)
{
    char *path = format("%s/%s", scratch(), name);
    ck_assert(g_file_set_contents(path, text, -1, nullptr));
    return path;
}

long folded_count(const char *folded, const char *pattern)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, nullptr);
    ck_assert_msg(regex, "bad pattern %s", pattern);
    g_auto(GStrv) lines = g_strsplit_set(folded, "\n", -1);
    long sum = 0;
    for (char **line = lines; *line && **line; line++) {
        char *space = strrchr(*line, ' ');
        ck_assert_msg(space, "not a folded line: %.300s", *line);
        *space = '\0';
        if (g_regex_match(regex, *line, 0, nullptr))
            sum += strtol(space + 1, nullptr, 10);
    }
    return sum;
}

double folded_share(const char *folded, const char *pattern)
{
    const long observed = folded_count(folded, "") - folded_count(folded, "\\[unsampled\\]");
    ck_assert_msg(observed > 0, "no samples in:\n%.3000s", folded);
    return (double)folded_count(folded, pattern) / (double)observed;
}

json_object *json_parse(const char *text)
{
    json_object *root = json_tokener_parse(text);
    ck_assert_msg(root, "not JSON:\n%.3000s", text);
    return keep(root);
}

double json_number(json_object *root, const char *pointer)
{
    json_object *value = nullptr;
    ck_assert_msg(json_pointer_get(root, pointer, &value) == 0 && value, "no %s", pointer);
    return json_object_get_double(value);
}
