#include "batch.h"

#include <sys/eventfd.h>

struct conveyor {
    GMutex lock;
    struct batch *filling;
    GQueue sent;
    struct batch *spare; /* its memory is already paged in */
    int fd;
};

struct conveyor *conveyor_create(void)
{
    struct conveyor *conveyor = g_new0(struct conveyor, 1);
    g_mutex_init(&conveyor->lock);
    conveyor->filling = g_new0(struct batch, 1);
    conveyor->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    return conveyor;
}

static void empty_batch(struct batch *batch)
{
    while (batch->waits.count)
        wait_sample_clear(&batch->waits.rows[--batch->waits.count]);
    for (uint32_t i = 0; i < batch->retired.count; i++)
        module_unref(batch->retired.rows[i]);
    if (batch->ends_window) {
        g_array_unref(batch->window.settlement.shortfalls);
        g_array_unref(batch->window.settlement.history);
    }
    batch->samples.count = batch->frames.count = batch->freed.count = batch->retired.count = 0;
    batch->ends_window = false;
}

static void free_batch(void *opaque)
{
    struct batch *batch = opaque;
    if (!batch)
        return;
    empty_batch(batch);
    g_free(batch->samples.rows);
    g_free(batch->frames.rows);
    g_free(batch->waits.rows);
    g_free(batch->freed.rows);
    g_free(batch->retired.rows);
    g_free(batch);
}

void conveyor_destroy(struct conveyor *conveyor)
{
    g_queue_clear_full(&conveyor->sent, free_batch);
    free_batch(conveyor->filling);
    free_batch(conveyor->spare);
    fd_clear(&conveyor->fd);
    g_mutex_clear(&conveyor->lock);
    g_free(conveyor);
}

struct batch *conveyor_filling(struct conveyor *conveyor)
{
    return conveyor->filling;
}

void conveyor_send(struct conveyor *conveyor, const struct window *window)
{
    if (window) {
        conveyor->filling->ends_window = true;
        conveyor->filling->window = *window;
    }
    g_mutex_lock(&conveyor->lock);
    g_queue_push_tail(&conveyor->sent, conveyor->filling);
    conveyor->filling =
        conveyor->spare ? g_steal_pointer(&conveyor->spare) : g_new0(struct batch, 1);
    g_mutex_unlock(&conveyor->lock);
    eventfd_write(conveyor->fd, 1);
}

int conveyor_fd(const struct conveyor *conveyor)
{
    return conveyor->fd;
}

struct batch *conveyor_receive(struct conveyor *conveyor)
{
    eventfd_t one = 0;
    if (eventfd_read(conveyor->fd, &one) != 0)
        return NULL;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&conveyor->lock);
    return g_queue_pop_head(&conveyor->sent);
}

void conveyor_recycle(struct conveyor *conveyor, struct batch *batch)
{
    empty_batch(batch);
    g_mutex_lock(&conveyor->lock);
    if (!conveyor->spare)
        conveyor->spare = g_steal_pointer(&batch);
    g_mutex_unlock(&conveyor->lock);
    free_batch(batch);
}
