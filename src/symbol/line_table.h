/* The source lines of one DWARF unit. */
#pragma once

#include "sections.h"
#include "source.h"

#include <elfutils/libdw.h>

/* What the line tables of a file share. */
struct line_sections {
    struct cursor programs, line_strings, strings;
    uint64_t code_start; /* lower addresses belong to code that the linker discarded */
    GStringChunk *paths;
};

struct line_table;
/* Borrows `sections`. A table that cannot be read is empty. */
struct line_table *line_table_create(const struct line_sections *sections, Dwarf_Die *unit);
void line_table_destroy(struct line_table *table);

/* The path of a file by its number in the unit, or nullptr. */
const char *line_table_file(struct line_table *table, uint64_t number);
/* Sets the frame's file and line, if the address has any. */
void line_table_find(struct line_table *table, uint64_t address, struct source_frame *frame);
