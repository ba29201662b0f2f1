#include "top_terminal.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

enum { ESCAPE_DELAY_MS = 25 };

static void restore_and_die(int number)
{
    if (!isendwin())
        endwin();
    raise(number);
}

/* A handler, unlike SIG_IGN, is not passed on to the command. */
static void handle_if_default(int number)
{
    struct sigaction old;
    if (sigaction(number, nullptr, &old) == 0 && old.sa_handler == SIG_DFL)
        sigaction(number,
                  &(struct sigaction){.sa_handler = restore_and_die, .sa_flags = (int)SA_RESETHAND},
                  nullptr);
}

/* The handlers of ncurses would run on any of our threads. It leaves a handled signal alone. */
static int take_over_signals(void)
{
    static const int handled[] = {SIGQUIT, SIGILL,  SIGABRT, SIGBUS,  SIGFPE, SIGSEGV,
                                  SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGTSTP};
    sigset_t taken;
    sigemptyset(&taken);
    sigaddset(&taken, SIGWINCH);
    sigaddset(&taken, SIGTSTP);
    sigaddset(&taken, SIGCONT);
    const int fd = signalfd(-1, &taken, SFD_CLOEXEC | SFD_NONBLOCK);
    /* After Ctrl-Z, the shell may take the terminal back before we have restored it. */
    sigaddset(&taken, SIGTTOU);
    sigprocmask(SIG_BLOCK, &taken, nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(handled); i++)
        handle_if_default(handled[i]);
    return fd;
}

static void watch(const struct terminal *terminal, int operation, int fd)
{
    epoll_ctl(terminal->fd, operation, fd, &(struct epoll_event){.events = EPOLLIN});
}

static void show(struct terminal *terminal)
{
    struct winsize size;
    if (ioctl(fileno(terminal->tty), TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resize_term(size.ws_row, size.ws_col);
    reset_prog_mode();
    clearok(curscr, true);
    watch(terminal, EPOLL_CTL_ADD, fileno(terminal->tty));
    terminal->shown = true;
}

static void hide(struct terminal *terminal)
{
    if (!terminal->shown)
        return;
    endwin();
    watch(terminal, EPOLL_CTL_DEL, fileno(terminal->tty));
    terminal->shown = false;
}

bool terminal_open(struct terminal *terminal, GError **error)
{
    *terminal = (struct terminal){.tty = fopen("/dev/tty", "r+e"), .signal_fd = -1, .fd = -1};
    if (!terminal->tty)
        return fail(error, "the live view needs a terminal; without one, use 'errbar record'");
    /* Started in the background, we stop here until we are in the foreground. */
    tcdrain(fileno(terminal->tty));
    terminal->signal_fd = take_over_signals();
    terminal->fd = epoll_create1(EPOLL_CLOEXEC);
    if (terminal->signal_fd < 0 || terminal->fd < 0)
        return fail_errno(error, errno, "cannot wait for keys (see 'ulimit -n')");
    watch(terminal, EPOLL_CTL_ADD, terminal->signal_fd);

    setlocale(LC_CTYPE, "C.UTF-8"); /* as all of our text is */
    terminal->screen = newterm(nullptr, terminal->tty, terminal->tty);
    if (terminal->screen) {
        cbreak();
        noecho();
        keypad(stdscr, true);
        nodelay(stdscr, true);
        set_escdelay(ESCAPE_DELAY_MS);
        curs_set(0);
        def_prog_mode();
        show(terminal);
    }
    if (!terminal->screen || !tigetstr("cup"))
        return fail(error, "the live view cannot draw on a terminal with TERM='%s'",
                    g_getenv("TERM") ?: "");
    if (!*(g_getenv("NO_COLOR") ?: "") && start_color() == OK && use_default_colors() == OK)
        init_pair(1, COLOR_YELLOW, -1);
    return true;
}

static void unblock(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
}

void terminal_close(struct terminal *terminal)
{
    hide(terminal);
    if (terminal->screen)
        delscreen(terminal->screen);
    if (terminal->tty)
        fclose(terminal->tty);
    fd_clear(&terminal->signal_fd);
    fd_clear(&terminal->fd);
    signal(SIGTSTP, SIG_DFL);
    unblock(SIGTSTP);
}

static void suspend(struct terminal *terminal)
{
    struct sigaction action;
    sigset_t mask;
    hide(terminal);
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &action);
    pthread_sigmask(SIG_BLOCK, nullptr, &mask);
    raise(SIGTSTP);
    unblock(SIGTSTP);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    sigaction(SIGTSTP, &action, nullptr);
}

int terminal_key(struct terminal *terminal)
{
    bool disturbed = false;
    for (struct signalfd_siginfo info; read(terminal->signal_fd, &info, sizeof info) > 0;) {
        disturbed = true;
        if (info.ssi_signo == SIGTSTP)
            suspend(terminal);
    }
    const pid_t foreground = tcgetpgrp(fileno(terminal->tty));
    if (foreground != getpgrp()) {
        hide(terminal);
        return foreground < 0 ? KEY_HUNG_UP : ERR;
    }
    if (terminal->shown && !disturbed)
        return getch();
    show(terminal);
    return KEY_RESIZE;
}
