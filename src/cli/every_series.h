/* The files that one -o pattern gives under --every: their names, and the removal of old ones. */
#pragma once

#include <errbar/base.h>

#include <time.h>

struct series {
    const char *pattern;
    unsigned keep;     /* 0 for all */
    char *last_name;   /* as strftime gave it */
    unsigned repeats;  /* of that name */
    GQueue kept_files; /* the oldest first */
};

/* Borrows the pattern. Fails if it cannot name files. Needs series_deinit even then. */
bool series_init(struct series *series, const char *pattern, unsigned keep, GError **error);
void series_deinit(struct series *series);

/* A path that nothing has yet, for a window that began then. The caller frees it. */
char *series_next_path(struct series *series, time_t start);
/* Counts a file that was just written, and removes those that are now too many. A file is removed
 * only if it was written under this pattern, now or earlier, and has not changed since. */
bool series_add(struct series *series, const char *path, GError **error);
