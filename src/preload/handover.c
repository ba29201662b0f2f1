/* Making this process's ring and giving it to errbar. Nothing here waits. Calls on descriptors go
 * straight to the kernel, past other preloaded libraries and libc's cancellation points. */
#include "preload.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* Once errbar is gone, anyone can take its address. In another user namespace its user has another
 * number, and in another PID namespace its process has none. */
static bool reach(long connection, const struct errbar_identity *errbar)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return syscall(SYS_connect, connection, &board->address, (long)board->address_size) == 0 &&
           syscall(SYS_getsockopt, connection, (long)SOL_SOCKET, (long)SO_PEERCRED, &peer, &size) ==
               0 &&
           peer.pid == errbar->pid && (peer.uid == errbar->uid || peer.uid == geteuid());
}

/* Going over the limit on a file's size would raise SIGXFSZ. */
static bool give_size(long memory)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= sizeof *ring &&
           syscall(SYS_ftruncate, memory, sizeof *ring) == 0 &&
           syscall(SYS_fcntl, memory, (long)F_ADD_SEALS, (long)F_SEAL_SHRINK) == 0;
}

static bool send_memory(long connection, int memory, uint64_t token)
{
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof memory)] = {};
    const struct msghdr message = {.msg_iov = &(struct iovec){&token, sizeof token},
                                   .msg_iovlen = 1,
                                   .msg_control = control,
                                   .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_len = CMSG_LEN(sizeof memory);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(rights), &memory, sizeof memory);
    return syscall(SYS_sendmsg, connection, &message, (long)MSG_NOSIGNAL) == sizeof token;
}

static bool shares_errbars_clock(void)
{
    const uint64_t own = alloc_time_namespace();
    return !own || !board->time_namespace || own == board->time_namespace;
}

static void signal_distress(void)
{
    void *code = mmap(nullptr, ALLOC_DISTRESS_BYTES, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code != MAP_FAILED)
        munmap(code, ALLOC_DISTRESS_BYTES);
}

struct alloc_ring *hand_over_ring(const struct errbar_identity *errbar, void *hint)
{
    const long memory =
        syscall(SYS_memfd_create, "errbar-alloc", (long)(MFD_CLOEXEC | MFD_ALLOW_SEALING));
    const long connection = syscall(SYS_socket, (long)AF_UNIX,
                                    (long)(SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK), 0L);
    struct alloc_ring *made =
        shares_errbars_clock() && give_size(memory)
            ? mmap(hint, sizeof *made, PROT_READ | PROT_WRITE, MAP_SHARED, (int)memory, 0)
            : MAP_FAILED;
    const bool given = made != MAP_FAILED && madvise(made, sizeof *made, MADV_DONTFORK) == 0 &&
                       reach(connection, errbar) &&
                       send_memory(connection, (int)memory, errbar->token);
    syscall(SYS_close, connection);
    syscall(SYS_close, memory);
    if (given)
        return made;
    if (made != MAP_FAILED)
        munmap(made, sizeof *made);
    signal_distress();
    return nullptr;
}
