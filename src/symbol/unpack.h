/* Compressed parts of a file, unpacked into an ELF image in memory. */
#pragma once

#include "sections.h"

struct unpacked {
    Elf *elf; /* nullptr if there is nothing */
    void *bytes;
    size_t size;
};

/* The small ELF file of symbols in .gnu_debugdata (MiniDebugInfo). */
struct unpacked unpack_mini_debug_info(Elf *elf);

/* libdw inflates every debug section when it opens a file, and most are of no use here. This gives
 * it a file of only those that naming needs. `out->elf` stays nullptr if nothing is compressed. */
bool unpack_dwarf(Elf *elf, bool with_lines, struct unpacked *out, GError **error);

void unpacked_deinit(struct unpacked *unpacked);
