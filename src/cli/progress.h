/* The line on a terminal that shows a recording under way. It shares stderr with the messages. */
#pragma once

#include <errbar/base.h>

/* Does nothing unless stderr is a terminal and we are in its foreground. */
void progress_show(const char *format, ...) G_GNUC_PRINTF(1, 2);
void progress_clear(void);
