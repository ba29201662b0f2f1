/* The names of functions in DWARF, with their namespaces and classes. */
#pragma once

#include "source.h"

#include <elfutils/libdw.h>

struct die_names;
struct die_names *die_names_create(void);
void die_names_destroy(struct die_names *names);
/* Sets the frame's name and form. The name is nullptr if the function has none that can be read. */
void die_name(struct die_names *names, Dwarf_Die *function, struct source_frame *frame);
