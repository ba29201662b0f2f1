/* Opening paths that a target controls. */
#include "private.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

struct root_identity {
    uint64_t mount_namespace, device, inode;
};

struct root {
    struct root_identity identity;
    int fd;
    unsigned references;
};

/* All the modules of one container share one descriptor. */
static GMutex open_roots_lock;
static GSList *open_roots;

static bool identify(const char *process, struct root_identity *identity)
{
    g_autofree char *root_path = g_strconcat(process, "/root", nullptr);
    g_autofree char *namespace_path = g_strconcat(process, "/ns/mnt", nullptr);
    struct stat root, namespace;
    if (stat(root_path, &root) != 0 || stat(namespace_path, &namespace) != 0)
        return false;
    *identity = (struct root_identity){namespace.st_ino, root.st_dev, root.st_ino};
    return true;
}

static int compare_identities(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct root_identity));
}

struct root *root_of(pid_t tid)
{
    g_autofree char *process = g_strdup_printf("/proc/%d", tid);
    struct root_identity theirs, ours;
    if (!identify(process, &theirs) || !identify("/proc/self", &ours) ||
        compare_identities(&theirs, &ours) == 0)
        return nullptr;

    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&open_roots_lock);
    const GSList *known = g_slist_find_custom(open_roots, &theirs, compare_identities);
    if (known) {
        struct root *root = known->data;
        root->references++;
        return root;
    }
    g_autofree char *path = g_strconcat(process, "/root", nullptr);
    const struct root opened = {theirs, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC), 1};
    if (opened.fd < 0)
        return nullptr;
    open_roots = g_slist_prepend(open_roots, g_memdup2(&opened, sizeof opened));
    return open_roots->data;
}

struct root *root_ref(struct root *root)
{
    g_mutex_lock(&open_roots_lock);
    if (root)
        root->references++;
    g_mutex_unlock(&open_roots_lock);
    return root;
}

void root_unref(struct root *root)
{
    g_mutex_lock(&open_roots_lock);
    if (root && --root->references == 0) {
        open_roots = g_slist_remove(open_roots, root);
        close(root->fd);
        g_free(root);
    }
    g_mutex_unlock(&open_roots_lock);
}

/* Where the kernel says that a descriptor leads, or nullptr. */
static char *path_of(int fd)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    return g_file_read_link(link, nullptr);
}

static int find_inside(const struct root *root, const char *path, unsigned flags)
{
    const struct open_how how = {.flags = flags,
                                 .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    return (int)syscall(SYS_openat2, root->fd, path, &how, sizeof how);
}

int root_find(const struct root *root, const char *path, bool follow)
{
    const unsigned flags = O_PATH | O_CLOEXEC | (follow ? 0U : O_NOFOLLOW);
    if (!root)
        return open(path, (int)flags);
    const int fd = find_inside(root, path, flags);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    /* Records give a path from the target's root, but /proc gives a chroot's from ours. */
    g_autofree char *top = path_of(root->fd);
    if (top && g_str_has_prefix(path, top) && path[strlen(top)] == '/')
        return find_inside(root, path + strlen(top), flags);
    errno = ENOENT;
    return -1;
}

/* Looking first and opening second keeps us from ever opening a device or a FIFO. */
int reopen_regular(int found)
{
    scoped_fd int handle = found;
    struct stat status;
    if (handle < 0 || fstat(handle, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = S_ISLNK(status.st_mode) ? ELOOP : EINVAL;
        return -1;
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", handle);
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int open_regular_file(const char *path, bool follow)
{
    return reopen_regular(root_find(nullptr, path, follow));
}

int module_open_in_root(const struct module *module, const char *path, bool follow)
{
    return reopen_regular(root_find(private_of(module)->root, path, follow));
}

struct module *module_open_beside(const struct module *module, const char *path)
{
    scoped_fd int fd = module_open_in_root(module, path, true);
    return fd < 0 ? nullptr : module_create_from(fd, path, root_ref(private_of(module)->root));
}

char *module_real_path(const struct module *module)
{
    scoped_fd int fd = root_find(private_of(module)->root, module->path, true);
    return path_of(fd) ?: g_strdup(module->path);
}
