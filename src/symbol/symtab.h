/* The code symbols of a program, merged from up to SYMTAB_MAX_FILES files that outlive the table.
 */
#pragma once

#include "ranges.h"

#include <libelf.h>

enum { SYMTAB_MAX_FILES = 2 };

struct symtab {
    struct symtab_source {
        Elf *elf;
        Elf_Data *symbols;
        size_t strings;
        bool exported_only;
    } sources[SYMTAB_MAX_FILES];
    uint32_t source_count;
    struct ranges sized;
    struct ranges labels; /* symbols with no size, each reaching to its section's end */
};

/* A nullptr file is skipped. */
void symtab_init(struct symtab *symtab, Elf *const files[SYMTAB_MAX_FILES]);
void symtab_deinit(struct symtab *symtab);

/* The best name among the symbols whose size covers the address, or nullptr. */
const char *symtab_name(const struct symtab *symtab, uint64_t address);
/* The symbol with no size that the address belongs to, or nullptr. `function` is the start of the
 * function there by the unwind tables, or 0. */
const char *symtab_label(const struct symtab *symtab, uint64_t address, uint64_t function);
