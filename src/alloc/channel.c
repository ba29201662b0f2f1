/* Making, opening and closing the memory that is shared with the target. */
#include "private.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/shm.h>

static uint64_t random_word(void)
{
    return (uint64_t)g_random_int() << 32 | g_random_int();
}

static void init_ring(struct alloc_ring *ring, uint64_t interval)
{
    ring->version = ALLOC_RING_VERSION;
    ring->token = random_word();
    ring->seeds = random_word();
    ring->interval = interval;
    ring->namespaces = alloc_own_namespaces();
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&ring->lock, &kind);
    pthread_mutexattr_destroy(&kind);
}

/* Linux lets a removed segment be attached for as long as it has a user, so none is left behind
 * however we end. It holds stack bytes, and so is for our user alone. */
static bool share_ring(struct alloc_channel *channel, GError **error)
{
    const int segment = shmget(IPC_PRIVATE, sizeof *channel->ring, S_IRUSR | S_IWUSR);
    void *memory = segment < 0 ? MAP_FAILED : shmat(segment, NULL, 0);
    const int code = errno;
    shmctl(segment, IPC_RMID, NULL);
    if (memory == MAP_FAILED)
        return fail_errno(error, code, "cannot share memory with the command (see 'ipcs -l')");
    channel->ring = memory;
    init_ring(channel->ring, channel->interval);
    channel->environment = preload_environment(segment, channel->ring->token, error);
    return channel->environment;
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
    else if (share_ring(channel, error))
        return channel;
    alloc_channel_destroy(channel);
    return NULL;
}

void alloc_channel_destroy(struct alloc_channel *channel)
{
    if (channel->ring) {
        alloc_channel_close(channel);
        if (channel->listener)
            g_thread_join(channel->listener);
        shmdt(channel->ring);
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
    epoll_ctl(epoll_fd, EPOLL_CTL_ADD, channel->wake_fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
}

/* The target holds no descriptor to wake us with, and epoll cannot wait for a futex. */
static void *listen_for_bell(void *opaque)
{
    struct alloc_channel *channel = opaque;
    for (unsigned seen = 0; !channel->closed;) {
        alloc_await(&channel->ring->bell, seen, NULL);
        seen = channel->ring->bell;
        eventfd_write(channel->wake_fd, 1);
    }
    return NULL;
}

void alloc_channel_open(struct alloc_channel *channel)
{
    channel->listener = g_thread_new("errbar-bell", listen_for_bell, channel);
    channel->ring->phase = ALLOC_RECORDING;
}

void alloc_channel_close(struct alloc_channel *channel)
{
    channel->ring->phase = ALLOC_ENDED;
    channel->closed = true;
    alloc_signal(&channel->ring->bell);
}

struct alloc_losses alloc_channel_settle(struct alloc_channel *channel)
{
    const struct alloc_ring *ring = channel->ring;
    coverage_report(channel->coverage, channel->notes);
    if (ring->strangers)
        notes_add(channel->notes, NOTE_WARNING,
                  "the allocations of processes in another PID or time namespace are not in the "
                  "profile.\nRun errbar inside that namespace.");
    if (ring->lost_frees)
        notes_add(channel->notes, NOTE_WARNING,
                  "the freeing of up to %" PRIu64 " sampled blocks was not recorded, so --live may "
                  "show leaks that are none",
                  (uint64_t)ring->lost_frees);
    return (struct alloc_losses){MIN(ring->lost_samples, INT64_MAX),
                                 MIN(ring->lost_bytes, INT64_MAX)};
}

bool alloc_channel_was_used(const struct alloc_channel *channel, GError **error)
{
    return channel->ring->programs ||
           fail(error, "no allocations were recorded, since no program called " ALLOC_LIBRARY
                       ".\nSee 'man errbar-alloc' for what -m alloc covers.");
}
