/* libdw keeps every row of a unit, which takes most of the time and memory on a large program, and
 * sorts the rows of discarded functions in among the live ones. This runs the line program once,
 * keeps its state every few rows, and replays from there. */
#include "line_header.h"
#include "ranges.h"

#include <dwarf.h>

enum { ROWS_PER_BOOKMARK = 32 };

struct line_state {
    const uint8_t *next;
    uint64_t address;
    uint32_t file, line;
};

struct line_table {
    const struct line_sections *sections;
    struct line_header header;
    struct ranges stretches; /* values index `bookmarks` */
    TABLE_OF(struct line_state) bookmarks;
};

enum step { STEP_MORE, STEP_ROW, STEP_END };

static enum step run_extended(struct cursor *program, struct line_state *state)
{
    const uint64_t size = cursor_uleb(program);
    struct cursor operands = *program;
    cursor_take(program, size);
    const uint8_t opcode = cursor_u8(&operands);
    if (opcode == DW_LNE_set_address)
        state->address = size == 5 ? cursor_u32(&operands) : cursor_u64(&operands);
    return opcode == DW_LNE_end_sequence ? STEP_END : STEP_MORE;
}

static enum step run_opcode(const struct line_header *header, struct cursor *program,
                            struct line_state *state)
{
    const unsigned opcode = cursor_u8(program), size = header->instruction_size;
    if (opcode >= header->opcode_base) {
        const unsigned special = opcode - header->opcode_base;
        state->address += size * (special / header->line_range);
        state->line += (uint32_t)header->line_base + special % header->line_range;
        return STEP_ROW;
    }
    switch (opcode) {
    case 0:
        return run_extended(program, state);
    case DW_LNS_copy:
        return STEP_ROW;
    case DW_LNS_advance_pc:
        state->address += size * cursor_uleb(program);
        break;
    case DW_LNS_advance_line:
        state->line += (uint32_t)cursor_sleb(program);
        break;
    case DW_LNS_set_file:
        state->file = (uint32_t)cursor_uleb(program);
        break;
    case DW_LNS_const_add_pc:
        state->address += size * ((255U - header->opcode_base) / header->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        state->address += cursor_u16(program);
        break;
    default:
        for (unsigned i = header->operand_counts[opcode - 1]; i; i--)
            cursor_uleb(program);
    }
    return STEP_MORE;
}

/* False if the new row only marks the end of a sequence. */
static bool next_row(const struct line_header *header, struct line_state *state)
{
    struct cursor program = {.next = state->next, .end = header->program.end};
    enum step step = STEP_MORE;
    while (step == STEP_MORE && cursor_left(&program))
        step = run_opcode(header, &program, state);
    state->next = program.next;
    return step == STEP_ROW;
}

/* Returns where the next sequence starts. */
static const uint8_t *mark_sequence(struct line_table *table, const uint8_t *start)
{
    struct line_state state = {.next = start, .file = 1, .line = 1};
    bool more = next_row(&table->header, &state);
    const bool discarded = state.address < table->sections->code_start;
    while (more) {
        const struct line_state first = state;
        for (int rows = 0; more && rows < ROWS_PER_BOOKMARK; rows++)
            more = next_row(&table->header, &state);
        if (discarded || state.address <= first.address)
            continue;
        ranges_add(&table->stretches, first.address, state.address - first.address,
                   table->bookmarks.count);
        TABLE_APPEND(table->bookmarks, first);
    }
    return state.next;
}

struct line_table *line_table_create(const struct line_sections *sections, Dwarf_Die *unit)
{
    struct line_table *table = g_new0(struct line_table, 1);
    table->sections = sections;
    if (line_header_read(&table->header, sections, unit))
        for (const uint8_t *next = table->header.program.next; next < table->header.program.end;)
            next = mark_sequence(table, next);
    ranges_sort(&table->stretches);
    return table;
}

void line_table_destroy(struct line_table *table)
{
    g_free(table->header.folders.rows);
    g_free(table->header.files.rows);
    g_free(table->bookmarks.rows);
    ranges_deinit(&table->stretches);
    g_free(table);
}

static void prepend_folder(GString *path, const struct line_paths *folders, uint64_t number)
{
    const char *folder = number < folders->count ? folders->rows[number].name : nullptr;
    if (folder && *folder && *path->str != '/')
        g_string_prepend(g_string_prepend_c(path, '/'), folder);
}

const char *line_table_file(struct line_table *table, uint64_t number)
{
    if (number >= table->header.files.count)
        return nullptr;
    struct line_path *file = &table->header.files.rows[number];
    if (file->joined || !file->name)
        return file->joined;
    g_autoptr(GString) path = g_string_new(file->name);
    if (file->folder)
        prepend_folder(path, &table->header.folders, file->folder);
    prepend_folder(path, &table->header.folders, 0);
    /* Units spell one header in many ways. */
    g_autofree char *plain = *path->str == '/' ? g_canonicalize_filename(path->str, "/") : nullptr;
    file->joined = g_string_chunk_insert_const(table->sections->paths, plain ? plain : path->str);
    return file->joined;
}

void line_table_find(struct line_table *table, uint64_t address, struct source_frame *frame)
{
    const struct range *stretch = ranges_find(&table->stretches, address);
    if (!stretch)
        return;
    struct line_state row = table->bookmarks.rows[stretch->value];
    for (struct line_state next = row; next_row(&table->header, &next) && next.address <= address;)
        row = next;
    frame->file = line_table_file(table, row.file);
    frame->line = row.line;
}
