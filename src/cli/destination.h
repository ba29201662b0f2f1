/* A place to write to: a file that is replaced only by a whole one, or a stream such as a pipe. */
#pragma once

#include <errbar/base.h>

#include <stdio.h>
#include <sys/types.h>

#define STDOUT_PATH "-"
#define STDERR_PATH "/proc/self/fd/2"

struct destination_kind {
    bool stream; /* not a regular file, or one that is already open, such as /dev/stdout */
    bool terminal;
    unsigned columns; /* of a terminal; 0 if unknown */
};

/* Fails if destination_write would be refused. Changes nothing, and opens no FIFO. */
bool destination_check(const char *path, struct destination_kind *kind, GError **error);

/* It need not check its writes. */
typedef bool destination_writer(FILE *file, const void *context, GError **error);
/* Follows no symbolic link that another user could have planted. Under sudo the file belongs to
 * the user who called it. A closed pipe and a file size limit are errors, not signals. */
bool destination_write(const char *path, destination_writer *writer, const void *context,
                       GError **error);

/* Makes the missing folders on the way to a file, private ones, with the same care for links.
 * Whatever else is wrong with the path is left for destination_write to report. */
bool destination_make_folders(const char *path, GError **error);

/* The first name, from number `*next` on, that nothing has yet. Number 0 is the path itself, and
 * the others have _001, _002, ... before its ending. Sets `*next` past it. The caller frees it. */
char *destination_unused_path(const char *path, unsigned *next);

/* Whether this is root on behalf of another user, and who that is. */
bool sudo_caller(uid_t *uid, gid_t *gid);
