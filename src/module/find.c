/* Finding the very file behind a mapping. A path is only a hint: the file may have been replaced
 * or deleted, or lie in another mount namespace. So every candidate must prove its identity. */
#include "private.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <unistd.h>

static const char deleted_suffix[] = " (deleted)";

static bool has_build_id(int fd, const struct mapping *mapping)
{
    Elf *elf = elf_map(fd);
    size_t size = 0;
    const uint8_t *build_id = elf ? elf_find_build_id(elf, &size) : nullptr;
    const bool same =
        build_id && size == mapping->build_id_size && !memcmp(build_id, mapping->build_id, size);
    elf_end(elf);
    return same;
}

/* On these, stat gives another device than the mapping has. */
static bool device_is_made_up(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC);
}

static bool has_inode(int fd, const struct mapping *mapping)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_ino != mapping->inode ||
        (status.st_dev != mapping->device && !device_is_made_up(fd)))
        return false;
    /* A new file often gets the number of one just deleted. */
    long generation = 0;
    return !mapping->generation || ioctl(fd, FS_IOC_GETVERSION, &generation) != 0 ||
           (uint32_t)generation == (uint32_t)mapping->generation;
}

/* Keeps `fd` if it is the mapping's file, and otherwise closes it. */
static int verified(int fd, const struct mapping *mapping)
{
    if (fd >= 0 && !(mapping->build_id_size ? has_build_id : has_inode)(fd, mapping))
        fd_clear(&fd);
    return fd;
}

static int find_among_descriptors(pid_t tid, const struct mapping *mapping)
{
    g_autofree char *folder_path = g_strdup_printf("/proc/%d/fd", tid);
    g_autoptr(GDir) folder = g_dir_open(folder_path, 0, nullptr);
    int fd = -1;
    for (const char *name = nullptr; fd < 0 && folder && (name = g_dir_read_name(folder));) {
        g_autofree char *link = g_build_filename(folder_path, name, nullptr);
        g_autofree char *destination = g_file_read_link(link, nullptr);
        if (destination && g_str_has_prefix(destination, mapping->path))
            fd = verified(open_regular_file(link, true), mapping);
    }
    return fd;
}

/* Sets *is_ours if the file is in our root and not the target's, as when it was mapped before a
 * chroot. */
static int find_file(pid_t tid, const struct root *root, const struct mapping *mapping,
                     bool *is_ours)
{
    int fd = verified(reopen_regular(root_find(root, mapping->path, true)), mapping);
    if (fd < 0 && root) {
        fd = verified(open_regular_file(mapping->path, true), mapping);
        *is_ours = fd >= 0;
    }
    if (fd >= 0)
        return fd;

    g_autofree char *mapped = g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
                                              mapping->start, mapping->end);
    g_autofree char *program = g_strdup_printf("/proc/%d/exe", tid);
    fd = verified(open_regular_file(mapped, true), mapping);
    if (fd < 0)
        fd = verified(open_regular_file(program, true), mapping);
    return fd < 0 ? find_among_descriptors(tid, mapping) : fd;
}

/* With no build id, only the clock can tell that the same inode now holds another program. */
static bool was_rewritten(const struct module *module, const struct mapping *mapping)
{
    if (mapping->build_id_size || !mapping->time_ns)
        return false;
    /* A time in the future wraps around to a great age. */
    const uint64_t age_ns =
        clock_ns(CLOCK_REALTIME) - timespec_ns(private_of(module)->opened_as.st_mtim);
    return age_ns < now_ns() - mapping->time_ns;
}

/* Our own vdso is that of every 64-bit process. A 32-bit one must be read from its owner. */
static struct module *open_vdso(pid_t tid, const struct mapping *mapping)
{
    const bool is_ours = mapping->start > UINT32_MAX;
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", is_ours ? getpid() : tid);
    const uint64_t address = is_ours ? getauxval(AT_SYSINFO_EHDR) : mapping->start;
    const size_t size = MIN(mapping->end - mapping->start, 1 << 20);
    g_autofree char *image = g_malloc(size);
    scoped_fd int memory = open(path, O_RDONLY | O_CLOEXEC);
    scoped_fd int copy = memfd_create("vdso", MFD_CLOEXEC);
    if (pread(memory, image, size, (off_t)address) != (ssize_t)size ||
        write(copy, image, size) != (ssize_t)size)
        return nullptr;
    return module_create_from(copy, mapping->path, nullptr);
}

struct module *module_for_mapping(pid_t tid, const struct mapping *mapping)
{
    g_autofree char *path = g_strdup(mapping->path);
    struct module *module = g_str_equal(path, "[vdso]") ? open_vdso(tid, mapping) : nullptr;
    if (module)
        return module;

    struct root *root = root_of(tid);
    bool is_ours = false;
    scoped_fd int fd = *path == '/' ? find_file(tid, root, mapping, &is_ours) : -1;
    struct stat status;
    if (g_str_has_suffix(path, deleted_suffix) &&
        (fd < 0 || (fstat(fd, &status) == 0 && status.st_nlink == 0)))
        path[strlen(path) - strlen(deleted_suffix)] = '\0';
    if (fd >= 0) {
        module = module_create_from(fd, path, is_ours ? nullptr : root_ref(root));
        if (!module || !was_rewritten(module, mapping)) {
            root_unref(root);
            return module;
        }
        module_unref(module);
    }
    module = module_create(MODULE_FILE, path, root);
    g_free(module->build_id);
    module->build_id = hexadecimal(mapping->build_id, mapping->build_id_size);
    return module;
}

void module_set_jitdump(struct module *module, pid_t tid, const struct mapping *mapping)
{
    struct module_private *private = private_of(module);
    if (private->jitdump < 0)
        private->jitdump = find_file(tid, private->root, mapping, &(bool){false});
}
