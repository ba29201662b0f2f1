#include "place.h"
#include "destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

static bool refuse(GError **error, int code)
{
    g_set_error_literal(error, ERRBAR_ERROR, code, g_strerror(code));
    return false;
}

static bool is_in_proc(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

/* An ordinary user distrusts strangers' links in shared folders, as the kernel does. Root distrusts
 * them anywhere, and takes a file's own name for a link only where nobody else could put one. */
static bool may_follow(int folder, const struct stat *link, bool last)
{
    struct stat parent;
    if (fstat(folder, &parent) != 0)
        return false;
    if (geteuid() != 0)
        return link->st_uid == 0 || link->st_uid == geteuid() || !(parent.st_mode & S_IWOTH);
    if (last)
        return link->st_uid == 0 && parent.st_uid == 0 && !(parent.st_mode & (S_IWGRP | S_IWOTH));
    uid_t caller = 0;
    gid_t group = 0;
    return link->st_uid == 0 || (sudo_caller(&caller, &group) && link->st_uid == caller);
}

static bool enter(struct place *place, int fd, GError **error)
{
    const int code = errno;
    fd_clear(&place->folder);
    place->folder = fd;
    return fd >= 0 || refuse(error, code);
}

static bool find_open_file(struct place *place, GError **error)
{
    struct stat folder, own;
    if (fstat(place->folder, &folder) == 0 && stat("/proc/self/fd", &own) == 0 &&
        folder.st_dev == own.st_dev && folder.st_ino == own.st_ino)
        place->own_fd = (int)strtol(place->name, nullptr, 10);
    place->exists = place->through_proc = true;
    return fstatat(place->folder, place->name, &place->status, 0) == 0 || refuse(error, errno);
}

static bool expand_link(struct place *place, int link, GString *rest, GError **error)
{
    if (!may_follow(place->folder, &place->status, !rest->len))
        return fail(error,
                    "'%s' is a symbolic link that another user could have planted; name its "
                    "target instead",
                    place->name);
    char target[PATH_MAX];
    const ssize_t size = readlinkat(link, "", target, sizeof target);
    if (size <= 0)
        return refuse(error, size ? errno : ENOENT);
    g_string_prepend_len(rest, target, size);
    return *target != '/' || enter(place, open("/", O_PATH | O_CLOEXEC), error);
}

bool place_find(struct place *place, const char *path, GError **error)
{
    *place = (struct place){.folder = -1, .own_fd = -1};
    if (g_str_equal(path, STDOUT_PATH)) {
        place->own_fd = STDOUT_FILENO;
        place->exists = place->through_proc = true;
        return fstat(STDOUT_FILENO, &place->status) == 0 || refuse(error, errno);
    }
    if (!enter(place, open(*path == '/' ? "/" : ".", O_PATH | O_CLOEXEC), error))
        return false;
    g_autoptr(GString) rest = g_string_new(path);
    for (int links = 0; links <= MAX_LINKS;) {
        g_string_erase(rest, 0, (gssize)strspn(rest->str, "/"));
        if (!rest->len)
            return refuse(error, *path ? EISDIR : ENOENT);
        g_free(place->name);
        place->name = g_strndup(rest->str, strcspn(rest->str, "/"));
        g_string_erase(rest, 0, (gssize)strlen(place->name));

        scoped_fd int fd = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &place->status) != 0)
            return (errno == ENOENT && !rest->len) || refuse(error, errno);
        const bool link = S_ISLNK(place->status.st_mode);
        if (link && !is_in_proc(place->folder)) {
            links++;
            if (!expand_link(place, fd, rest, error))
                return false;
        } else if (!rest->len) {
            place->exists = true;
            return !link || find_open_file(place, error);
        } else if (!enter(place,
                          openat(place->folder, place->name,
                                 O_PATH | O_DIRECTORY | O_CLOEXEC | (link ? 0 : O_NOFOLLOW)),
                          error)) {
            return false;
        }
    }
    return refuse(error, ELOOP);
}

void place_deinit(struct place *place)
{
    fd_clear(&place->folder);
    g_free(place->name);
}
