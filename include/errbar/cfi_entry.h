/* The parts of .eh_frame, .debug_frame and .eh_frame_hdr that libdw leaves encoded. Results point
 * into the bytes that they were read from. `ident` is the file's e_ident. */
#pragma once

#include <errbar/base.h>

#include <elfutils/libdw.h>

/* An encoding that no compiler uses overruns the cursor. */
uint64_t cfi_read_encoded(const unsigned char *ident, struct cursor *cursor, uint8_t encoding);

/* An FDE, with its CIE. */
struct cfi_function {
    Dwarf_CIE common;
    uint8_t encoding;   /* of its addresses */
    struct cursor body; /* from the code's address on; in a damaged entry it ends before that */
};

/* Reads the entry at *offset and steps to the next. False for a CIE and for what libdw rejects. */
bool cfi_next_function(const unsigned char *ident, Elf_Data *data, bool is_eh_frame,
                       Dwarf_Off *offset, struct cfi_function *function);

/* The linker's sorted table of functions in an .eh_frame_hdr. */
struct cfi_index {
    uint64_t base; /* the section's address */
    const uint8_t *pairs;
    uint32_t count; /* 0 if there is no table of the usual form */
};
enum { CFI_INDEX_HEADER_SIZE = 12 };

struct cfi_index cfi_index_read(struct cursor section, uint64_t base);
/* The address of the FDE of the last function that starts at or before `address`, or 0. */
uint64_t cfi_index_find(const struct cfi_index *index, uint64_t address);
