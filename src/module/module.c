/* A module's lifetime, and what its program headers say. */
#include "private.h"

#include <gelf.h>
#include <stdlib.h>
#include <unistd.h>

struct module *module_create(enum module_kind kind, const char *path, struct root *root)
{
    struct module_private *module = g_new0(struct module_private, 1);
    module->public =
        (struct module){.kind = kind, .path = g_strdup(path), .build_id = g_strdup("")};
    g_atomic_ref_count_init(&module->references);
    module->root = root;
    module->jitdump = -1;
    module->segments = g_array_new(false, false, sizeof(struct segment));
    return &module->public;
}

static void read_segments(struct module_private *module)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(module->public.unwind_elf, i, &header); i++) {
        const struct segment segment = {header.p_offset, header.p_vaddr, header.p_filesz,
                                        header.p_flags & PF_X};
        if (header.p_type == PT_LOAD)
            g_array_append_val(module->segments, segment);
    }
}

struct module *module_create_from(int fd, const char *path, struct root *root)
{
    struct module *module = module_create(MODULE_FILE, path, root);
    struct module_private *private = private_of(module);
    const struct stat *status = &private->opened_as;
    if (fstat(fd, &private->opened_as) != 0 || !(module->unwind_elf = elf_map(fd)) ||
        !(module->names_elf = elf_map(fd))) {
        module_unref(module);
        return nullptr;
    }
    size_t build_id_size = 0;
    private->image = elf_rawfile(module->unwind_elf, nullptr);
    private->mapped_build_id = elf_find_build_id(module->unwind_elf, &build_id_size);
    g_free(module->build_id);
    module->build_id = hexadecimal(private->mapped_build_id, build_id_size);
    module->identity = g_strdup_printf("file %lx %lx %lx %lx.%lx %s", status->st_dev,
                                       status->st_ino, status->st_size, status->st_mtim.tv_sec,
                                       status->st_mtim.tv_nsec, module->build_id);
    module->device = status->st_dev;
    module->inode = status->st_ino;
    read_segments(private);
    return module;
}

struct module *module_from_fd(int fd, const char *path)
{
    return module_create_from(fd, path, nullptr);
}

struct module *module_open(const char *path)
{
    scoped_fd int fd = open_regular_file(path, true);
    return fd < 0 ? nullptr : module_from_fd(fd, path);
}

struct module *module_create_kernel(void)
{
    return module_create(MODULE_KERNEL, "[kernel]", nullptr);
}

struct module *module_create_jit(pid_t pid, uint64_t started_ns, struct module *forked_from)
{
    struct module *module = module_create(MODULE_JIT, "[jit]", root_of(pid));
    g_autofree char *status = proc_read("/proc/%d/status", pid);
    module->pid = pid;
    module->inner_pid = proc_inner_id(status, pid);
    module->owner = (uid_t)proc_field_column(status, "Uid:", 1, geteuid());
    module->started_ns = started_ns;
    /* A program that hands over to a child again and again must not keep all its forebears. */
    enum { MOST_GENERATIONS = 8 };
    unsigned generations = 0;
    for (const struct module *older = forked_from; older; older = older->forked_from)
        generations++;
    if (forked_from)
        module->forked_from =
            module_ref(generations < MOST_GENERATIONS ? forked_from : forked_from->forked_from);
    return module;
}

struct module *module_ref(struct module *module)
{
    g_atomic_ref_count_inc(&private_of(module)->references);
    return module;
}

void module_close(struct module *module)
{
    g_clear_pointer(&module->unwind_elf, elf_end);
    g_clear_pointer(&module->names_elf, elf_end);
    private_of(module)->image = nullptr;
}

void module_unref(struct module *module)
{
    struct module_private *private = private_of(module);
    if (!module || !g_atomic_ref_count_dec(&private->references))
        return;
    module_close(module);
    module_unref(module->forked_from);
    root_unref(private->root);
    if (private->jitdump >= 0)
        close(private->jitdump);
    g_array_unref(private->segments);
    g_free(module->path);
    g_free(module->build_id);
    g_free(module->identity);
    g_free(private);
}

int module_jitdump(const struct module *module)
{
    return private_of(module)->jitdump;
}

bool module_intact(const struct module *module)
{
    const struct module_private *private = private_of(module);
    if (!private->image)
        return true;
    const struct stat *before = &private->opened_as;
    g_autofree char *build_id = hexadecimal(private->mapped_build_id, strlen(module->build_id) / 2);
    if (!g_str_equal(build_id, module->build_id) ||
        elf_bytes_were_lost(private->image, (size_t)before->st_size))
        return false;

    /* If the path now leads elsewhere or nowhere, nobody is writing to our file through it. */
    scoped_fd int fd = root_find(private->root, module->path, true);
    struct stat now;
    if (fd < 0 || fstat(fd, &now) != 0 || now.st_dev != before->st_dev ||
        now.st_ino != before->st_ino)
        return true;
    return now.st_size == before->st_size &&
           (*build_id || memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim) == 0);
}

/* How well a segment explains a mapping. With lld and mold, segments share file pages, so the
 * offset alone does not tell. */
static int segment_fit(const struct segment *segment, const struct mapping *mapping)
{
    const uint64_t page_mask = (uint64_t)getpagesize() - 1;
    const uint64_t first = segment->offset & ~page_mask;
    const uint64_t end = (segment->offset + segment->size + page_mask) & ~page_mask;
    const uint64_t mapped_end = mapping->offset + (mapping->end - mapping->start);
    if (end <= mapping->offset || first >= mapped_end)
        return 0;
    return 1 + 4 * segment->executable + 2 * (first == mapping->offset) + (end == mapped_end);
}

uint64_t module_bias(const struct module *module, const struct mapping *mapping, uint64_t likely)
{
    const GArray *segments = private_of(module)->segments;
    uint64_t found = mapping->start - mapping->offset;
    int best = 0;
    for (guint i = 0; i < segments->len; i++) {
        const struct segment *segment = &g_array_index(segments, struct segment, i);
        const int fit = segment_fit(segment, mapping);
        const uint64_t bias =
            mapping->start - mapping->offset - (segment->address - segment->offset);
        if (fit && segment->executable && bias == likely)
            return bias;
        if (fit > best) {
            best = fit;
            found = bias;
        }
    }
    return found;
}
