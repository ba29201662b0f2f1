/* Taking each process's ring, and letting go of it. Anyone on the machine can connect, so a caller
 * is owed nothing until it shows the token. */
#include "private.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>

/* Rings on their way count against their user's limit on descriptors, which is mostly 1,024. */
enum { MOST_UNACCEPTED = 512, MOST_SILENT_CALLERS = 256 };
#define CHECK_INTERVAL_NS (100 * NS_PER_MS)

static bool watch(const struct reception *reception, int fd)
{
    return epoll_ctl(reception->epoll_fd, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){.events = EPOLLIN}) == 0;
}

bool reception_init(struct reception *reception, struct alloc_board *board, GError **error)
{
    *reception = (struct reception){
        .socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .inboxes = g_hash_table_new(nullptr, nullptr)};
    board->address.sun_family = AF_UNIX;
    board->address_size = sizeof board->address;
    struct sockaddr *address = (struct sockaddr *)&board->address;
    /* Given no name, the kernel picks an abstract one. */
    return (reception->socket >= 0 && reception->epoll_fd >= 0 &&
            getrandom(&reception->token, sizeof reception->token, 0) > 0 &&
            bind(reception->socket, address, sizeof(sa_family_t)) == 0 &&
            getsockname(reception->socket, address, &board->address_size) == 0 &&
            listen(reception->socket, MOST_UNACCEPTED) == 0 &&
            watch(reception, reception->socket)) ||
           fail_errno(error, errno, "cannot listen for the command's processes");
}

void reception_deinit(struct reception *reception)
{
    reception_sweep(reception, UINT64_MAX);
    g_hash_table_unref(reception->inboxes);
    while (reception->callers.length)
        close(GPOINTER_TO_INT(g_queue_pop_head(&reception->callers)));
    fd_clear(&reception->socket);
    fd_clear(&reception->epoll_fd);
}

/* Memory that could shrink would end us with SIGBUS. */
static struct alloc_ring *map_ring(int memory)
{
    const int seals = fcntl(memory, F_GET_SEALS);
    struct stat status;
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memory, &status) != 0 ||
        status.st_size != sizeof(struct alloc_ring))
        return nullptr;
    void *ring =
        mmap(nullptr, sizeof(struct alloc_ring), PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    return ring == MAP_FAILED ? nullptr : ring;
}

static void add_inbox(struct reception *reception, int connection, int memory)
{
    struct ucred peer = {};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    const struct inbox inbox = {
        .ring = peer.pid > 0 ? map_ring(memory) : nullptr,
        .pid = peer.pid,
        .number = ++reception->admitted,
        .earlier = g_hash_table_lookup(reception->inboxes, GINT_TO_POINTER(peer.pid))};
    if (!inbox.ring) {
        reception->totals.refused++;
        return;
    }
    if (inbox.earlier && !inbox.earlier->over_ns)
        inbox.earlier->over_ns = now_ns();
    g_hash_table_insert(reception->inboxes, GINT_TO_POINTER(peer.pid),
                        g_memdup2(&inbox, sizeof inbox));
}

/* Closes the connection, unless it has sent nothing yet. Returns whether it did. */
static bool hear(struct reception *reception, int connection)
{
    uint64_t token = 0;
    int memory = -1;
    /* With no padding, there is room for one descriptor. The kernel closes any others. */
    alignas(struct cmsghdr) char control[CMSG_LEN(sizeof memory)];
    struct msghdr message = {.msg_iov = &(struct iovec){&token, sizeof token},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    const ssize_t size = recvmsg(connection, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == EAGAIN)
        return false;
    const struct cmsghdr *rights = size < 0 ? nullptr : CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == sizeof control)
        memcpy(&memory, CMSG_DATA(rights), sizeof memory);
    if (size == sizeof token && token == reception->token)
        add_inbox(reception, connection, memory);
    fd_clear(&memory);
    close(connection);
    return true;
}

static void hear_callers(struct reception *reception)
{
    for (guint left = reception->callers.length; left; left--) {
        void *caller = g_queue_pop_head(&reception->callers);
        if (!hear(reception, GPOINTER_TO_INT(caller)))
            g_queue_push_tail(&reception->callers, caller);
    }
}

/* Callers are heard oldest first, so that a process's rings are taken in their order. One that is
 * hung up on fails to send, and knows. */
void reception_admit(struct reception *reception)
{
    for (int calls = 0, fd = -1;
         calls <= MOST_UNACCEPTED &&
         (fd = accept4(reception->socket, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;
         calls++) {
        watch(reception, fd);
        g_queue_push_tail(&reception->callers, GINT_TO_POINTER(fd));
        hear_callers(reception);
        if (reception->callers.length > MOST_SILENT_CALLERS)
            shutdown(GPOINTER_TO_INT(g_queue_peek_head(&reception->callers)), SHUT_RD);
    }
    hear_callers(reception);
}

/* Far beyond any true count, and small enough that sums stay in range. */
static void add_capped(uint64_t *total, uint64_t amount)
{
    const uint64_t most = UINT64_C(1) << 60;
    *total = MIN(*total + MIN(amount, most), most);
}

/* With all that came before it. */
static void let_go(struct ring_totals *totals, struct inbox *inbox)
{
    while (inbox) {
        g_autofree struct inbox *gone = inbox;
        inbox = gone->earlier;
        add_capped(&totals->losses.samples, gone->ring->lost_samples);
        add_capped(&totals->losses.bytes, gone->ring->lost_bytes);
        add_capped(&totals->lost_frees, gone->ring->lost_frees);
        totals->hooked |= gone->ring->hooked != 0;
        munmap(gone->ring, sizeof *gone->ring);
    }
}

/* The kernel's records of exits can be lost, and a process can outlive its main thread. */
void reception_sweep(struct reception *reception, uint64_t read_until_ns)
{
    const bool check = now_ns() - reception->checked_ns >= CHECK_INTERVAL_NS;
    if (check)
        reception->checked_ns = now_ns();
    GHashTableIter inboxes;
    g_hash_table_iter_init(&inboxes, reception->inboxes);
    for (struct inbox *inbox = nullptr;
         g_hash_table_iter_next(&inboxes, nullptr, (void **)&inbox);) {
        if (read_until_ns == UINT64_MAX || (inbox->over_ns && inbox->over_ns <= read_until_ns)) {
            let_go(&reception->totals, inbox);
            g_hash_table_iter_remove(&inboxes);
            continue;
        }
        if (check && !inbox->over_ns && kill(inbox->pid, 0) != 0 && errno == ESRCH)
            inbox->over_ns = now_ns();
        while (inbox->earlier && inbox->earlier->over_ns > read_until_ns)
            inbox = inbox->earlier;
        let_go(&reception->totals, g_steal_pointer(&inbox->earlier));
    }
}
