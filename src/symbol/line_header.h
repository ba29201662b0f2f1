/* The header of a DWARF line program, versions 2 to 5. */
#pragma once

#include "line_table.h"

struct line_path {
    const char *name; /* or nullptr */
    uint64_t folder;
    const char *joined; /* made on first use */
};

struct line_paths {
    struct line_path *rows;
    uint32_t count, capacity;
};

struct line_header {
    struct cursor program;
    const uint8_t *operand_counts; /* of the standard opcodes, from 1 */
    uint8_t instruction_size, line_range, opcode_base;
    int8_t line_base;
    /* Both by the number that the program uses. Folder 0 is the one that the compiler ran in. */
    struct line_paths folders, files;
};

/* The caller frees the rows of the two tables, even after a failure. */
bool line_header_read(struct line_header *header, const struct line_sections *sections,
                      Dwarf_Die *unit);
