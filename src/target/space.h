/* The executable mappings of an address space. A forked child shares its parent's until either
 * changes them. nullptr is the empty space. */
#pragma once

#include "files.h"

struct space;
struct space *space_share(struct space *space);
void space_release(struct space *space);
/* Returns the space, or a private copy, with the mapping in place of whatever it overlaps.
 * The kernel reports no munmap, so that is the only way in which a mapping goes. */
struct space *space_map(struct space *space, const struct mapping *mapping, struct code_file *file);
/* Likewise, with all of its generated code given to `jit`. */
struct space *space_replace_jit(struct space *space, struct code_file *jit);
