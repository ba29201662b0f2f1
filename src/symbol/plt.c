#include "plt.h"

#include "ranges.h"
#include "sections.h"

struct stubs {
    uint64_t address;
    struct cursor code;
};

static const char *const stub_sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};

struct plt {
    Elf *elf;
    unsigned machine;
    struct stubs stubs[G_N_ELEMENTS(stub_sections)];
    bool slots_loaded;
    uint64_t got_base;   /* what %ebx holds in position-independent i386 code */
    struct ranges slots; /* values index `targets` */
    TABLE_OF(struct plt_target) targets;
};

struct plt *plt_create(Elf *elf)
{
    struct plt *plt = g_new0(struct plt, 1);
    GElf_Ehdr header;
    plt->elf = elf;
    plt->machine = gelf_getehdr(elf, &header) ? header.e_machine : EM_NONE;
    for (size_t i = 0; i < G_N_ELEMENTS(stub_sections); i++) {
        const struct section section = section_named(elf, stub_sections[i]);
        plt->stubs[i] = (struct stubs){section.header.sh_addr, section_bytes(&section)};
    }
    return plt;
}

void plt_destroy(struct plt *plt)
{
    ranges_deinit(&plt->slots);
    g_free(plt->targets.rows);
    g_free(plt);
}

static uint64_t dynamic_value(Elf *elf, int64_t tag)
{
    Elf_Data *data = elf_getdata(section_named(elf, ".dynamic").handle, nullptr);
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(data, i, &entry); i++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val;
    return 0;
}

/* i386 keeps a relocation's addend in the slot itself. */
static uint32_t word_at(Elf *elf, uint64_t address)
{
    for (struct section section = {}; section_next(elf, &section);) {
        if (address - section.header.sh_addr >= section.header.sh_size ||
            !strstr(section.name, "got"))
            continue;
        return u32_at(section_bytes(&section), address - section.header.sh_addr);
    }
    return 0;
}

static bool read_relocation(const struct section *section, Elf_Data *data, int index,
                            GElf_Rela *out)
{
    if (section->header.sh_type == SHT_RELA)
        return gelf_getrela(data, index, out);
    GElf_Rel relocation;
    if (!gelf_getrel(data, index, &relocation))
        return false;
    *out = (GElf_Rela){relocation.r_offset, relocation.r_info, 0};
    return true;
}

static bool is_indirect(unsigned machine, uint64_t type)
{
    return type == (machine == EM_AARCH64 ? R_AARCH64_IRELATIVE
                    : machine == EM_386   ? R_386_IRELATIVE
                                          : R_X86_64_IRELATIVE);
}

static bool is_import(unsigned machine, uint64_t type)
{
    if (machine == EM_AARCH64)
        return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT; /* i386 numbers them alike */
}

static void load_relocations(struct plt *plt, const struct section *section)
{
    Elf_Data *data = elf_getdata(section->handle, nullptr);
    Elf_Scn *table = elf_getscn(plt->elf, section->header.sh_link);
    Elf_Data *symbols = elf_getdata(table, nullptr);
    GElf_Shdr table_header = {};
    gelf_getshdr(table, &table_header);
    /* Relative relocations come first and can fill megabytes. */
    const uint64_t relative =
        strcmp(section->name, ".rela.dyn") == 0 ? dynamic_value(plt->elf, DT_RELACOUNT) : 0;
    GElf_Rela entry;
    for (int i = (int)MIN(relative, INT_MAX); read_relocation(section, data, i, &entry); i++) {
        struct plt_target target = {};
        GElf_Sym symbol;
        if (is_indirect(plt->machine, GELF_R_TYPE(entry.r_info)))
            target.resolver =
                entry.r_addend ? (uint64_t)entry.r_addend : word_at(plt->elf, entry.r_offset);
        else if (is_import(plt->machine, GELF_R_TYPE(entry.r_info)) &&
                 gelf_getsym(symbols, (int)GELF_R_SYM(entry.r_info), &symbol))
            target.name = elf_strptr(plt->elf, table_header.sh_link, symbol.st_name);
        else
            continue;
        ranges_add(&plt->slots, entry.r_offset, 1, plt->targets.count);
        TABLE_APPEND(plt->targets, target);
    }
}

static void load_slots(struct plt *plt)
{
    plt->slots_loaded = true;
    /* Only mold counts from .got, and only its PLT begins with `endbr32; push %ecx; lea`. */
    const bool is_mold = (uint16_t)u32_at(plt->stubs[0].code, 4) == 0x8d51;
    plt->got_base = is_mold ? section_named(plt->elf, ".got").header.sh_addr
                            : dynamic_value(plt->elf, DT_PLTGOT);
    for (struct section section = {}; section_next(plt->elf, &section);)
        if ((section.header.sh_type == SHT_RELA || section.header.sh_type == SHT_REL) &&
            (section.header.sh_flags & SHF_ALLOC))
            load_relocations(plt, &section);
    ranges_sort(&plt->slots);
}

static const struct plt_target *target_of(const struct plt *plt, uint64_t slot)
{
    const struct range *range = ranges_find(&plt->slots, slot);
    return range ? &plt->targets.rows[range->value] : nullptr;
}

/* An x86 stub is 8 or 16 bytes, with `jmp *slot` somewhere in it. */
static const struct plt_target *x86_target(const struct plt *plt, const struct stubs *stubs,
                                           uint64_t offset)
{
    enum { JMP_MEMORY = 0x25ff, JMP_EBX = 0xa3ff, JMP_SIZE = 6 };
    for (uint64_t size = 8; size <= 16; size *= 2) {
        const uint64_t stub = offset - offset % size;
        for (uint64_t at = stub; at + JMP_SIZE <= stub + size; at++) {
            const uint16_t opcode = (uint16_t)u32_at(stubs->code, at);
            if (opcode != JMP_MEMORY && opcode != JMP_EBX)
                continue;
            uint64_t slot = (uint64_t)(int32_t)u32_at(stubs->code, at + 2);
            if (plt->machine == EM_X86_64)
                slot += stubs->address + at + JMP_SIZE;
            else
                slot = (uint32_t)(slot + (opcode == JMP_EBX ? plt->got_base : 0));
            const struct plt_target *target = target_of(plt, slot);
            if (target)
                return target;
        }
    }
    return nullptr;
}

/* An arm64 stub is `[bti c] adrp x16, page; ldr x17, [x16, offset]` and up to four more words. */
static const struct plt_target *arm64_target(const struct plt *plt, const struct stubs *stubs,
                                             uint64_t offset)
{
    const uint32_t bti_c = 0xd503245f, adrp_mask = 0x9f00001f, adrp_x16 = 0x90000010;
    uint64_t at = offset - offset % 4;
    if (u32_at(stubs->code, at) == bti_c)
        at += 4;
    for (int words = 0; words < 6; words++, at -= 4) {
        const uint32_t adrp = u32_at(stubs->code, at), ldr = u32_at(stubs->code, at + 4);
        if ((adrp & adrp_mask) != adrp_x16)
            continue;
        const uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), sign = 1 << 20;
        const uint64_t page = ((stubs->address + at) >> 12) + (pages ^ sign) - sign;
        return target_of(plt, (page << 12) + (uint64_t)(ldr >> 10 & 0xfff) * 8);
    }
    return nullptr;
}

const struct plt_target *plt_find(struct plt *plt, uint64_t address)
{
    for (size_t i = 0; i < G_N_ELEMENTS(plt->stubs); i++) {
        const struct stubs *stubs = &plt->stubs[i];
        const uint64_t offset = address - stubs->address;
        if (offset >= cursor_left(&stubs->code))
            continue;
        if (!plt->slots_loaded)
            load_slots(plt);
        return (plt->machine == EM_AARCH64 ? arm64_target : x86_target)(plt, stubs, offset);
    }
    return nullptr;
}
