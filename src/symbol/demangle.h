/* From a symbol to the name that a reader wants. */
#pragma once

#include <errbar/base.h>

static inline bool is_mangled(const char *symbol)
{
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

/* Sets `name` to the symbol demangled, without its version or a compiler's suffix for a clone.
 * False if it is not mangled, stays so, or loses template arguments. */
bool demangle(GString *name, const char *symbol, bool signatures);
/* Whether demangle() made this name of a symbol that it could not read in full. */
bool is_half_read(const char *name);
/* Cuts the middle out of a very long name, and ends it in a hash of `identity`. */
void shorten_name(GString *name, const char *identity);
