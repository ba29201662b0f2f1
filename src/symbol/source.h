/* What a reader of names says about one address. The strings last as long as the reader. */
#pragma once

#include <errbar/index.h>

enum name_form {
    NAME_SYMBOL, /* as in a symbol table */
    NAME_PLAIN,  /* as it is to be shown */
    NAME_STUB,   /* the symbol that a PLT stub leads to */
    NAME_OFFSET, /* no name, but an address */
};

struct source_frame {
    const char *name; /* nullptr with NAME_OFFSET */
    uint64_t offset;  /* 0 with the other forms */
    const char *file; /* or nullptr */
    uint32_t line;
    enum name_form form;
};

/* The function that holds the address, and then the calls inlined there. */
struct source_frames {
    struct source_frame *rows;
    uint32_t count, capacity;
};
