#include "starts.h"

#include <errbar/cfi_entry.h>

#include <dwarf.h>

/* The code that the entry at *offset covers, which is none for a CIE. Steps to the next entry. */
static struct range read_entry(const struct function_starts *starts, Dwarf_Off *offset)
{
    Dwarf_CFI_Entry entry, common;
    Dwarf_Off next = UINT64_MAX;
    const int result = dwarf_next_cfi(starts->ident, starts->frames, true, *offset, &next, &entry);
    *offset = next > *offset ? next : UINT64_MAX;
    if (result != 0 || dwarf_cfi_cie_p(&entry) || entry.fde.CIE_pointer >= starts->frames->d_size ||
        dwarf_next_cfi(starts->ident, starts->frames, true, entry.fde.CIE_pointer, &next,
                       &common) ||
        !dwarf_cfi_cie_p(&common) || entry.fde.end < entry.fde.start)
        return (struct range){0};
    const uint8_t encoding = cfi_address_encoding(starts->ident, &common.cie);
    struct cursor body = {.next = entry.fde.start, .end = entry.fde.end};
    uint64_t start = cfi_read_encoded(starts->ident, &body, encoding);
    if ((encoding & 0x70) == DW_EH_PE_pcrel)
        start += starts->frames_address +
                 (uint64_t)(entry.fde.start - (const uint8_t *)starts->frames->d_buf);
    const uint64_t size = cfi_read_encoded(starts->ident, &body, encoding);
    return (struct range){.start = start, .size = body.overrun ? 0 : (uint32_t)size};
}

static bool use_search_table(struct function_starts *starts, Elf *elf)
{
    const struct section section = section_named(elf, ".eh_frame_hdr");
    struct cursor header = section_bytes(&section);
    const uint8_t version = cursor_u8(&header), pointer_encoding = cursor_u8(&header);
    const uint8_t count_encoding = cursor_u8(&header), table_encoding = cursor_u8(&header);
    cfi_read_encoded(starts->ident, &header, pointer_encoding);
    const uint64_t size =
        (uint32_t)cfi_read_encoded(starts->ident, &header, count_encoding) * UINT64_C(8);
    const void *table = cursor_take(&header, size);
    if (!table || !size || version != 1 || table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    starts->search_table = cursor_over(table, size);
    starts->search_base = section.header.sh_addr;
    return true;
}

void function_starts_init(struct function_starts *starts, Elf *elf)
{
    const struct section section = section_named(elf, ".eh_frame");
    *starts = (struct function_starts){.ident = (const unsigned char *)elf_getident(elf, NULL),
                                       .frames = elf_rawdata(section.handle, NULL),
                                       .frames_address = section.header.sh_addr};
    if (!starts->frames || use_search_table(starts, elf))
        return;
    for (Dwarf_Off offset = 0; offset < starts->frames->d_size;) {
        const struct range range = read_entry(starts, &offset);
        if (range.size)
            ranges_add(&starts->scanned, range.start, range.size, 0);
    }
    ranges_sort(&starts->scanned);
}

void function_starts_deinit(struct function_starts *starts)
{
    ranges_deinit(&starts->scanned);
}

/* The table's words alternate: a function's address, and the address of its entry. */
static uint64_t search_word(const struct function_starts *starts, size_t index)
{
    int32_t word;
    memcpy(&word, starts->search_table.next + index * sizeof word, sizeof word);
    return starts->search_base + (uint64_t)word;
}

static struct range search(const struct function_starts *starts, uint64_t address)
{
    size_t low = 0, high = cursor_left(&starts->search_table) / 8;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (search_word(starts, 2 * middle) <= address)
            low = middle;
        else
            high = middle;
    }
    Dwarf_Off offset = search_word(starts, 2 * low + 1) - starts->frames_address;
    return offset < starts->frames->d_size ? read_entry(starts, &offset) : (struct range){0};
}

uint64_t function_start(struct function_starts *starts, uint64_t address)
{
    if (!starts->search_table.next) {
        const struct range *range = ranges_find(&starts->scanned, address);
        return range ? range->start : 0;
    }
    if (!range_holds(&starts->last, address))
        starts->last = search(starts, address);
    return range_holds(&starts->last, address) ? starts->last.start : 0;
}
