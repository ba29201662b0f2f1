/* Inlined calls and source lines. Only the units and functions that are asked about are read. */
#pragma once

#include "debug_files.h"
#include "source.h"

struct dwarf_index;
/* The DWARF of `module`, which is in `debug`; both are borrowed and may be the same.
 * nullptr, with a note, if it cannot be read. */
struct dwarf_index *dwarf_index_create(struct debug_search *search, const struct module *module,
                                       const struct module *debug);
void dwarf_index_destroy(struct dwarf_index *index);

/* `frames` holds one frame. This gives it its file and line, and a name if it has none, and appends
 * the calls inlined at the address. */
void dwarf_index_describe(struct dwarf_index *index, uint64_t address,
                          struct source_frames *frames);
