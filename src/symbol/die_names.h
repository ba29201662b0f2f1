/* The names of functions in DWARF, with their namespaces and classes. */
#pragma once

#include "source.h"

#include <elfutils/libdw.h>

struct die_names;
struct die_names *die_names_create(void);
void die_names_destroy(struct die_names *names);
/* Sets the frame's name and form, unless it has a readable name already or the function has none.
 */
void die_name(struct die_names *names, Dwarf_Die *function, struct source_frame *frame);
