/* The stubs through which a file calls other files. Linkers lay them out in many ways, but each
 * stub jumps through a slot of the global offset table, and a relocation names that slot. */
#pragma once

#include <errbar/base.h>

#include <libelf.h>

struct plt;
/* Cheap. Borrows `elf`. */
struct plt *plt_create(Elf *elf);
void plt_destroy(struct plt *plt);

/* Where a stub leads: to a symbol, or else to what an indirect function's resolver picks. */
struct plt_target {
    const char *name;
    uint64_t resolver;
};

/* nullptr unless the address is in a stub. */
const struct plt_target *plt_find(struct plt *plt, uint64_t address);
