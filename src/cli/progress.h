/* The line on a terminal that shows a recording under way. It shares stderr with the messages. */
#pragma once

#include <errbar/base.h>

/* Does nothing unless stderr is a terminal and we are in its foreground. */
void progress_show(const char *format, ...) G_GNUC_PRINTF(1, 2);
void progress_clear(void);
/* For when a command writes to the same terminal. The line then takes the last row, and the others
 * scroll above it until progress_clear. Call it while there is only one thread. */
void progress_keep_apart(void);
void progress_end(void);
