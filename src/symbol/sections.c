#include "sections.h"

bool section_next(Elf *elf, struct section *section)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return false;
    while ((section->handle = elf_nextscn(elf, section->handle)))
        if (gelf_getshdr(section->handle, &section->header) &&
            (section->name = elf_strptr(elf, names, section->header.sh_name)))
            return true;
    return false;
}

struct section section_named(Elf *elf, const char *name)
{
    for (struct section section = {}; section_next(elf, &section);)
        if (section.header.sh_type != SHT_NOBITS && strcmp(section.name, name) == 0)
            return section;
    return (struct section){};
}

struct cursor section_bytes(const struct section *section)
{
    const Elf_Data *data = elf_rawdata(section->handle, nullptr);
    return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : cursor_over("", 0);
}
