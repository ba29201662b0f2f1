#include "screen.h"

#include <errbar/cfi_entry.h>

#include <dwarf.h>

enum { MOST_REGISTERS = 1024, MOST_REMEMBERED = 256, SEARCH_HEADER_SIZE = 12 };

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
                                                              : NULL;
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
    const unsigned char *ident = (const unsigned char *)elf_getident(elf, NULL);
    Dwarf_CFI_Entry entry, common;
    Dwarf_Off next = UINT64_MAX;
    const int result = dwarf_next_cfi(ident, data, is_eh_frame, *offset, &next, &entry);
    *offset = next > *offset ? next : UINT64_MAX;
    if (result != 0 || dwarf_cfi_cie_p(&entry) || entry.fde.CIE_pointer >= data->d_size ||
        dwarf_next_cfi(ident, data, is_eh_frame, entry.fde.CIE_pointer, &next, &common) != 0 ||
        !dwarf_cfi_cie_p(&common))
        return true;
    const struct cursor start = {.next = common.cie.initial_instructions,
                                 .end = common.cie.initial_instructions_end};
    struct cursor body = {.next = entry.fde.start, .end = entry.fde.end};
    if (start.end < start.next || body.end < body.next)
        return false;
    const uint8_t encoding = cfi_address_encoding(ident, &common.cie);
    cfi_read_encoded(ident, &body, encoding); /* the code's address */
    cfi_read_encoded(ident, &body, encoding); /* and size */
    cursor_take(&body, *common.cie.augmentation == 'z' ? cursor_uleb(&body)
                                                       : common.cie.fde_augmentation_data_size);
    return screen_program(ident, start, encoding) && screen_program(ident, body, encoding);
}

bool screen_section(Elf *elf, Elf_Scn *section, bool is_eh_frame)
{
    Elf_Data *data = elf_getdata(section, NULL);
    for (Dwarf_Off offset = 0; data && data->d_buf && offset < data->d_size;)
        if (!screen_entry(elf, data, is_eh_frame, &offset))
            return false;
    return true;
}

/* Pairs of 32-bit distances from .eh_frame_hdr: to a function, and to its entry. */
static struct cursor search_table(const struct unwind_table *table)
{
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    size_t size = table->eh_frame_hdr.end - table->eh_frame_hdr.start;
    const uint8_t *bytes = table_bytes(table, table->eh_frame_hdr.start, &size);
    if (size < SEARCH_HEADER_SIZE || memcmp(bytes, usual, sizeof usual) != 0)
        return cursor_over("", 0);
    struct cursor rest = cursor_over(bytes + 8, size - 8);
    const uint64_t table_size = cursor_u32(&rest) * UINT64_C(8);
    return cursor_over(rest.next, table_size <= cursor_left(&rest) ? table_size : 0);
}

bool screen_can_search(const struct unwind_table *table)
{
    const struct cursor pairs = search_table(table);
    return cursor_left(&pairs);
}

static uint64_t searched_word(const struct unwind_table *table, struct cursor pairs, size_t index)
{
    cursor_take(&pairs, 4 * index);
    return table->eh_frame_hdr.start + (uint64_t)(int32_t)cursor_u32(&pairs);
}

bool screen_address(const struct unwind_table *table, uint64_t address)
{
    const struct cursor pairs = search_table(table);
    size_t low = 0, high = cursor_left(&pairs) / 8;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (searched_word(table, pairs, 2 * middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return true;
    const uint64_t entry = searched_word(table, pairs, 2 * low - 1);
    for (guint i = 0; i < table->segments->len; i++) {
        const struct segment *segment = &g_array_index(table->segments, struct segment, i);
        Elf_Data data = {(void *)segment->bytes, .d_size = segment->span.end - segment->span.start};
        if (span_holds(segment->span, entry))
            return screen_entry(table->elf, &data, true, &(Dwarf_Off){entry - segment->span.start});
    }
    return true;
}
