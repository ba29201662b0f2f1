/* Where functions start, by .eh_frame, which stripping leaves in place. */
#pragma once

#include "ranges.h"
#include "sections.h"

#include <errbar/cfi_entry.h>

struct function_starts {
    const unsigned char *ident;
    Elf_Data *frames;
    uint64_t frames_address;
    struct cfi_index index;
    struct ranges scanned; /* ours, where the linker made none */
    struct range last;
};

void function_starts_init(struct function_starts *starts, Elf *elf);
void function_starts_deinit(struct function_starts *starts);
/* The start of the function that holds the address, or 0. */
uint64_t function_start(struct function_starts *starts, uint64_t address);
