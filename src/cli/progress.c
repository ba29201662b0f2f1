#include "progress.h"

#include <errbar/launch.h>

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#define KEEPING_CURSOR(steps) "\0337" steps "\0338"
#define SCROLL_ALL_ROWS "\033[r"
#define WRITE_LAST_ROW(text) "\033[9999;1H" text "\033[K"
/* Down, which scrolls if need be, and up again. */
#define LEAVE_LAST_ROW "\033D\033[A"

static bool shown;
static struct companion row_keeper; /* while the line keeps apart */

static void release_last_row(int terminal)
{
    static const char steps[] = KEEPING_CURSOR(SCROLL_ALL_ROWS WRITE_LAST_ROW(""));
    (void)!write(terminal, steps, sizeof steps - 1);
}

/* Gives the row back if we die with it, as after SIGKILL. */
static void keep_row(int socket, const void *)
{
    bool taken = false;
    while (read(socket, &taken, sizeof taken) > 0)
        continue;
    if (taken)
        release_last_row(open("/dev/tty", O_WRONLY));
}

static void tell_row_keeper(bool taken)
{
    send(row_keeper.socket, &taken, sizeof taken, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void progress_keep_apart(void)
{
    if (isatty(STDERR_FILENO))
        companion_start(&row_keeper, "row-keeper", keep_row, nullptr, nullptr);
}

static void release_and_obey(int number)
{
    release_last_row(STDERR_FILENO);
    raise(number);
}

/* Ctrl-Z and Ctrl-\ give the terminal back to the shell, which must get all of it. */
static void swap_key_handlers(sighandler_t old, sighandler_t new)
{
    static const int numbers[] = {SIGTSTP, SIGQUIT};
    const struct sigaction wanted = {.sa_handler = new,
                                     .sa_flags = (int)(SA_RESETHAND | SA_RESTART)};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        struct sigaction now;
        if (sigaction(numbers[i], nullptr, &now) == 0 && now.sa_handler == old)
            sigaction(numbers[i], &wanted, nullptr);
    }
}

/* All in one write, so that the command's output cannot come between the steps. They are repeated
 * every time, since a change of size undoes them. */
static void draw_on_last_row(const char *text, unsigned rows)
{
    tell_row_keeper(true);
    swap_key_handlers(SIG_DFL, release_and_obey);
    g_autofree char *steps =
        g_strdup_printf(KEEPING_CURSOR(SCROLL_ALL_ROWS)
                            LEAVE_LAST_ROW KEEPING_CURSOR("\033[1;%ur" WRITE_LAST_ROW("%s")),
                        rows - 1, text);
    fputs(steps, stderr);
}

/* A program that reads single keys, such as an editor or a pager, draws the screen itself. */
static bool may_draw(const struct winsize *size)
{
    struct termios modes;
    return tcgetpgrp(STDERR_FILENO) == getpgrp() && g_strcmp0(g_getenv("TERM"), "dumb") != 0 &&
           tcgetattr(STDERR_FILENO, &modes) == 0 && modes.c_lflag & ICANON &&
           (!row_keeper.pid || size->ws_row > 2);
}

void progress_show(const char *format, ...)
{
    /* While Ctrl-S held us up, samples would pile up unread. */
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, 0) != 1)
        return;
    struct winsize size = {};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    if (!may_draw(&size)) {
        progress_clear();
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *clean = text_clean(text);
    g_autofree char *fitted = g_utf8_substring(
        clean, 0, MIN(g_utf8_strlen(clean, -1), size.ws_col ? size.ws_col - 1 : 79));
    if (row_keeper.pid)
        draw_on_last_row(fitted, size.ws_row);
    else
        fprintf(stderr, "\r%s\033[K\r", fitted);
    shown = true;
}

void progress_clear(void)
{
    if (shown && row_keeper.pid) {
        release_last_row(STDERR_FILENO);
        tell_row_keeper(false);
        swap_key_handlers(release_and_obey, SIG_DFL);
    } else if (shown) {
        fputs("\033[K", stderr);
    }
    shown = false;
}

void progress_end(void)
{
    progress_clear();
    companion_end(&row_keeper);
}
