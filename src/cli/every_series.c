#include "every_series.h"
#include "destination.h"
#include "place.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/xattr.h>
#include <unistd.h>

/* It holds the file's stamp, so that a later errbar knows the file as one of this series. */
#define STAMP_ATTRIBUTE "user.errbar.window"

struct kept_file {
    char *path, *stamp;
    uint64_t written_ns;
};

/* It no longer matches once the file is renamed, copied, replaced or changed. */
static char *stamp_of(const struct series *series, const char *path, const struct stat *status)
{
    g_autofree char *facts = g_strdup_printf(
        "%s/%s/%ju/%jd/%" PRIu64, basename(series->pattern), basename(path),
        (uintmax_t)status->st_ino, (intmax_t)status->st_size, timespec_ns(status->st_mtim));
    return g_compute_checksum_for_string(G_CHECKSUM_SHA1, facts, -1);
}

/* nullptr if the file is gone. */
static struct kept_file *look_at(const struct series *series, const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return nullptr;
    const struct kept_file file = {g_strdup(path), stamp_of(series, path, &status),
                                   timespec_ns(status.st_mtim)};
    return g_memdup2(&file, sizeof file);
}

static void free_file(void *opaque)
{
    struct kept_file *file = opaque;
    g_free(file->path);
    g_free(file->stamp);
    g_free(file);
}

static int older_first(const void *left, const void *right, void *)
{
    const struct kept_file *a = left, *b = right;
    return COMPARE(a->written_ns, b->written_ns) ?: strcmp(a->path, b->path);
}

static void find_earlier_files(struct series *series)
{
    g_autofree char *folder = g_path_get_dirname(series->pattern);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, nullptr);
    for (const char *name = nullptr; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, nullptr);
        char stamp[64] = "";
        struct kept_file *file = lgetxattr(path, STAMP_ATTRIBUTE, stamp, sizeof stamp - 1) > 0
                                     ? look_at(series, path)
                                     : nullptr;
        if (file && g_str_equal(file->stamp, stamp))
            g_queue_push_tail(&series->kept_files, file);
        else if (file)
            free_file(file);
    }
    g_queue_sort(&series->kept_files, older_first, nullptr);
}

/* The folder's part of the pattern stays as it is. Too long a name comes out empty. */
static char *expand(const char *pattern, time_t start)
{
    const char *name_pattern = basename(pattern);
    char name[NAME_MAX + 1];
    struct tm local;
    const size_t size = strftime(name, sizeof name, name_pattern, localtime_r(&start, &local));
    return g_strdup_printf("%.*s%.*s", (int)(name_pattern - pattern), pattern, (int)size, name);
}

bool series_init(struct series *series, const char *pattern, unsigned keep, GError **error)
{
    *series = (struct series){.pattern = pattern, .keep = keep};
    g_autofree char *path = expand(pattern, time(nullptr));
    const size_t folder_size = (size_t)(basename(pattern) - pattern);
    if (memchr(pattern, '%', folder_size) || strchr(path + folder_size, '/') || !path[folder_size])
        return fail(error,
                    "with --every, -o takes a fixed folder and then a pattern for a file's "
                    "name, unlike '%s'",
                    pattern);
    struct destination_kind kind;
    if (!destination_check(path, &kind, error))
        return false;
    if (kind.stream)
        return fail(error, "--every writes a file for each window, and %s is a stream", path);
    if (keep)
        find_earlier_files(series);
    return true;
}

void series_deinit(struct series *series)
{
    g_queue_clear_full(&series->kept_files, free_file);
    g_free(series->last_name);
}

char *series_next_path(struct series *series, time_t start)
{
    g_autofree char *previous = series->last_name;
    series->last_name = expand(series->pattern, start);
    if (g_strcmp0(previous, series->last_name) != 0)
        series->repeats = 0;
    return destination_unused_path(series->last_name, &series->repeats);
}

static bool remove_if_unchanged(const struct series *series, const struct kept_file *file,
                                GError **error)
{
    g_auto(Place) place;
    if (!place_find(&place, file->path, nullptr) || !place.exists)
        return true;
    g_autofree char *stamp = stamp_of(series, place.name, &place.status);
    return !g_str_equal(stamp, file->stamp) || unlinkat(place.folder, place.name, 0) == 0 ||
           fail_errno(error, errno, "cannot remove %s", file->path);
}

bool series_add(struct series *series, const char *path, GError **error)
{
    struct kept_file *file = series->keep ? look_at(series, path) : nullptr;
    if (!file)
        return true;
    /* Where the file system refuses, a later errbar leaves this file alone. */
    lsetxattr(path, STAMP_ATTRIBUTE, file->stamp, strlen(file->stamp), 0);
    g_queue_push_tail(&series->kept_files, file);
    bool removed = true;
    while (removed && series->kept_files.length > series->keep) {
        struct kept_file *oldest = g_queue_pop_head(&series->kept_files);
        removed = remove_if_unchanged(series, oldest, error);
        free_file(oldest);
    }
    return removed;
}
