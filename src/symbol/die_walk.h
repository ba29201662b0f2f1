/* A walk over the entries below a DWARF entry, in file order and without recursion. */
#pragma once

#include <errbar/base.h>

#include <elfutils/libdw.h>

/* Returns whether to go into the entry's children. */
typedef bool die_visitor(Dwarf_Die *die, void *context);
void die_walk(Dwarf_Die *root, die_visitor *visit, void *context);

/* The entry's attribute as a number, or 0. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute);
