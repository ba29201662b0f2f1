/* One ring that the kernel writes and one thread reads. */
#pragma once

#include <errbar/base.h>

#include <linux/perf_event.h>

/* Every event asks for these, so that all the records in all the rings have one layout. */
#define RECORD_IDENTITY (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID)
#define RECORD_STACKS (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)
#define RECORD_MAX_SIZE (1 << 16)

struct ring {
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size; /* a power of two */
    uint64_t head, tail;
    uint64_t next_time; /* of the record at the tail; UINT64_MAX if there is none */
    uint16_t next_size;
};

/* False, with errno set, if the kernel refuses the memory. */
bool ring_map(struct ring *ring, int fd, size_t size);
void ring_unmap(struct ring *ring);

/* Takes in the records that the kernel has published since the last call. */
void ring_refresh(struct ring *ring);
/* The record at the tail: in place, or in `spare` if it wraps around the ring's end. */
const void *ring_record(const struct ring *ring, uint64_t spare[RECORD_MAX_SIZE / 8]);
/* Gives that record's room back to the kernel. */
void ring_advance(struct ring *ring);
