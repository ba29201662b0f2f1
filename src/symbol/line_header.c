#include "line_header.h"

#include <dwarf.h>

struct reader {
    struct cursor bytes;
    const struct line_sections *sections;
    bool is_64_bit;
};

static uint64_t read_offset(struct reader *reader)
{
    return reader->is_64_bit ? cursor_u64(&reader->bytes) : cursor_u32(&reader->bytes);
}

/* Returns a number, or sets *text. */
static uint64_t read_form(struct reader *reader, uint64_t form, const char **text)
{
    struct cursor *bytes = &reader->bytes;
    switch (form) {
    case DW_FORM_string:
        *text = cursor_string(bytes);
        return 0;
    case DW_FORM_line_strp:
        *text = string_at(reader->sections->line_strings, read_offset(reader));
        return 0;
    case DW_FORM_strp:
        *text = string_at(reader->sections->strings, read_offset(reader));
        return 0;
    case DW_FORM_udata:
        return cursor_uleb(bytes);
    case DW_FORM_data1:
        return cursor_u8(bytes);
    case DW_FORM_data2:
        return cursor_u16(bytes);
    case DW_FORM_data4:
        return cursor_u32(bytes);
    case DW_FORM_data8:
        return cursor_u64(bytes);
    case DW_FORM_data16:
        cursor_take(bytes, 16);
        return 0;
    default:
        cursor_take(bytes, form == DW_FORM_block ? cursor_uleb(bytes) : UINT64_MAX);
        return 0;
    }
}

static void read_described_paths(struct reader *reader, struct line_paths *paths)
{
    const unsigned fields = cursor_u8(&reader->bytes);
    const struct cursor description = reader->bytes;
    for (unsigned i = 0; i < 2 * fields; i++)
        cursor_uleb(&reader->bytes);
    for (uint64_t left = cursor_uleb(&reader->bytes); left && fields && !reader->bytes.overrun;
         left--) {
        struct line_path path = {};
        struct cursor field = description;
        for (unsigned i = 0; i < fields; i++) {
            const char *text = nullptr;
            const uint64_t content = cursor_uleb(&field);
            const uint64_t number = read_form(reader, cursor_uleb(&field), &text);
            if (content == DW_LNCT_path)
                path.name = text;
            else if (content == DW_LNCT_directory_index)
                path.folder = number;
        }
        TABLE_APPEND(*paths, path);
    }
}

static void read_old_paths(struct line_header *header, struct cursor *bytes, Dwarf_Die *unit)
{
    Dwarf_Attribute value;
    const char *name = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &value));
    do
        TABLE_APPEND(header->folders, (struct line_path){.name = name});
    while ((name = cursor_string(bytes)) && *name);
    TABLE_APPEND(header->files, (struct line_path){});
    while ((name = cursor_string(bytes)) && *name) {
        TABLE_APPEND(header->files, (struct line_path){.name = name, .folder = cursor_uleb(bytes)});
        cursor_uleb(bytes); /* time */
        cursor_uleb(bytes); /* size */
    }
}

bool line_header_read(struct line_header *header, const struct line_sections *sections,
                      Dwarf_Die *unit)
{
    struct reader reader = {sections->programs, sections, false};
    struct cursor *bytes = &reader.bytes;
    Dwarf_Attribute value;
    Dwarf_Word offset;
    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &value), &offset) != 0)
        return false;
    cursor_take(bytes, offset);
    uint64_t size = cursor_u32(bytes);
    reader.is_64_bit = size == UINT32_MAX;
    if (reader.is_64_bit)
        size = cursor_u64(bytes);
    bytes->end = bytes->next + MIN(size, cursor_left(bytes));

    const unsigned version = cursor_u16(bytes);
    cursor_take(bytes, version >= 5 ? 2 : 0); /* sizes of an address and a segment */
    const uint64_t header_size = read_offset(&reader);
    header->program = *bytes;
    cursor_take(&header->program, header_size);
    header->instruction_size = cursor_u8(bytes);
    cursor_take(bytes, version >= 4 ? 2 : 1); /* operations in an instruction; default_is_stmt */
    header->line_base = (int8_t)cursor_u8(bytes);
    header->line_range = cursor_u8(bytes);
    header->opcode_base = cursor_u8(bytes);
    header->operand_counts = cursor_take(bytes, (uint64_t)header->opcode_base - 1);
    if (version >= 5) {
        read_described_paths(&reader, &header->folders);
        read_described_paths(&reader, &header->files);
    } else {
        read_old_paths(header, bytes, unit);
    }
    return !bytes->overrun && version >= 2 && version <= 5 && header->line_range;
}
