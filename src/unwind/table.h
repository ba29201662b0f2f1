/* One ELF file's code and CFI. All addresses here are link-time ones. */
#pragma once

#include "rule.h"

#include <errbar/cfi_entry.h>
#include <errbar/unwind.h>

#include <elfutils/libdw.h>

struct span {
    uint64_t start, end;
};

static inline bool span_holds(struct span span, uint64_t address)
{
    return address - span.start < span.end - span.start;
}

struct segment {
    struct span span;
    const uint8_t *bytes;
};

struct unwind_table {
    struct rule_cache cache;
    Elf *elf;
    bool opened;
    const struct arch *arch; /* nullptr if the file cannot be used */
    GArray *segments;        /* of struct segment */
    uint64_t entry;
    struct span eh_frame_hdr;
    struct span plt; /* .plt itself, which may start with the call to the lazy resolver */
    GArray *stubs;   /* of struct span: every kind of PLT */
    bool is_go;
    Dwarf_CFI *eh_frame;
    Elf_Scn *eh_frame_section, *debug_frame_section; /* or nullptr */
    bool debug_frame_unread;
    Dwarf *dwarf;
    Dwarf_CFI *debug_frame;
    GHashTable *rows; /* address to Dwarf_Frame, for the rules that were evaluated in full */
};

/* Slow the first time. The functions below need an open table. */
void table_open(struct unwind_table *table);

/* The file's bytes at an address, or nullptr. `size` is lowered to what there is. */
const uint8_t *table_bytes(const struct unwind_table *table, uint64_t address, size_t *size);
/* With one, entries are screened as they are needed rather than all at once. */
struct cfi_index table_index(const struct unwind_table *table);
bool table_in_plt(const struct unwind_table *table, uint64_t address);

/* The CFI for an address. */
struct row {
    Dwarf_Frame *frame; /* the caller frees it; nullptr if there is none */
    bool from_go;
    bool would_block;
};

struct row table_find_row(struct unwind_table *table, uint64_t address, bool may_block);
/* The same for an address that is known to have CFI. The table keeps the answer. */
Dwarf_Frame *table_kept_row(struct unwind_table *table, uint64_t address);

/* Works out and caches the answer to a rule_question. Opens the table if it may. */
struct rule table_learn_rule(struct unwind_table *table, uint64_t address, unsigned question,
                             bool may_block);

static inline struct rule table_rule(struct unwind_table *table, uint64_t address,
                                     unsigned question, bool may_block)
{
    const struct rule_slot *slot = rule_cache_slot(&table->cache, rule_key(address, question));
    return G_LIKELY(slot->key) ? slot->rule : table_learn_rule(table, address, question, may_block);
}
