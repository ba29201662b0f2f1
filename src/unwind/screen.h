/* libdw makes room for every register up to the highest that CFI names, so one damaged number costs
 * gigabytes and seconds at each lookup. These tell whether it is safe to let libdw run some CFI. */
#pragma once

#include "table.h"

/* Every entry of a section, which may be nullptr. */
bool screen_section(Elf *elf, Elf_Scn *section, bool is_eh_frame);
/* The entry that the search table gives for an address. True if there is none. */
bool screen_address(const struct unwind_table *table, uint64_t address);
