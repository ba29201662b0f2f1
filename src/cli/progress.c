#include "progress.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool shown;

void progress_show(const char *format, ...)
{
    if (tcgetpgrp(STDERR_FILENO) != getpgrp() || g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *clean = text_clean(text);
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    g_autofree char *fitted = g_utf8_substring(
        clean, 0, MIN(g_utf8_strlen(clean, -1), size.ws_col ? size.ws_col - 1 : 79));
    /* The cursor goes back, so that the command's own output writes over the line. */
    fprintf(stderr, "\r%s\033[K\r", fitted);
    shown = true;
}

void progress_clear(void)
{
    if (shown)
        fputs("\033[K", stderr);
    shown = false;
}
