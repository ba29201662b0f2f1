#include "symbol_support.h"

#include "symbol/sections.h"

#include <stdlib.h>

static struct bench the_bench;
static GPtrArray *opened;
static const char *heard;

static void bench_stop(void)
{
    symbolizer_destroy(the_bench.symbolizer);
    profile_destroy(the_bench.profile);
    g_clear_pointer(&the_bench.notes, notes_destroy);
}

struct bench *bench_start(const struct symbol_options *options)
{
    bench_stop();
    the_bench.notes = notes_create();
    the_bench.profile = profile_create(MODE_CPU);
    the_bench.symbolizer =
        symbolizer_create(options ? options : &(struct symbol_options){}, the_bench.notes);
    symbolizer_begin(the_bench.symbolizer, the_bench.profile);
    return &the_bench;
}

struct module *bench_open(const char *path)
{
    struct module *module = module_open(*path == '/' ? path : format("%s/%s", scratch(), path));
    ck_assert_msg(module, "cannot open %s", path);
    if (!opened)
        opened = g_ptr_array_new();
    g_ptr_array_add(opened, module);
    return module;
}

uint64_t probe(const struct module *module, uint32_t number)
{
    const struct section section = section_named(module->names_elf, ".probes");
    struct cursor bytes = section_bytes(&section);
    for (uint64_t field = section.header.sh_addr + 4; cursor_left(&bytes); field += 8) {
        const uint32_t found = cursor_u32(&bytes);
        const int32_t distance = (int32_t)cursor_u32(&bytes);
        if (found == number)
            return field + (uint64_t)distance;
    }
    ck_abort_msg("%s has no probe %u", module->path, number);
}

char *location_text(const struct profile *profile, uint32_t location)
{
    const struct profile_location *row = &profile->locations.rows[location];
    char *text = format("%s", "");
    for (uint32_t i = 0; i < row->line_count; i++) {
        const struct profile_line *line = &profile->lines.rows[row->first_line + i];
        text = format("%s%s%s%s", text, i ? ";" : "", profile->functions.rows[line->function].name,
                      line->line ? format(":%u", line->line) : "");
    }
    return text;
}

char *describe(struct bench *bench, struct module *module, uint64_t address)
{
    const uint32_t location =
        symbolizer_locate(bench->symbolizer, &(struct frame){module, address}, now_ns());
    symbolizer_resolve(bench->symbolizer, true);
    return location_text(bench->profile, location);
}

char *describe_probe(struct bench *bench, struct module *module, uint32_t number)
{
    return describe(bench, module, probe(module, number));
}

static void hear(enum note_level level, const char *text)
{
    heard = format("%s%s: %s\n", heard, level == NOTE_WARNING ? "warning" : "note", text);
}

char *notes_text(struct notes *notes)
{
    heard = "";
    notes_flush(notes, hear);
    return format("%s", heard);
}

void build_shop(const char *compiler_and_flags)
{
    run_ok("cp %s shop",
           fixture("shop", "cd $(dirname $OUT); %s " SHOP_SOURCE " -o $OUT", compiler_and_flags));
}
