/* The fields of .eh_frame and .debug_frame entries that libdw leaves encoded. */
#pragma once

#include <errbar/base.h>

#include <elfutils/libdw.h>

/* `ident` is the file's e_ident. An encoding that no compiler uses overruns the cursor. */
uint64_t cfi_read_encoded(const unsigned char *ident, struct cursor *cursor, uint8_t encoding);
uint8_t cfi_address_encoding(const unsigned char *ident, const Dwarf_CIE *cie);
