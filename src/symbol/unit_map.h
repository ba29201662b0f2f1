/* Which DWARF unit holds an address. */
#pragma once

#include "ranges.h"

#include <elfutils/libdw.h>

struct unit_map {
    Dwarf *dwarf;
    uint64_t code_start;
    struct ranges ranges; /* values index `offsets` */
    TABLE_OF(Dwarf_Off) offsets;
    bool complete;
};

/* `aranges` is .debug_aranges, which may leave out some units or all. */
void unit_map_init(struct unit_map *map, Dwarf *dwarf, struct cursor aranges, uint64_t code_start);
void unit_map_deinit(struct unit_map *map);
/* Gives the offset of the unit's header. */
bool unit_map_find(struct unit_map *map, uint64_t address, Dwarf_Off *offset);
/* The top entry of the unit whose header is at that offset. */
bool unit_map_entry(const struct unit_map *map, Dwarf_Off offset, Dwarf_Die *entry);

/* Adds the entry's ranges, but not those below `code_start`: linkers leave the ranges of discarded
 * functions at or near address 0. */
void add_die_ranges(struct ranges *ranges, Dwarf_Die *die, uint64_t code_start, uint32_t value);
