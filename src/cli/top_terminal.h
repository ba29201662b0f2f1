/* The terminal while the live view has it: taking it, its keys, and giving it back on every way
 * out. It is the controlling terminal, wherever stdout goes. For the main thread. */
#pragma once

#include <errbar/base.h>

#include <curses.h>

struct terminal {
    FILE *tty;
    SCREEN *screen;
    int signal_fd; /* SIGWINCH, SIGTSTP and SIGCONT, which are blocked */
    int fd;        /* readable when terminal_key may have something */
    bool shown;    /* false in the background, where nothing may be drawn */
};

constexpr int KEY_HUNG_UP = KEY_MAX + 1;

/* Call it after session_init and before there is a second thread. Close it even if it fails. */
bool terminal_open(struct terminal *terminal, GError **error);
void terminal_close(struct terminal *terminal);

/* The next key, or ERR. KEY_RESIZE asks for the screen to be drawn again. At Ctrl-Z it stops the
 * process, and returns when that goes on. */
int terminal_key(struct terminal *terminal);
