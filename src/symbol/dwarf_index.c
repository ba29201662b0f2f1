/* Code is a tree of scopes: units hold functions, and functions hold inlined calls. A scope's
 * children are read when an address first falls in it. */
#include "dwarf_index.h"

#include "die_names.h"
#include "die_walk.h"
#include "dwarf_open.h"
#include "line_table.h"
#include "unit_map.h"

#include <dwarf.h>

struct scope {
    Dwarf_Die die;
    struct ranges children;   /* values are offsets of entries from `die` */
    struct source_frame self; /* its name, and the place that calls it */
    bool is_part;             /* of its parent, and no call */
};

struct unit {
    struct scope scope;
    bool searched_types;
    struct line_table *lines; /* or nullptr */
};

struct dwarf_index {
    struct debug_search *search;
    const struct module *module;
    struct dwarf_files files;
    struct line_sections lines;
    struct die_names *names;
    struct unit_map unit_map;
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

static struct cursor bytes_of(Elf *elf, const char *name)
{
    const struct section section = section_named(elf, name);
    return section_bytes(&section);
}

struct dwarf_index *dwarf_index_create(struct debug_search *search, const struct module *module,
                                       const struct module *debug)
{
    g_autoptr(GError) error = nullptr;
    struct dwarf_files files = {};
    if (!dwarf_files_open(&files, search, module, debug, &error)) {
        notes_add(search->notes, NOTE_INFO,
                  "%s has no inlined frames or lines: its debug information cannot be read (%s)",
                  module->path, error->message);
        dwarf_files_close(&files);
        return nullptr;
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
        .units = g_hash_table_new_full(nullptr, nullptr, nullptr, unit_destroy),
        .scopes = g_hash_table_new_full(nullptr, nullptr, nullptr, scope_destroy),
    };
    for (struct section section = {}; section_next(debug->names_elf, &section);)
        if (section_is_code(&section))
            index->lines.code_start = MIN(index->lines.code_start, section.header.sh_addr);
    unit_map_init(&index->unit_map, files.main.dwarf, bytes_of(files.main.elf, ".debug_aranges"),
                  index->lines.code_start);
    return index;
}

void dwarf_index_destroy(struct dwarf_index *index)
{
    g_hash_table_unref(index->scopes);
    g_hash_table_unref(index->units);
    unit_map_deinit(&index->unit_map);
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
        add_die_ranges(&reading->scope->children, die, reading->index->lines.code_start,
                       (uint32_t)offset);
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
    if (!unit_map_entry(&index->unit_map, offset, &die))
        return unit;
    if (!index->search->options->no_lines)
        unit->lines = line_table_create(&index->lines, &die);
    if (!dwarf_unit_contents(&index->files, &die, &unit->scope.die)) {
        notes_add(index->search->notes, NOTE_INFO,
                  "%s lacks inlined frames: its .dwo files cannot be read where they were built",
                  index->module->path);
        return unit;
    }
    unit->searched_types = false;
    read_children(index, &unit->scope, visit_namespaces);
    return unit;
}

static struct unit *unit_at(struct dwarf_index *index, uint64_t address)
{
    Dwarf_Off offset;
    if (!unit_map_find(&index->unit_map, address, &offset))
        return nullptr;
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

static bool origin_of(Dwarf_Die *die, Dwarf_Die *origin)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), origin);
}

/* gcc splits a function in two, and describes the second part as a call from the function to
 * itself at the place of its declaration. The source has no such call. */
static bool is_split_part(Dwarf_Die *call, Dwarf_Die caller)
{
    Dwarf_Die origin, callers_origin;
    int line = 0, column = 0;
    if (!origin_of(call, &origin) || !origin_of(&caller, &callers_origin) ||
        origin.addr != callers_origin.addr || dwarf_decl_line(&origin, &line) != 0)
        return false;
    dwarf_decl_column(&origin, &column);
    return die_number(call, DW_AT_call_line) == (uint64_t)line &&
           die_number(call, DW_AT_call_column) == (uint64_t)column;
}

static struct scope *child_at(struct dwarf_index *index, const struct unit *unit,
                              const struct scope *parent, uint64_t address)
{
    const struct range *range = ranges_find(&parent->children, address);
    if (!range)
        return nullptr;
    void *entry = (char *)parent->die.addr + range->value;
    struct scope *scope = g_hash_table_lookup(index->scopes, entry);
    if (scope)
        return scope;
    scope = g_new0(struct scope, 1);
    g_hash_table_insert(index->scopes, entry, scope);
    scope->die = (Dwarf_Die){.addr = entry, .cu = parent->die.cu};
    read_children(index, scope, visit_calls);
    if (parent == &unit->scope || (scope->is_part = is_split_part(&scope->die, parent->die)))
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
    if (scope)
        die_name(index->names, &scope->die, &frames->rows[0]);
    /* A call with no name counts as part of its caller, which stays at the line of that call. */
    bool placed = false;
    while (scope && (scope = child_at(index, unit, scope, address))) {
        const struct source_frame *call = &scope->self;
        if (scope->is_part)
            continue;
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
