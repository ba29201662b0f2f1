#include "naming.h"

#include "demangle.h"

#include <inttypes.h>

struct known_function {
    struct function_key {
        const char *name, *file;
        uint64_t offset;
        uint32_t module, form;
    } key;
    uint32_t function;
};

static bool is_known(const void *rows, uint32_t row, const void *key)
{
    return !memcmp(&((const struct known_function *)rows)[row].key, key,
                   sizeof(struct function_key));
}

static uint32_t make_function(struct naming *naming, uint32_t module, enum code_kind kind,
                              const struct source_frame *frame)
{
    if (!naming->text)
        naming->text = g_string_new(nullptr);
    GString *text = naming->text;
    if (frame->form == NAME_OFFSET) {
        char offset[sizeof "+0x" + 16];
        g_snprintf(offset, sizeof offset, "+0x%" PRIx64, frame->offset);
        g_string_append(g_string_assign(text, naming->profile->modules.rows[module].name), offset);
    } else if (frame->form == NAME_PLAIN) {
        shorten_name(g_string_assign(text, frame->name), frame->name);
    } else {
        demangle(text, frame->name, naming->signatures);
        if (frame->form == NAME_STUB)
            g_string_append(text, "@plt");
    }
    return profile_function(naming->profile,
                            &(struct profile_function){text->str, frame->file, module, kind});
}

static uint32_t function_of(struct naming *naming, uint32_t module, enum code_kind kind,
                            const struct source_frame *frame)
{
    const struct function_key key = {frame->name, frame->file, frame->offset, module, frame->form};
    const uint64_t hash =
        hash_mix(hash_mix((uintptr_t)key.name + key.offset) + (uintptr_t)key.file + module);
    const uint32_t row = row_index_intern(&naming->index, hash, &key, is_known, naming->known.rows,
                                          naming->known.count);
    if (row == naming->known.count)
        TABLE_APPEND(naming->known,
                     (struct known_function){key, make_function(naming, module, kind, frame)});
    return naming->known.rows[row].function;
}

static void set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                      uint32_t count)
{
    /* The profile never reuses the rows of replaced lines, and retries mostly change nothing. */
    const struct profile_location *old = &profile->locations.rows[location];
    if (old->line_count != count ||
        memcmp(&profile->lines.rows[old->first_line], lines, count * sizeof *lines) != 0)
        profile_set_lines(profile, location, lines, count);
}

void name_location(struct naming *naming, uint32_t location, enum code_kind kind,
                   const struct source_frame *frames, uint32_t count)
{
    const uint32_t module = naming->profile->locations.rows[location].module;
    naming->lines.count = 0;
    for (uint32_t i = 0; i < count; i++)
        TABLE_APPEND(
            naming->lines,
            (struct profile_line){function_of(naming, module, kind, &frames[i]), frames[i].line});
    set_lines(naming->profile, location, naming->lines.rows, count);
}

void label_location(struct naming *naming, uint32_t location, enum code_kind kind, const char *text)
{
    const struct source_frame frame = {.name = text, .form = NAME_PLAIN};
    const uint32_t module = naming->profile->locations.rows[location].module;
    const struct profile_line line = {.function = make_function(naming, module, kind, &frame)};
    set_lines(naming->profile, location, &line, 1);
}

void naming_forget(struct naming *naming)
{
    g_free(naming->known.rows);
    g_free(naming->lines.rows);
    row_index_deinit(&naming->index);
    if (naming->text)
        g_string_free(naming->text, true);
    *naming = (struct naming){.profile = naming->profile, .signatures = naming->signatures};
}
