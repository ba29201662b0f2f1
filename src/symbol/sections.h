/* Sections of an ELF file. What these return points into the file, and a nullptr file has none. */
#pragma once

#include <errbar/base.h>

#include <gelf.h>

struct section {
    Elf_Scn *handle;
    const char *name;
    GElf_Shdr header;
};

/* Steps through the sections, from one that is all zeros. */
bool section_next(Elf *elf, struct section *section);
/* The section of that name, if it has contents in the file. Otherwise all zeros. */
struct section section_named(Elf *elf, const char *name);
/* Its bytes as the file has them; none if it is missing or lies outside the file. */
struct cursor section_bytes(const struct section *section);

static inline bool section_is_code(const struct section *section)
{
    return section->header.sh_flags & SHF_EXECINSTR;
}

/* Past the end, these give no bytes, 0 and nullptr. */
static inline struct cursor bytes_from(struct cursor bytes, uint64_t offset)
{
    cursor_take(&bytes, offset);
    return bytes;
}

static inline uint32_t u32_at(struct cursor bytes, uint64_t offset)
{
    bytes = bytes_from(bytes, offset);
    return cursor_u32(&bytes);
}

static inline const char *string_at(struct cursor bytes, uint64_t offset)
{
    bytes = bytes_from(bytes, offset);
    return cursor_string(&bytes);
}
