#include "screen.h"

#include <errbar/cfi_entry.h>

#include <dwarf.h>

enum { MOST_REGISTERS = 1024, MOST_REMEMBERED = 256 };

/* r: a register that gets a rule; n: another LEB128 number; b: a block; a digit: so many bytes. */
static const char *const operands[DW_CFA_advance_loc] = {
    [DW_CFA_advance_loc1] = "1",
    [DW_CFA_advance_loc2] = "2",
    [DW_CFA_advance_loc4] = "4",
    [DW_CFA_MIPS_advance_loc8] = "8",
    [DW_CFA_offset_extended] = "rn",
    [DW_CFA_offset_extended_sf] = "rn",
    [DW_CFA_GNU_negative_offset_extended] = "rn",
    [DW_CFA_val_offset] = "rn",
    [DW_CFA_val_offset_sf] = "rn",
    [DW_CFA_register] = "rn",
    [DW_CFA_restore_extended] = "r",
    [DW_CFA_undefined] = "r",
    [DW_CFA_same_value] = "r",
    [DW_CFA_expression] = "rb",
    [DW_CFA_val_expression] = "rb",
    [DW_CFA_def_cfa] = "nn",
    [DW_CFA_def_cfa_sf] = "nn",
    [DW_CFA_def_cfa_register] = "n",
    [DW_CFA_def_cfa_offset] = "n",
    [DW_CFA_def_cfa_offset_sf] = "n",
    [DW_CFA_GNU_args_size] = "n",
    [DW_CFA_def_cfa_expression] = "b",
};

static bool screen_program(const unsigned char *ident, struct cursor program, uint8_t encoding)
{
    for (int remembered = 0; cursor_left(&program);) {
        const uint8_t opcode = cursor_u8(&program);
        remembered += (opcode == DW_CFA_remember_state) - (opcode == DW_CFA_restore_state);
        if (remembered > MOST_REMEMBERED)
            return false;
        if (opcode == DW_CFA_set_loc)
            cfi_read_encoded(ident, &program, encoding);
        const char *kind = opcode < DW_CFA_advance_loc        ? operands[opcode]
                           : (opcode & 0xc0) == DW_CFA_offset ? "n"
                                                              : nullptr;
        for (; kind && *kind; kind++) {
            const bool fixed = g_ascii_isdigit(*kind);
            const uint64_t number = fixed ? (uint64_t)(*kind - '0') : cursor_uleb(&program);
            if (*kind == 'r' && (number >= MOST_REGISTERS || program.overrun))
                return false;
            if (fixed || *kind == 'b')
                cursor_take(&program, number);
        }
    }
    return true;
}

/* Steps to the next entry. One that libdw cannot read passes, since libdw will not run it. */
static bool screen_entry(Elf *elf, Elf_Data *data, bool is_eh_frame, Dwarf_Off *offset)
{
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, nullptr);
    struct cfi_function function;
    if (!cfi_next_function(ident, data, is_eh_frame, offset, &function))
        return true;
    const Dwarf_CIE *common = &function.common;
    const struct cursor start = {.next = common->initial_instructions,
                                 .end = common->initial_instructions_end};
    struct cursor body = function.body;
    if (start.end < start.next || body.end < body.next)
        return false;
    cfi_read_encoded(ident, &body, function.encoding); /* the code's address */
    cfi_read_encoded(ident, &body, function.encoding); /* and size */
    cursor_take(&body, *common->augmentation == 'z' ? cursor_uleb(&body)
                                                    : common->fde_augmentation_data_size);
    return screen_program(ident, start, function.encoding) &&
           screen_program(ident, body, function.encoding);
}

bool screen_section(Elf *elf, Elf_Scn *section, bool is_eh_frame)
{
    Elf_Data *data = elf_getdata(section, nullptr);
    for (Dwarf_Off offset = 0; data && data->d_buf && offset < data->d_size;)
        if (!screen_entry(elf, data, is_eh_frame, &offset))
            return false;
    return true;
}

bool screen_address(const struct unwind_table *table, uint64_t address)
{
    const struct cfi_index index = table_index(table);
    const uint64_t entry = cfi_index_find(&index, address);
    for (guint i = 0; entry && i < table->segments->len; i++) {
        const struct segment *segment = &g_array_index(table->segments, struct segment, i);
        Elf_Data data = {(void *)segment->bytes, .d_size = segment->span.end - segment->span.start};
        if (span_holds(segment->span, entry))
            return screen_entry(table->elf, &data, true, &(Dwarf_Off){entry - segment->span.start});
    }
    return true;
}
