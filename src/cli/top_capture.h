/* While the live view has the screen, what would be written to it goes to a file: errbar's own
 * messages and a launched command's output. A file never makes the command wait, and outlasts us.
 * Streams that are not a terminal stay as they are. */
#pragma once

#include <errbar/base.h>

#include <sys/types.h>

struct capture {
    char *path;
    int reader;
    int saved[3];    /* what stdin, stdout and stderr were, or -1 */
    off_t passed_on; /* how much of the file the terminal has been given */
    bool skipped;
};

/* Call it before the command is launched. Its stdin becomes empty, since the keys are ours. */
bool capture_begin(struct capture *capture, GError **error);
/* Gives our own streams back, and prints what has been captured. */
void capture_release(struct capture *capture);
/* Prints the rest. Removes the file, unless it was too long to print or is still being written. */
void capture_end(struct capture *capture);

off_t capture_size(const struct capture *capture);
/* The last lines, as they were written. Free them with g_strfreev. */
char **capture_tail(const struct capture *capture);
