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

uint8_t cfi_address_encoding(const unsigned char *ident, const Dwarf_CIE *cie)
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
