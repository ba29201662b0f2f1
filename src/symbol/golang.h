/* The function table that Go's runtime keeps in every binary, stripped or not. */
#pragma once

#include "sections.h"

struct go_table {
    struct cursor names, functions;
    uint64_t text;
    uint32_t count; /* 0 unless the file was built by Go 1.18 or later */
};

/* Points into the file. */
struct go_table go_table_of(Elf *elf);
const char *go_function_name(const struct go_table *table, uint64_t address);
