#include "starts.h"

#include <dwarf.h>

/* The code that the entry at *offset covers, which is none for a CIE. Steps to the next entry. */
static struct range read_entry(const struct function_starts *starts, Dwarf_Off *offset)
{
    struct cfi_function function;
    if (!cfi_next_function(starts->ident, starts->frames, true, offset, &function) ||
        function.body.end < function.body.next)
        return (struct range){};
    const uint64_t place = starts->frames_address +
                           (uint64_t)(function.body.next - (const uint8_t *)starts->frames->d_buf);
    const uint64_t start = cfi_read_encoded(starts->ident, &function.body, function.encoding);
    const uint64_t size = cfi_read_encoded(starts->ident, &function.body, function.encoding);
    return (struct range){.start =
                              start + ((function.encoding & 0x70) == DW_EH_PE_pcrel ? place : 0),
                          .size = function.body.overrun ? 0 : (uint32_t)size};
}

void function_starts_init(struct function_starts *starts, Elf *elf)
{
    const struct section section = section_named(elf, ".eh_frame");
    const struct section header = section_named(elf, ".eh_frame_hdr");
    *starts = (struct function_starts){
        .ident = (const unsigned char *)elf_getident(elf, nullptr),
        .frames = elf_rawdata(section.handle, nullptr),
        .frames_address = section.header.sh_addr,
        .index = cfi_index_read(section_bytes(&header), header.header.sh_addr)};
    if (!starts->frames || starts->index.count)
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

static struct range search(const struct function_starts *starts, uint64_t address)
{
    Dwarf_Off offset = cfi_index_find(&starts->index, address) - starts->frames_address;
    return offset < starts->frames->d_size ? read_entry(starts, &offset) : (struct range){};
}

uint64_t function_start(struct function_starts *starts, uint64_t address)
{
    if (!starts->frames || !starts->index.count) {
        const struct range *range = ranges_find(&starts->scanned, address);
        return range ? range->start : 0;
    }
    if (!range_holds(&starts->last, address))
        starts->last = search(starts, address);
    return range_holds(&starts->last, address) ? starts->last.start : 0;
}
