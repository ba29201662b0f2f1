#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

int file_holding(const void *bytes, size_t size)
{
    const int fd = memfd_create("input", MFD_CLOEXEC);
    const ssize_t written = write(fd, bytes, size);
    g_assert(written == (ssize_t)size);
    return fd;
}
