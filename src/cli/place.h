/* Resolving an output path one name at a time, so that each symbolic link on it can be judged. */
#pragma once

#include <errbar/base.h>

#include <sys/stat.h>

struct place {
    int folder; /* O_PATH */
    char *name; /* in the folder; a link only if it is one of /proc's */
    int own_fd; /* the descriptor of this process that the path names, or -1 */
    bool exists;
    bool through_proc;
    struct stat status; /* if it exists */
};

/* The place needs place_deinit even after a failure. The errors do not name the path. */
bool place_find(struct place *place, const char *path, GError **error);
void place_deinit(struct place *place);
typedef struct place Place;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Place, place_deinit)
