#include "batch.h"

#include <sys/eventfd.h>

/* A batch keeps its retired modules open, which is charged at a guess. */
enum { MOST_SENT_BYTES = 64 << 20, BATCH_BYTES = 4 << 10, MODULE_BYTES = 16 << 10 };

struct conveyor {
    GMutex lock;
    struct batch *filling;
    GQueue sent;
    size_t sent_bytes;
    atomic_bool full;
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

static size_t glimpse_bytes(const struct glimpse *glimpse)
{
    return glimpse ? sizeof *glimpse + glimpse->depth * sizeof *glimpse->frames : 0;
}

static size_t bytes_held_by(const struct batch *batch)
{
    size_t glimpses = 0;
    for (uint32_t i = 0; i < batch->waits.count; i++)
        glimpses += glimpse_bytes(batch->waits.rows[i].glimpse) +
                    glimpse_bytes(batch->waits.rows[i].holder.glimpse);
    return BATCH_BYTES + glimpses + batch->samples.capacity * sizeof *batch->samples.rows +
           batch->frames.capacity * sizeof *batch->frames.rows +
           batch->waits.capacity * sizeof *batch->waits.rows +
           batch->retired.count * (size_t)MODULE_BYTES;
}

void conveyor_send(struct conveyor *conveyor, const struct window *window)
{
    if (window) {
        conveyor->filling->ends_window = true;
        conveyor->filling->window = *window;
    }
    conveyor->filling->bytes = bytes_held_by(conveyor->filling);
    g_mutex_lock(&conveyor->lock);
    g_queue_push_tail(&conveyor->sent, conveyor->filling);
    conveyor->sent_bytes += conveyor->filling->bytes;
    conveyor->full = conveyor->sent_bytes > MOST_SENT_BYTES;
    conveyor->filling =
        conveyor->spare ? g_steal_pointer(&conveyor->spare) : g_new0(struct batch, 1);
    g_mutex_unlock(&conveyor->lock);
    eventfd_write(conveyor->fd, 1);
}

const atomic_bool *conveyor_full(const struct conveyor *conveyor)
{
    return &conveyor->full;
}

int conveyor_fd(const struct conveyor *conveyor)
{
    return conveyor->fd;
}

struct batch *conveyor_receive(struct conveyor *conveyor)
{
    eventfd_t one = 0;
    if (eventfd_read(conveyor->fd, &one) != 0)
        return nullptr;
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&conveyor->lock);
    struct batch *batch = g_queue_pop_head(&conveyor->sent);
    conveyor->sent_bytes -= batch->bytes;
    conveyor->full = conveyor->sent_bytes > MOST_SENT_BYTES;
    return batch;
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
