#include <errbar/cfi_entry.h>

#include <dwarf.h>

uint64_t cfi_read_encoded(const unsigned char *ident, struct cursor *cursor, uint8_t encoding)
{
    switch (encoding & 0xf) {
    case DW_EH_PE_absptr:
        return ident[EI_CLASS] == ELFCLASS32 ? cursor_u32(cursor) : cursor_u64(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor->overrun = true;
        return 0;
    }
}

static uint8_t address_encoding(const unsigned char *ident, const Dwarf_CIE *cie)
{
    if (!cie->augmentation_data)
        return DW_EH_PE_absptr;
    struct cursor data = cursor_over(cie->augmentation_data, cie->augmentation_data_size);
    for (const char *letter = cie->augmentation; *letter; letter++) {
        if (*letter == 'R')
            return cursor_u8(&data);
        if (*letter == 'L')
            cursor_u8(&data);
        if (*letter == 'P')
            cfi_read_encoded(ident, &data, cursor_u8(&data));
    }
    return DW_EH_PE_absptr;
}

bool cfi_next_function(const unsigned char *ident, Elf_Data *data, bool is_eh_frame,
                       Dwarf_Off *offset, struct cfi_function *function)
{
    Dwarf_CFI_Entry entry, common;
    Dwarf_Off next = UINT64_MAX;
    const int result = dwarf_next_cfi(ident, data, is_eh_frame, *offset, &next, &entry);
    *offset = next > *offset ? next : UINT64_MAX;
    if (result != 0 || dwarf_cfi_cie_p(&entry) || entry.fde.CIE_pointer >= data->d_size ||
        dwarf_next_cfi(ident, data, is_eh_frame, entry.fde.CIE_pointer, &next, &common) != 0 ||
        !dwarf_cfi_cie_p(&common))
        return false;
    *function = (struct cfi_function){common.cie,
                                      address_encoding(ident, &common.cie),
                                      {.next = entry.fde.start, .end = entry.fde.end}};
    return true;
}

struct cfi_index cfi_index_read(struct cursor section, uint64_t base)
{
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const uint8_t *encodings = cursor_take(&section, sizeof usual);
    cursor_u32(&section); /* where .eh_frame is */
    const uint32_t count = cursor_u32(&section);
    const uint8_t *pairs = cursor_take(&section, count * UINT64_C(8));
    const bool usable =
        encodings && !section.overrun && memcmp(encodings, usual, sizeof usual) == 0;
    return (struct cfi_index){base, pairs, usable ? count : 0};
}

/* The words alternate: the distance from the base to a function, and to its entry. */
static uint64_t index_word(const struct cfi_index *index, size_t number)
{
    int32_t word;
    memcpy(&word, index->pairs + number * sizeof word, sizeof word);
    return index->base + (uint64_t)word;
}

uint64_t cfi_index_find(const struct cfi_index *index, uint64_t address)
{
    size_t low = 0, high = index->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (index_word(index, 2 * middle) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? index_word(index, 2 * low - 1) : 0;
}
