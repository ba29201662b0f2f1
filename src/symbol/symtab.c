#include "symtab.h"

#include "sections.h"

/* A range's value is the number of its source and then the symbol's index there. */
enum { INDEX_BITS = 30, INDEX_MASK = (1 << INDEX_BITS) - 1 };

static const char *name_of(const struct symtab *symtab, uint32_t value, GElf_Sym *symbol)
{
    const struct symtab_source *source = &symtab->sources[value >> INDEX_BITS];
    if (!gelf_getsym(source->symbols, (int)(value & INDEX_MASK), symbol))
        return nullptr;
    const char *name = elf_strptr(source->elf, source->strings, symbol->st_name);
    return name && *name ? name : nullptr;
}

static void add_label(struct symtab *symtab, Elf *elf, uint32_t value)
{
    GElf_Sym symbol;
    struct section section;
    const char *name = name_of(symtab, value, &symbol);
    /* arm64 marks code and data with $x and $d. */
    if (!name || *name == '$' || g_str_has_prefix(name, ".L") ||
        !gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &section.header))
        return;
    const uint64_t offset = symbol.st_value - section.header.sh_addr;
    if (section_is_code(&section) && offset < section.header.sh_size)
        ranges_add(&symtab->labels, symbol.st_value, section.header.sh_size - offset, value);
}

static void add_symbol(struct symtab *symtab, Elf *elf, const GElf_Sym *symbol, uint32_t value)
{
    const int type = GELF_ST_TYPE(symbol->st_info);
    if (symbol->st_shndx == SHN_UNDEF ||
        (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE))
        return;
    if (symbol->st_size)
        ranges_add(&symtab->sized, symbol->st_value, symbol->st_size, value);
    else
        add_label(symtab, elf, value);
}

static void add_file(struct symtab *symtab, Elf *elf)
{
    struct section table = section_named(elf, ".symtab");
    if (!table.handle)
        table = section_named(elf, ".dynsym");
    Elf_Data *symbols = elf_getdata(table.handle, nullptr);
    if (!symbols)
        return;
    const uint32_t source = symtab->source_count++;
    symtab->sources[source] = (struct symtab_source){elf, symbols, table.header.sh_link,
                                                     table.header.sh_type == SHT_DYNSYM};
    ranges_reserve(&symtab->sized, symbols->d_size / sizeof(Elf32_Sym));
    GElf_Sym symbol;
    for (uint32_t i = 1; i <= INDEX_MASK && gelf_getsym(symbols, (int)i, &symbol); i++)
        add_symbol(symtab, elf, &symbol, source << INDEX_BITS | i);
}

void symtab_init(struct symtab *symtab, Elf *const files[SYMTAB_MAX_FILES])
{
    *symtab = (struct symtab){};
    for (int i = 0; i < SYMTAB_MAX_FILES; i++)
        add_file(symtab, files[i]);
    ranges_sort(&symtab->sized);
    ranges_sort(&symtab->labels);
}

void symtab_deinit(struct symtab *symtab)
{
    ranges_deinit(&symtab->sized);
    ranges_deinit(&symtab->labels);
}

/* Lower is better. Exported names come first, so that debug files do not change the choice. */
static uint64_t alias_rank(const char *name, const GElf_Sym *symbol)
{
    const uint64_t is_local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
    /* An indirect function shares its address with its resolver. */
    const uint64_t is_direct = GELF_ST_TYPE(symbol->st_info) != STT_GNU_IFUNC;
    return is_local << 63 | is_direct << 62 | (uint64_t)strspn(name, "_") << 32 |
           strcspn(name, "@");
}

/* The best name of the rows that start where `last` does and hold the address. */
static const char *best_alias(const struct symtab *symtab, const struct ranges *ranges,
                              const struct range *last, uint64_t address)
{
    GElf_Sym symbol;
    if (last == ranges->rows || last[-1].start != last->start)
        return name_of(symtab, last->value, &symbol);
    const char *best = nullptr;
    uint64_t best_rank = 0;
    for (ptrdiff_t i = last - ranges->rows; i >= 0 && ranges->rows[i].start == last->start; i--) {
        const char *name = name_of(symtab, ranges->rows[i].value, &symbol);
        if (!name || !range_holds(&ranges->rows[i], address))
            continue;
        const uint64_t rank = alias_rank(name, &symbol);
        if (!best || rank < best_rank || (rank == best_rank && strcmp(name, best) < 0)) {
            best = name;
            best_rank = rank;
        }
    }
    return best;
}

const char *symtab_name(const struct symtab *symtab, uint64_t address)
{
    const struct range *range = ranges_find(&symtab->sized, address);
    return range ? best_alias(symtab, &symtab->sized, range, address) : nullptr;
}

const char *symtab_label(const struct symtab *symtab, uint64_t address, uint64_t function)
{
    const struct range *label = ranges_find(&symtab->labels, address);
    const struct range *sized = ranges_before(&symtab->sized, address);
    if (!label || (sized && sized->start >= label->start) || function > label->start)
        return nullptr;
    /* Where local symbols are gone, the next function may begin anywhere. */
    if (symtab->sources[label->value >> INDEX_BITS].exported_only && !function &&
        address != label->start)
        return nullptr;
    return best_alias(symtab, &symtab->labels, label, address);
}
