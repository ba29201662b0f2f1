/* Writing to the ring. A writer waits for the lock and for room as long as the ring moves, so a
 * busy errbar loses nothing. Once it has stood still for a second, as when errbar is stopped or
 * dead, nobody waits until it moves again. */
#include "preload.h"

#include <errno.h>
#include <time.h>

/* Many short waits, so that being stopped together with errbar uses up only one. */
enum { WAIT_NS = 50000000, WAITS = 20, NS_PER_S = 1000000000 };

static size_t padded(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

static struct alloc_record *record_at(uint64_t position)
{
    return (struct alloc_record *)&ring->bytes[position % ALLOC_RING_BYTES];
}

/* Returns an errno value; EDEADLK in a signal handler that interrupted the holder. */
static int take_lock(bool patient)
{
    int code = pthread_mutex_trylock(&process->lock);
    if (code == EBUSY && patient) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += (deadline.tv_nsec + WAIT_NS) / NS_PER_S;
        deadline.tv_nsec = (deadline.tv_nsec + WAIT_NS) % NS_PER_S;
        code = pthread_mutex_timedlock(&process->lock, &deadline);
    }
    return code == EOWNERDEAD ? pthread_mutex_consistent(&process->lock) : code;
}

static struct alloc_record *find_room(size_t size)
{
    const uint64_t head = ring->head;
    const size_t to_end = ALLOC_RING_BYTES - head % ALLOC_RING_BYTES;
    const size_t skipped = size > to_end ? to_end : 0;
    if (head + skipped + size - ring->tail > ALLOC_RING_BYTES)
        return nullptr;
    if (skipped) {
        record_at(head)->size = (uint32_t)skipped;
        record_at(head)->kind = ALLOC_PADDING;
        ring->head = head + skipped;
    }
    return record_at(head + skipped);
}

/* The bell keeps no count, so if nobody was listening, the next record rings again. */
static void ring_bell(void)
{
    if (!ring->rung && !atomic_exchange(&ring->rung, true) && !alloc_wake(&board->bell))
        ring->rung = false;
}

struct alloc_record *record_begin(size_t size)
{
    uint64_t position = 0;
    for (unsigned waits = 0; waits < WAITS && board->phase == ALLOC_RECORDING; waits++) {
        const unsigned drains = ring->drains;
        const uint64_t now_at = 1 + ring->head + ring->tail;
        waits = now_at == position ? waits : 0;
        position = now_at;
        const bool patient = process->given_up_at != position;
        const int code = take_lock(patient);
        if (!code) {
            struct alloc_record *record = find_room(padded(size));
            if (record)
                return record;
            pthread_mutex_unlock(&process->lock);
        }
        if (!patient || (code && code != ETIMEDOUT))
            return nullptr;
        if (!code) {
            ring_bell();
            alloc_await(&ring->drains, drains, &(struct timespec){.tv_nsec = WAIT_NS});
        }
    }
    process->given_up_at = position;
    return nullptr;
}

void record_end(struct alloc_record *record, enum alloc_record_kind kind, size_t size,
                uint64_t serial)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *record =
        (struct alloc_record){.size = (uint32_t)padded(size),
                              .kind = kind,
                              .tid = kind == ALLOC_SAMPLED ? gettid() : 0,
                              .time_ns = (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec,
                              .serial = serial};
    const uint64_t head = atomic_fetch_add(&ring->head, padded(size)) + padded(size);
    pthread_mutex_unlock(&process->lock);
    if ((int64_t)(head - ring->tail) >= ALLOC_WAKE_BYTES)
        ring_bell();
}

bool record_write(enum alloc_record_kind kind, uint64_t serial)
{
    struct alloc_record *record = record_begin(sizeof *record);
    if (record)
        record_end(record, kind, sizeof *record, serial);
    return record;
}
