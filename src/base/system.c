#include <errbar/base.h>

#include <errno.h>
#include <time.h>
#include <unistd.h>

uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return timespec_ns(now);
}

uint64_t now_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

void fd_clear(int *fd)
{
    const int cause = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}
