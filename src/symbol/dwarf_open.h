/* Opens DWARF with libdw, together with the supplementary file that it may depend on. */
#pragma once

#include "debug_files.h"
#include "unpack.h"

#include <elfutils/libdw.h>

struct dwarf_file {
    Dwarf *dwarf;
    Elf *elf; /* whose sections `dwarf` reads */
    struct unpacked unpacked;
};

struct dwarf_files {
    struct dwarf_file main, supplement;
    const struct module *main_module; /* borrowed */
    struct module *supplement_module;
};

/* Call dwarf_files_close even after a failure. */
bool dwarf_files_open(struct dwarf_files *files, struct debug_search *search,
                      const struct module *module, const struct module *debug, GError **error);
void dwarf_files_close(struct dwarf_files *files);

/* The entry that has the unit's functions below it: the unit itself, or its part in a .dwo file. */
bool dwarf_unit_contents(const struct dwarf_files *files, Dwarf_Die *unit, Dwarf_Die *contents);
