#include "table.h"

#include "screen.h"

#include <gelf.h>
#include <stdlib.h>

struct unwind_table *unwind_table_create(Elf *elf)
{
    struct unwind_table *table = g_new0(struct unwind_table, 1);
    table->elf = elf;
    table->segments = g_array_new(false, false, sizeof(struct segment));
    table->stubs = g_array_new(false, false, sizeof(struct span));
    table->rows = g_hash_table_new_full(nullptr, nullptr, nullptr, free);
    rule_cache_init(&table->cache);
    return table;
}

void unwind_table_destroy(struct unwind_table *table)
{
    if (!table)
        return;
    g_hash_table_unref(table->rows);
    g_array_unref(table->segments);
    g_array_unref(table->stubs);
    rule_cache_deinit(&table->cache);
    dwarf_cfi_end(table->eh_frame);
    dwarf_end(table->dwarf);
    g_free(table);
}

static void read_segments(struct unwind_table *table)
{
    size_t count = 0, file_size = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(table->elf, &file_size);
    elf_getphdrnum(table->elf, &count);
    GElf_Phdr header;
    for (int i = 0; file && (size_t)i < count && gelf_getphdr(table->elf, i, &header); i++) {
        if (header.p_offset > file_size || header.p_filesz > file_size - header.p_offset)
            continue;
        struct segment segment = {{header.p_vaddr, header.p_vaddr + header.p_filesz},
                                  file + header.p_offset};
        if (header.p_type == PT_LOAD)
            g_array_append_val(table->segments, segment);
        else if (header.p_type == PT_GNU_EH_FRAME)
            table->eh_frame_hdr = segment.span;
    }
}

/* A changed header is only libelf's copy. */
static void read_sections(struct unwind_table *table)
{
    size_t names;
    if (elf_getshdrstrndx(table->elf, &names) != 0)
        return;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(table->elf, section));) {
        GElf_Shdr header;
        const char *name = gelf_getshdr(section, &header)
                               ? elf_strptr(table->elf, names, header.sh_name)
                               : nullptr;
        if (!name)
            continue;
        struct span span = {header.sh_addr, header.sh_addr + header.sh_size};
        if (g_str_equal(name, ".eh_frame"))
            table->eh_frame_section = section;
        if (g_str_has_prefix(name, ".plt") || g_str_equal(name, ".iplt")) {
            g_array_append_val(table->stubs, span);
            if (g_str_equal(name, ".plt"))
                table->plt = span;
        } else if (g_str_equal(name, ".go.buildinfo")) {
            table->is_go = true;
        } else if (g_str_equal(name, ".debug_frame") || g_str_equal(name, ".zdebug_frame")) {
            table->debug_frame_unread = true;
            table->debug_frame_section = section;
        } else if (g_str_equal(name, ".eh_frame") && span.start < table->eh_frame_hdr.start) {
            /* In this order, which is gold's, libdw misses the search table and indexes the whole
             * section. Without the section's name it goes by the program headers, and finds it. */
            header.sh_name = 0;
            gelf_update_shdr(section, &header);
        } else if (g_str_has_prefix(name, ".debug_") || g_str_has_prefix(name, ".zdebug_")) {
            /* libdw would decompress it. */
            header.sh_type = SHT_NOBITS;
            gelf_update_shdr(section, &header);
        }
    }
}

static Dwarf_Frame *find_frame(Dwarf_CFI *cfi, uint64_t address)
{
    Dwarf_Frame *frame;
    return cfi && dwarf_cfi_addrframe(cfi, address, &frame) == 0 ? frame : nullptr;
}

/* Without a search table, libdw indexes entries until one matches. None matches this address, so
 * the slow part happens now. */
static Dwarf_CFI *indexed(Dwarf_CFI *cfi)
{
    free(find_frame(cfi, UINT64_MAX - 1));
    return cfi;
}

void table_open(struct unwind_table *table)
{
    GElf_Ehdr header;
    if (table->opened)
        return;
    table->opened = true;
    if (!gelf_getehdr(table->elf, &header) || !(table->arch = arch_for_machine(header.e_machine)))
        return;
    table->entry = header.e_entry;
    read_segments(table);
    read_sections(table);
    if (table_index(table).count || screen_section(table->elf, table->eh_frame_section, true))
        table->eh_frame = indexed(dwarf_getcfi_elf(table->elf));
}

struct cfi_index table_index(const struct unwind_table *table)
{
    size_t size = table->eh_frame_hdr.end - table->eh_frame_hdr.start;
    const uint8_t *bytes = table_bytes(table, table->eh_frame_hdr.start, &size);
    return bytes ? cfi_index_read(cursor_over(bytes, size), table->eh_frame_hdr.start)
                 : (struct cfi_index){};
}

const uint8_t *table_bytes(const struct unwind_table *table, uint64_t address, size_t *size)
{
    for (guint i = 0; i < table->segments->len; i++) {
        const struct segment *segment = &g_array_index(table->segments, struct segment, i);
        if (span_holds(segment->span, address)) {
            *size = MIN(*size, segment->span.end - address);
            return segment->bytes + (address - segment->span.start);
        }
    }
    *size = 0;
    return nullptr;
}

bool table_in_plt(const struct unwind_table *table, uint64_t address)
{
    for (guint i = 0; i < table->stubs->len; i++)
        if (span_holds(g_array_index(table->stubs, struct span, i), address))
            return true;
    return false;
}

/* On arm64, glibc puts a landing pad ahead of the CFI that holds from a function's start. */
static Dwarf_Frame *past_landing_pad(const struct unwind_table *table, Dwarf_Frame *frame,
                                     uint64_t address)
{
    struct span row;
    dwarf_frame_info(frame, &row.start, &row.end, nullptr);
    size_t size = table->arch->direct_call_size;
    if (row.start != address || row.end != address + size)
        return frame;
    const uint8_t *code = table_bytes(table, address, &size);
    Dwarf_Frame *next = table->arch->decode(code, size, address).flow == FLOW_PADDING
                            ? find_frame(table->eh_frame, row.end)
                            : nullptr;
    if (next)
        free(frame);
    return next ?: frame;
}

struct row table_find_row(struct unwind_table *table, uint64_t address, bool may_block)
{
    Dwarf_Frame *frame =
        screen_address(table, address) ? find_frame(table->eh_frame, address) : nullptr;
    if (frame)
        return (struct row){.frame = table->arch->link ? past_landing_pad(table, frame, address)
                                                       : frame};
    if (table->debug_frame_unread) {
        if (!may_block)
            return (struct row){.would_block = true};
        table->debug_frame_unread = false;
        table->dwarf = dwarf_begin_elf(table->elf, DWARF_C_READ, nullptr);
        if (screen_section(table->elf, table->debug_frame_section, false))
            table->debug_frame = indexed(dwarf_getcfi(table->dwarf));
    }
    return (struct row){.frame = find_frame(table->debug_frame, address), .from_go = table->is_go};
}

Dwarf_Frame *table_kept_row(struct unwind_table *table, uint64_t address)
{
    Dwarf_Frame *frame = g_hash_table_lookup(table->rows, GSIZE_TO_POINTER(address));
    if (!frame && (frame = table_find_row(table, address, false).frame))
        g_hash_table_insert(table->rows, GSIZE_TO_POINTER(address), frame);
    return frame;
}
