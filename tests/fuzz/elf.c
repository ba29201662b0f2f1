/* An ELF file, whose code is named and unwound at addresses all over each executable section. */
#include "fuzz.h"

#include "symbol/sections.h"

#include <errbar/symbol.h>

enum { MOST_SECTIONS = 6, PLACES_IN_SECTION = 12 };

static const struct code_region *find_region(void *region, uint64_t)
{
    return region;
}

static void unwind_at(struct unwinder *unwinder, const struct arch *arch,
                      struct code_region *region, uint64_t address)
{
    const uint64_t stack[] = {address, address + 5, address + 16, address + 21};
    struct registers registers = {.pc = address};
    registers_set(&registers, arch->sp, 0x10000);
    registers_set(&registers, arch->fp, 0x10010);
    const struct unwind_input input = {arch,
                                       &registers,
                                       (const uint8_t *)stack,
                                       sizeof stack,
                                       .lookup = find_region,
                                       .space = region,
                                       .may_block = true};
    const struct unwind_result result = unwinder_walk(unwinder, &input);
    g_assert(result.count);
}

static void visit_code(struct module *module, struct symbolizer *symbolizer)
{
    GElf_Ehdr header = {};
    gelf_getehdr(module->names_elf, &header);
    const struct arch *arch = arch_for_machine(header.e_machine) ?: arch_host();
    struct unwinder *unwinder = unwinder_create(UNWIND_AUTO);
    struct code_region region = {0,      UINT64_MAX, 0, unwind_table_create(module->unwind_elf),
                                 module, false};
    struct section section = {};
    for (int seen = 0; seen < MOST_SECTIONS && section_next(module->names_elf, &section);) {
        for (uint64_t i = 0; i < PLACES_IN_SECTION && section_is_code(&section); i++) {
            const uint64_t address =
                section.header.sh_addr + section.header.sh_size * i / PLACES_IN_SECTION;
            symbolizer_locate(symbolizer, &(struct frame){module, address}, 0);
            if (i % 4 == 1)
                unwind_at(unwinder, arch, &region, address);
        }
        seen += section_is_code(&section);
    }
    unwinder_destroy(unwinder);
    unwind_table_destroy(region.table);
}

int fuzz_elf(const uint8_t *bytes, size_t size)
{
    scoped_fd int fd = file_holding(bytes, size);
    struct module *module = module_from_fd(fd, "/nonexistent/input");
    if (!module)
        return 0;
    /* A read past the end of a mapped file would go unnoticed. */
    g_autofree char *copy = g_memdup2(bytes, size);
    elf_end(module->names_elf);
    module->names_elf = elf_memory(copy, size);

    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    const struct symbol_options options = {};
    struct symbolizer *symbolizer = symbolizer_create(&options, nullptr);
    symbolizer_begin(symbolizer, profile);
    visit_code(module, symbolizer);
    symbolizer_resolve(symbolizer, true);
    for (uint32_t i = 0; i < profile->locations.count; i++)
        g_assert(profile->locations.rows[i].line_count);
    symbolizer_destroy(symbolizer);
    module_unref(module);
    return 0;
}
