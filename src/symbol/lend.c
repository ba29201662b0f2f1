#include "lend.h"

#include <errbar/base.h>

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

static thread_local bool is_lending;
static thread_local int lent_file;

void lend_begin(int file)
{
    is_lending = true;
    lent_file = file;
}

void lend_end(void)
{
    is_lending = false;
    fd_clear(&lent_file);
}

/* Under another name in C, since fcntl.h may rename or wrap open. */
int open_or_borrow(const char *path, int flags, ...) __asm__("open");
int borrow_large(const char *path, int flags, ...) __asm__("open64") __attribute__((alias("open")));

int open_or_borrow(const char *path, int flags, ...)
{
    if (is_lending) {
        errno = ENOENT;
        return g_steal_fd(&lent_file);
    }
    va_list rest;
    va_start(rest, flags);
    const mode_t mode =
        (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return openat(AT_FDCWD, path, flags, mode);
}
