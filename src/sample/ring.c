#include "ring.h"

#include <sys/mman.h>
#include <unistd.h>

bool ring_map(struct ring *ring, int fd, size_t size)
{
    const size_t page = (size_t)getpagesize();
    /* Writable, or the kernel would overwrite what we have not read. */
    uint8_t *memory = mmap(nullptr, page + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return false;
    *ring = (struct ring){
        .control = (void *)memory, .data = memory + page, .size = size, .next_time = UINT64_MAX};
    return true;
}

void ring_unmap(struct ring *ring)
{
    if (ring->control)
        munmap(ring->control, (size_t)getpagesize() + ring->size);
    ring->control = nullptr;
}

/* Records are whole words, so a word never wraps. */
static const void *word_at(const struct ring *ring, uint64_t position)
{
    return ring->data + (position & (ring->size - 1));
}

static void look_at_tail(struct ring *ring)
{
    ring->next_time = UINT64_MAX;
    if (ring->tail >= ring->head)
        return;
    const struct perf_event_header *header = word_at(ring, ring->tail);
    /* A sample starts with its identity, and every other record ends in it. */
    const uint64_t time_at = header->type == PERF_RECORD_SAMPLE ? 16 : header->size - 16U;
    ring->next_size = MAX(header->size, sizeof *header);
    ring->next_time = *(const uint64_t *)word_at(ring, ring->tail + time_at);
}

void ring_refresh(struct ring *ring)
{
    ring->head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    look_at_tail(ring);
}

const void *ring_record(const struct ring *ring, uint64_t spare[RECORD_MAX_SIZE / 8])
{
    const size_t before_end = ring->size - (ring->tail & (ring->size - 1));
    if (ring->next_size <= before_end)
        return word_at(ring, ring->tail);
    memcpy(spare, word_at(ring, ring->tail), before_end);
    memcpy((uint8_t *)spare + before_end, ring->data, ring->next_size - before_end);
    return spare;
}

void ring_advance(struct ring *ring)
{
    ring->tail += ring->next_size;
    __atomic_store_n(&ring->control->data_tail, ring->tail, __ATOMIC_RELEASE);
    look_at_tail(ring);
}
