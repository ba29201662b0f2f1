/* Imports a pprof file's mappings, functions and locations, each when a stack first uses it. */
#include "dialect.h"
#include "reader.h"

#include <inttypes.h>

#define INDEX_BY_ID(reader, table)                                                                 \
    do {                                                                                           \
        (reader)->table = g_hash_table_new(g_int64_hash, g_int64_equal);                           \
        for (size_t i = 0; i < (reader)->file->n_##table; i++)                                     \
            if (!g_hash_table_insert((reader)->table, &(reader)->file->table[i]->id,               \
                                     (reader)->file->table[i]))                                    \
                reader_damaged(reader, "two " #table " have the same id");                         \
    } while (0)

void reader_index_frames(struct reader *reader)
{
    INDEX_BY_ID(reader, mappings);
    INDEX_BY_ID(reader, functions);
    INDEX_BY_ID(reader, locations);
    reader->imported = g_hash_table_new(g_int64_hash, g_int64_equal);
}

void reader_free_frames(struct reader *reader)
{
    g_hash_table_unref(reader->mappings);
    g_hash_table_unref(reader->functions);
    g_hash_table_unref(reader->locations);
    g_hash_table_unref(reader->imported);
}

static enum code_kind kind_of(const char *system_name, const char *path)
{
    for (enum code_kind kind = CODE_KERNEL; kind < CODE_KIND_COUNT; kind++)
        if (g_str_has_suffix(system_name, system_name_endings[kind]))
            return kind;
    return g_str_has_prefix(path, "[kernel.kallsyms]") ? CODE_KERNEL : CODE_NATIVE;
}

static struct profile_line import_line(struct reader *reader, const Pb__Line *line, uint32_t module)
{
    const Pb__Function *function = g_hash_table_lookup(reader->functions, &line->function_id);
    if (!function) {
        reader_damaged(reader, "function %" PRIu64 " is missing", line->function_id);
        return (struct profile_line){};
    }
    const char *name = reader_string(reader, function->name);
    const char *system_name = reader_string(reader, function->system_name);
    const bool path_tells = reader->foreign && module != NO_ID;
    const struct profile_function row = {
        .name = *name || !reader->foreign ? name
                : *system_name            ? system_name
                                          : "[unknown]",
        .file = reader_string(reader, function->file),
        .module = module,
        .kind = kind_of(system_name, path_tells ? reader->profile->modules.rows[module].path : ""),
    };
    return (struct profile_line){profile_function(reader->profile, &row),
                                 (uint32_t)CLAMP(line->line, 0, UINT32_MAX)};
}

/* Some tools leave locations without names. */
static struct profile_line line_for_address(struct reader *reader, uint64_t address,
                                            const Pb__Mapping *mapping, uint32_t module)
{
    g_autofree char *name =
        mapping ? g_strdup_printf("%s+0x%" PRIx64, reader->profile->modules.rows[module].name,
                                  address - mapping->start + mapping->offset)
                : g_strdup_printf("0x%" PRIx64, address);
    const struct profile_function row = {.name = name, .module = module};
    return (struct profile_line){.function = profile_function(reader->profile, &row)};
}

static uint32_t import_location(struct reader *reader, const Pb__Location *location)
{
    const Pb__Mapping *mapping = g_hash_table_lookup(reader->mappings, &location->mapping_id);
    const uint32_t module =
        mapping ? profile_module(reader->profile, reader_string(reader, mapping->path),
                                 reader_string(reader, mapping->build_id))
                : NO_ID;
    const size_t count = MAX(location->n_lines, 1);
    g_autofree struct profile_line *lines = g_new(struct profile_line, count);
    for (size_t i = 0; i < location->n_lines; i++)
        lines[count - 1 - i] = import_line(reader, location->lines[i], module);
    if (!location->n_lines)
        lines[0] = line_for_address(reader, location->address, mapping, module);

    /* Other tools save run-time addresses, which a later search for symbols would misread. */
    const uint32_t id =
        profile_add_location(reader->profile, module, reader->foreign ? 0 : location->address);
    profile_set_lines(reader->profile, id, lines, (uint32_t)count);
    return id;
}

static uint32_t location_with_id(struct reader *reader, uint64_t file_id)
{
    const guint known = GPOINTER_TO_UINT(g_hash_table_lookup(reader->imported, &file_id));
    if (known)
        return known - 1;
    Pb__Location *location = g_hash_table_lookup(reader->locations, &file_id);
    if (!location) {
        reader_damaged(reader, "location %" PRIu64 " is missing", file_id);
        return NO_ID;
    }
    const uint32_t id = import_location(reader, location);
    g_hash_table_insert(reader->imported, &location->id, GUINT_TO_POINTER(id + 1));
    return id;
}

uint32_t reader_stack(struct reader *reader, const uint64_t *location_ids, size_t count)
{
    struct profile *profile = reader->profile;
    uint32_t stack = NO_ID;
    for (size_t depth = 0; count--;) {
        const uint32_t location = location_with_id(reader, location_ids[count]);
        if (reader->error)
            return NO_ID;
        const uint32_t frames = profile->locations.rows[location].line_count;
        const uint32_t unused = profile->stacks.count;
        stack = profile_stack(profile, stack, location);
        reader->distinct_frames += stack == unused ? frames : 0;
        depth += frames;
        if (depth > PPROF_MAX_DEPTH)
            reader_fail(reader, "a stack is deeper than the limit of %d frames", PPROF_MAX_DEPTH);
        if (reader->distinct_frames > PPROF_MAX_DISTINCT_FRAMES)
            reader_fail(reader, "the call tree is larger than the limit of %d frames",
                        PPROF_MAX_DISTINCT_FRAMES);
    }
    return stack;
}
