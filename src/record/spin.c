#include "spin.h"

#include <errbar/module.h>

#include <gelf.h>

bool spin_in_clock_call(struct frame leaf)
{
    return leaf.module && g_str_equal(leaf.module->path, "[vdso]");
}

/* Where the file holds an address, or 0. */
static size_t file_offset(Elf *elf, uint64_t address)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}

bool spin_after_instruction(struct frame leaf)
{
    Elf *elf = leaf.module ? leaf.module->names_elf : nullptr;
    GElf_Ehdr header;
    const struct arch *arch =
        gelf_getehdr(elf, &header) ? arch_for_machine(header.e_machine) : nullptr;
    if (!arch)
        return false;
    size_t size = 0;
    const char *file = elf_rawfile(elf, &size);
    const size_t end = file_offset(elf, leaf.address);
    for (const char *const *ending = arch->spin_endings; *ending && end <= size; ending++)
        if (end >= strlen(*ending) &&
            memcmp(file + end - strlen(*ending), *ending, strlen(*ending)) == 0)
            return true;
    return false;
}
