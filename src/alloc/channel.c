/* Making, opening and closing the way from the command's processes to errbar. */
#include "private.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/shm.h>

enum { USHER_WAIT_MS = 10 };

/* Linux lets a removed segment be attached for as long as it has a user, so none is left behind
 * however we end. Once we have it, others may only read it. */
static bool share_board(struct alloc_channel *channel, GError **error)
{
    const int segment = shmget(IPC_PRIVATE, sizeof *channel->board, S_IRUSR | S_IWUSR);
    void *memory = segment < 0 ? MAP_FAILED : shmat(segment, nullptr, 0);
    const int code = errno;
    shmctl(segment, IPC_SET,
           &(struct shmid_ds){.shm_perm = {.uid = geteuid(), .gid = getegid(), .mode = 0444}});
    shmctl(segment, IPC_RMID, nullptr);
    if (memory == MAP_FAILED)
        return fail_errno(error, code, "cannot share memory with the command (see 'ipcs -l')");
    channel->board = memory;
    channel->board->version = ALLOC_RING_VERSION;
    channel->board->interval = channel->interval;
    channel->board->time_namespace = alloc_time_namespace();
    return reception_init(&channel->reception, channel->board, error) &&
           (channel->environment = preload_environment(segment, channel->reception.token, error));
}

struct alloc_channel *alloc_channel_create(uint64_t interval, struct notes *notes, GError **error)
{
    struct alloc_channel *channel = g_new0(struct alloc_channel, 1);
    channel->interval = interval;
    channel->notes = notes;
    channel->coverage = coverage_create();
    channel->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (channel->wake_fd < 0)
        fail_errno(error, errno, "cannot wait for allocations");
    else if (share_board(channel, error))
        return channel;
    alloc_channel_destroy(channel);
    return nullptr;
}

void alloc_channel_destroy(struct alloc_channel *channel)
{
    if (channel->board) {
        alloc_channel_close(channel);
        if (channel->listener)
            g_thread_join(channel->listener);
        reception_deinit(&channel->reception);
        shmdt(channel->board);
    }
    fd_clear(&channel->wake_fd);
    coverage_destroy(channel->coverage);
    g_strfreev(channel->environment);
    g_free(channel);
}

uint64_t alloc_channel_interval(const struct alloc_channel *channel)
{
    return channel->interval;
}

char *const *alloc_channel_environment(const struct alloc_channel *channel)
{
    return channel->environment;
}

void alloc_channel_watch(const struct alloc_channel *channel, int epoll_fd)
{
    struct epoll_event edge = {.events = EPOLLIN | EPOLLET};
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, channel->wake_fd, &edge);
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, channel->reception.epoll_fd, &edge);
}

static void *usher(void *opaque)
{
    struct alloc_channel *channel = opaque;
    while (channel->ushering) {
        poll(&(struct pollfd){.fd = channel->reception.epoll_fd, .events = POLLIN}, 1,
             USHER_WAIT_MS);
        reception_admit(&channel->reception);
        reception_sweep(&channel->reception, now_ns());
    }
    return nullptr;
}

void alloc_channel_begin_delay(struct alloc_channel *channel)
{
    channel->ushering = true;
    channel->usher = g_thread_new("errbar-usher", usher, channel);
}

void alloc_channel_end_delay(struct alloc_channel *channel)
{
    channel->ushering = false;
    g_thread_join(g_steal_pointer(&channel->usher));
}

/* The target holds no descriptor to wake us with, and epoll cannot wait for a futex. The wait is
 * bounded, since whoever reads the board could move us to another futex. */
static void *listen_for_bell(void *opaque)
{
    struct alloc_channel *channel = opaque;
    while (!channel->closed) {
        alloc_await(&channel->board->bell, 0, &(struct timespec){.tv_sec = 1});
        eventfd_write(channel->wake_fd, 1);
    }
    return nullptr;
}

void alloc_channel_open(struct alloc_channel *channel)
{
    channel->listener = g_thread_new("errbar-bell", listen_for_bell, channel);
    channel->board->phase = ALLOC_RECORDING;
}

void alloc_channel_close(struct alloc_channel *channel)
{
    channel->board->phase = ALLOC_ENDED;
    channel->closed = true;
    alloc_signal(&channel->board->bell);
}

struct alloc_losses alloc_channel_settle(struct alloc_channel *channel)
{
    const struct ring_totals *totals = &channel->reception.totals;
    reception_sweep(&channel->reception, UINT64_MAX);
    coverage_report(channel->coverage, totals->refused, channel->notes);
    if (totals->lost_frees)
        notes_add(channel->notes, NOTE_WARNING,
                  "the freeing of up to %" PRIu64 " sampled blocks was not recorded, so --live may "
                  "show leaks that are none",
                  totals->lost_frees);
    return totals->losses;
}

bool alloc_channel_was_used(const struct alloc_channel *channel, GError **error)
{
    return channel->reception.totals.hooked ||
           fail(error, "no allocations were recorded, since no program called " ALLOC_LIBRARY
                       ".\nSee 'man errbar-alloc' for what -m alloc covers.");
}
