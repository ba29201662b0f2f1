#include "unpack.h"

#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#define LARGEST_MINI_DEBUG_INFO ((size_t)256 << 20)
#define LARGEST_SECTION (UINT64_C(8) << 30)
#define LARGEST_RATIO 1032 /* the most that zlib can reach */

/* Pages that are never written cost nothing. */
static bool reserve(struct unpacked *unpacked, size_t size)
{
    void *bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (bytes == MAP_FAILED)
        return false;
    *unpacked = (struct unpacked){.bytes = bytes, .size = size};
    return true;
}

void unpacked_deinit(struct unpacked *unpacked)
{
    elf_end(unpacked->elf);
    if (unpacked->bytes)
        munmap(unpacked->bytes, unpacked->size);
    *unpacked = (struct unpacked){};
}

struct unpacked unpack_mini_debug_info(Elf *elf)
{
    const struct section section = section_named(elf, ".gnu_debugdata");
    const struct cursor packed = section_bytes(&section);
    struct unpacked out = {};
    uint64_t memory_limit = LARGEST_MINI_DEBUG_INFO;
    size_t read = 0, written = 0;
    if (section.handle && reserve(&out, LARGEST_MINI_DEBUG_INFO) &&
        lzma_stream_buffer_decode(&memory_limit, 0, nullptr, packed.next, &read,
                                  cursor_left(&packed), out.bytes, &written, out.size) == LZMA_OK)
        out.elf = elf_memory(out.bytes, written);
    return out;
}

/* The last is only for source lines. */
static const char *const needed[] = {"info",   "abbrev",   "str",     "str_offsets", "addr",
                                     "ranges", "rnglists", "aranges", "line_str",    "line"};

/* As ELF numbers them. */
enum compression { PLAIN, ZLIB, ZSTD };

struct part {
    struct cursor stored;
    uint64_t size; /* once unpacked */
    enum compression compression;
};

static bool read_part(Elf *elf, const char *name, struct part *part, GError **error)
{
    g_autofree char *standard_name = g_strconcat(".debug_", name, nullptr);
    g_autofree char *gnu_name = g_strconcat(".zdebug_", name, nullptr);
    const struct section standard = section_named(elf, standard_name);
    const struct section gnu = section_named(elf, gnu_name);
    part->stored = section_bytes(gnu.handle ? &gnu : &standard);
    part->size = cursor_left(&part->stored);
    part->compression = gnu.handle ? ZLIB : PLAIN;
    if (gnu.handle) {
        cursor_take(&part->stored, strlen("ZLIB"));
        part->size = GUINT64_FROM_BE(cursor_u64(&part->stored));
    } else if (standard.header.sh_flags & SHF_COMPRESSED) {
        GElf_Chdr header;
        if (!gelf_getchdr(standard.handle, &header) ||
            (header.ch_type != ZLIB && header.ch_type != ZSTD))
            return fail(error, "it is compressed with neither zlib nor zstd");
        part->compression = header.ch_type;
        cursor_take(&part->stored, gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT));
        part->size = header.ch_size;
    }
    if (part->size > MIN(LARGEST_SECTION, cursor_left(&part->stored) * LARGEST_RATIO))
        return fail(error, "%s is damaged or larger than 8 GiB", standard_name);
    return true;
}

static bool unpack_part(const struct part *part, void *to)
{
    if (part->compression == ZSTD)
        return ZSTD_decompress(to, part->size, part->stored.next, cursor_left(&part->stored)) ==
               part->size;
    if (part->compression == PLAIN) {
        memcpy(to, part->stored.next, part->size);
        return true;
    }
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    const bool ok = inflater && libdeflate_zlib_decompress(
                                    inflater, part->stored.next, cursor_left(&part->stored), to,
                                    part->size, nullptr) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return ok;
}

/* The file's packed bytes are not read again, and would stay resident. */
static void unmap_stored(const struct part *part)
{
    const size_t page = (size_t)getpagesize();
    const size_t skip = -(uintptr_t)part->stored.next % page, size = cursor_left(&part->stored);
    if (size > skip)
        madvise((void *)(part->stored.next + skip), (size - skip) / page * page, MADV_DONTNEED);
}

/* The image is 64-bit whatever the file is: each DWARF unit states its own address size. */
struct image_head {
    Elf64_Ehdr file;
    Elf64_Shdr sections[2 + G_N_ELEMENTS(needed)]; /* the null one, the names, then the parts */
    char names[G_N_ELEMENTS(needed)][32];
};

static void write_head(struct image_head *head, const struct part *parts, size_t count)
{
    head->file = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct image_head, sections),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = (Elf64_Half)(2 + count),
        .e_shstrndx = 1,
    };
    head->sections[1] = (Elf64_Shdr){.sh_name = sizeof head->names - 1,
                                     .sh_type = SHT_STRTAB,
                                     .sh_offset = offsetof(struct image_head, names),
                                     .sh_size = sizeof head->names};
    uint64_t offset = sizeof *head;
    for (size_t i = 0; i < count; offset += parts[i++].size) {
        g_snprintf(head->names[i], sizeof head->names[i], ".debug_%s", needed[i]);
        head->sections[2 + i] = (Elf64_Shdr){.sh_name = (Elf64_Word)(i * sizeof head->names[i]),
                                             .sh_type = parts[i].size ? SHT_PROGBITS : SHT_NOBITS,
                                             .sh_offset = offset,
                                             .sh_size = parts[i].size};
    }
}

bool unpack_dwarf(Elf *elf, bool with_lines, struct unpacked *out, GError **error)
{
    const size_t count = G_N_ELEMENTS(needed) - !with_lines;
    struct part parts[G_N_ELEMENTS(needed)];
    size_t size = sizeof(struct image_head);
    bool any_compressed = false;
    for (size_t i = 0; i < count; i++) {
        if (!read_part(elf, needed[i], &parts[i], error))
            return false;
        size += parts[i].size;
        any_compressed |= parts[i].compression != PLAIN;
    }
    if (!any_compressed)
        return true;
    if (!reserve(out, size))
        return fail(error, "there is not enough memory to unpack it");
    madvise(out->bytes, size, MADV_HUGEPAGE); /* all of it is about to be written */
    struct image_head *head = out->bytes;
    write_head(head, parts, count);
    for (size_t i = 0; i < count; i++) {
        if (!unpack_part(&parts[i], (char *)head + head->sections[2 + i].sh_offset))
            return fail(error, ".debug_%s is damaged", needed[i]);
        unmap_stored(&parts[i]);
    }
    out->elf = elf_memory(out->bytes, size);
    return true;
}
