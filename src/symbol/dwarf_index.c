/* Code is a tree of scopes: units hold functions, and functions hold inlined calls. A scope's
 * children are read when an address first falls in it. */
#include "dwarf_index.h"

#include "die_names.h"
#include "die_walk.h"
#include "dwarf_open.h"
#include "line_table.h"
#include "ranges.h"

#include <dwarf.h>

struct scope {
    Dwarf_Die die;
    struct ranges children;   /* values are offsets of entries from `die` */
    struct source_frame self; /* its name, and the place that calls it */
};

struct unit {
    struct scope scope;
    bool searched_types;
    struct line_table *lines; /* or NULL */
};

struct dwarf_index {
    struct debug_search *search;
    const struct module *module;
    struct dwarf_files files;
    struct line_sections lines;
    struct die_names *names;
    struct ranges unit_ranges; /* values index unit_offsets */
    struct {
        Dwarf_Off *rows;
        uint32_t count, capacity;
    } unit_offsets;
    bool all_units_listed;
    GHashTable *units;  /* by offset */
    GHashTable *scopes; /* by the entry's address */
};

static void scope_destroy(void *scope)
{
    ranges_deinit(&((struct scope *)scope)->children);
    g_free(scope);
}

static void unit_destroy(void *opaque)
{
    struct unit *unit = opaque;
    g_clear_pointer(&unit->lines, line_table_destroy);
    scope_destroy(unit);
}

/* Linkers leave the ranges of discarded functions at or near address 0. */
static void add_die_ranges(const struct dwarf_index *index, struct ranges *ranges, Dwarf_Die *die,
                           uint32_t value)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start >= index->lines.code_start && end > start)
            ranges_add(ranges, start, end - start, value);
}

static void list_units_in_aranges(struct dwarf_index *index)
{
    Dwarf_Aranges *aranges;
    size_t count = 0;
    if (dwarf_getaranges(index->files.main.dwarf, &aranges, &count) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start;
        Dwarf_Word size;
        Dwarf_Off offset;
        dwarf_getarangeinfo(dwarf_onearange(aranges, i), &start, &size, &offset);
        if (start < index->lines.code_start)
            continue;
        ranges_add(&index->unit_ranges, start, size, index->unit_offsets.count);
        TABLE_APPEND(index->unit_offsets, offset);
    }
    ranges_sort(&index->unit_ranges);
}

/* clang leaves its units out of .debug_aranges. */
static void list_other_units(struct dwarf_index *index)
{
    index->all_units_listed = true;
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < index->unit_offsets.count; i++)
        g_hash_table_add(listed, GSIZE_TO_POINTER(index->unit_offsets.rows[i]));
    Dwarf *dwarf = index->files.main.dwarf;
    size_t header;
    for (Dwarf_Off at = 0, next; !dwarf_nextcu(dwarf, at, &next, &header, NULL, NULL, NULL);
         at = next) {
        Dwarf_Die die;
        if (g_hash_table_contains(listed, GSIZE_TO_POINTER(at + header)) ||
            !dwarf_offdie(dwarf, at + header, &die))
            continue;
        add_die_ranges(index, &index->unit_ranges, &die, index->unit_offsets.count);
        TABLE_APPEND(index->unit_offsets, at + header);
    }
    ranges_sort(&index->unit_ranges);
}

static struct cursor bytes_of(Elf *elf, const char *name)
{
    const struct section section = section_named(elf, name);
    return section_bytes(&section);
}

struct dwarf_index *dwarf_index_create(struct debug_search *search, const struct module *module,
                                       const struct module *debug)
{
    g_autoptr(GError) error = NULL;
    struct dwarf_files files = {0};
    if (!dwarf_files_open(&files, search, module, debug, &error)) {
        notes_add(search->notes, NOTE_INFO,
                  "%s has no inlined frames or lines: its debug information cannot be read (%s)",
                  module->path, error->message);
        dwarf_files_close(&files);
        return NULL;
    }
    struct dwarf_index *index = g_new(struct dwarf_index, 1);
    *index = (struct dwarf_index){
        .search = search,
        .module = module,
        .files = files,
        .lines = {bytes_of(files.main.elf, ".debug_line"),
                  bytes_of(files.main.elf, ".debug_line_str"),
                  bytes_of(files.main.elf, ".debug_str"), UINT64_MAX, g_string_chunk_new(4096)},
        .names = die_names_create(),
        .units = g_hash_table_new_full(NULL, NULL, NULL, unit_destroy),
        .scopes = g_hash_table_new_full(NULL, NULL, NULL, scope_destroy),
    };
    for (struct section section = {0}; section_next(debug->names_elf, &section);)
        if (section_is_code(&section))
            index->lines.code_start = MIN(index->lines.code_start, section.header.sh_addr);
    list_units_in_aranges(index);
    return index;
}

void dwarf_index_destroy(struct dwarf_index *index)
{
    g_hash_table_unref(index->scopes);
    g_hash_table_unref(index->units);
    g_free(index->unit_offsets.rows);
    ranges_deinit(&index->unit_ranges);
    die_names_destroy(index->names);
    g_string_chunk_free(index->lines.paths);
    dwarf_files_close(&index->files);
    g_free(index);
}

struct reading {
    const struct dwarf_index *index;
    struct scope *scope;
};

static void add_child(const struct reading *reading, Dwarf_Die *die)
{
    const ptrdiff_t offset = (char *)die->addr - (char *)reading->scope->die.addr;
    if (offset <= UINT32_MAX)
        add_die_ranges(reading->index, &reading->scope->children, die, (uint32_t)offset);
}

static bool visit_everything(Dwarf_Die *die, void *reading)
{
    if (dwarf_tag(die) == DW_TAG_subprogram && !dwarf_hasattr(die, DW_AT_declaration))
        add_child(reading, die);
    return true;
}

static bool visit_namespaces(Dwarf_Die *die, void *reading)
{
    visit_everything(die, reading);
    return dwarf_tag(die) == DW_TAG_namespace;
}

static bool visit_calls(Dwarf_Die *die, void *reading)
{
    const int tag = dwarf_tag(die);
    if (tag == DW_TAG_inlined_subroutine)
        add_child(reading, die);
    return tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

static void read_children(const struct dwarf_index *index, struct scope *scope, die_visitor *visit)
{
    scope->children.count = 0;
    die_walk(&scope->die, visit, &(struct reading){index, scope});
    ranges_sort(&scope->children);
}

static struct unit *read_unit(struct dwarf_index *index, Dwarf_Off offset)
{
    struct unit *unit = g_new0(struct unit, 1);
    Dwarf_Die die;
    unit->searched_types = true;
    if (!dwarf_offdie(index->files.main.dwarf, offset, &die))
        return unit;
    if (!index->search->options->no_lines)
        unit->lines = line_table_create(&index->lines, &die);
    if (!dwarf_unit_contents(&die, &unit->scope.die)) {
        notes_add(index->search->notes, NOTE_INFO,
                  "%s lacks inlined frames: its .dwo files are not where they were built",
                  index->module->path);
        return unit;
    }
    unit->searched_types = false;
    read_children(index, &unit->scope, visit_namespaces);
    return unit;
}

static struct unit *unit_at(struct dwarf_index *index, uint64_t address)
{
    const struct range *range = ranges_find(&index->unit_ranges, address);
    if (!range && !index->all_units_listed) {
        list_other_units(index);
        range = ranges_find(&index->unit_ranges, address);
    }
    if (!range)
        return NULL;
    const Dwarf_Off offset = index->unit_offsets.rows[range->value];
    struct unit *unit = g_hash_table_lookup(index->units, GSIZE_TO_POINTER(offset));
    if (!unit) {
        unit = read_unit(index, offset);
        g_hash_table_insert(index->units, GSIZE_TO_POINTER(offset), unit);
    }
    /* Most of a unit is types, and few functions stand inside a type or another function. */
    if (!unit->searched_types && !ranges_find(&unit->scope.children, address)) {
        unit->searched_types = true;
        read_children(index, &unit->scope, visit_everything);
    }
    return unit;
}

static struct scope *child_at(struct dwarf_index *index, const struct unit *unit,
                              const struct scope *parent, uint64_t address)
{
    const struct range *range = ranges_find(&parent->children, address);
    if (!range)
        return NULL;
    void *entry = (char *)parent->die.addr + range->value;
    struct scope *scope = g_hash_table_lookup(index->scopes, entry);
    if (scope)
        return scope;
    scope = g_new0(struct scope, 1);
    g_hash_table_insert(index->scopes, entry, scope);
    scope->die = (Dwarf_Die){.addr = entry, .cu = parent->die.cu};
    read_children(index, scope, visit_calls);
    if (parent == &unit->scope)
        return scope;
    die_name(index->names, &scope->die, &scope->self);
    if (unit->lines) {
        scope->self.file = line_table_file(unit->lines, die_number(&scope->die, DW_AT_call_file));
        scope->self.line = (uint32_t)die_number(&scope->die, DW_AT_call_line);
    }
    return scope;
}

void dwarf_index_describe(struct dwarf_index *index, uint64_t address, struct source_frames *frames)
{
    const struct unit *unit = unit_at(index, address);
    if (!unit)
        return;
    struct scope *scope = child_at(index, unit, &unit->scope, address);
    if (scope && !frames->rows[0].name)
        die_name(index->names, &scope->die, &frames->rows[0]);
    /* A call with no name counts as part of its caller, which stays at the line of that call. */
    bool placed = false;
    while (scope && (scope = child_at(index, unit, scope, address))) {
        const struct source_frame *call = &scope->self;
        if (!placed) {
            frames->rows[frames->count - 1].file = call->file;
            frames->rows[frames->count - 1].line = call->line;
        }
        placed = !call->name;
        if (call->name)
            TABLE_APPEND(*frames, (struct source_frame){.name = call->name, .form = call->form});
    }
    if (unit->lines && !placed)
        line_table_find(unit->lines, address, &frames->rows[frames->count - 1]);
}
