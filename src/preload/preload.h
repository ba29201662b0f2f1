/* The library that -m alloc preloads. It passes every call on to the program's own allocator, and
 * copies registers and stack for a sample of them. After start-up it calls nothing that allocates
 * or takes the loader's lock. Shared by the files of this folder alone. */
#pragma once

#include <errbar/alloc_ring.h>

#include <pthread.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

#pragma GCC visibility push(hidden)

/* start.c */

struct allocator {
    void *(*malloc)(size_t size);
    void (*free)(void *block);
    void *(*calloc)(size_t count, size_t size);
    void *(*realloc)(void *block, size_t size);
    int (*posix_memalign)(void **block, size_t alignment, size_t size);
    void *(*aligned_alloc)(size_t alignment, size_t size);
    void *(*memalign)(size_t alignment, size_t size);
    void *(*valloc)(size_t size);
    void *(*pvalloc)(size_t size);
};

/* A forked child finds this all zeros. */
struct process {
    pthread_once_t joined;
    bool has_ring;
    uint64_t first_serial;        /* blocks before it are copies of an ancestor's */
    pthread_mutex_t lock;         /* over writing; robust, since a vforked child shares it */
    _Atomic uint64_t given_up_at; /* 1 + head + tail, when a writer last waited in vain */
};

extern struct allocator next;
extern struct alloc_board *board; /* read-only; nullptr if there is no errbar to tell */
extern struct process *process;
extern struct alloc_ring *ring; /* mapped only if process->has_ring */
extern uint64_t last_serial;    /* under the lock */
extern uintptr_t main_stack_top;

/* Fills `next` and `board`. Creating a thread allocates, so the first call precedes all threads. */
void library_start(void);
/* Whether this process's allocations are being recorded, and so it has a ring. */
bool is_recorded(void);

/* handover.c */

struct errbar_identity {
    uint64_t token;
    pid_t pid;
    uid_t uid;
};

/* Maps a new ring, at `hint` if that is free, and gives it to errbar. nullptr if errbar is out of
 * reach. It holds two descriptors meanwhile, so call it while there is one thread. */
struct alloc_ring *hand_over_ring(const struct errbar_identity *errbar, void *hint);

/* operators.c */

void operators_start(void);

/* sampling.c */

/* Bytes to this thread's next sampled one; 0 before its first allocation. */
extern thread_local size_t countdown;

void countdown_start(void);
/* Records a block that held the `reached`th byte of the countdown, and returns it. */
void *take_sample(void *block, size_t size, size_t reached, enum alloc_entry entry);
void report_free(uint64_t serial);

/* An allocator may build one function on another. With the countdown out of reach between these
 * two, the inner call is not counted again. */
static inline size_t allocation_begin(void)
{
    if (RARELY(!countdown))
        countdown_start();
    const size_t left = countdown;
    countdown = SIZE_MAX;
    return left;
}

static inline void *allocation_end(size_t left, void *block, size_t size, enum alloc_entry entry)
{
    if (RARELY(size >= left && block))
        return take_sample(block, size, left, entry);
    countdown = block ? left - size : left;
    return block;
}

/* live.c: the sampled blocks that have not been freed. No locks, so a fork may come at any time. */

enum { FILTER_SIZE = 1 << 16 };
extern _Atomic uint8_t live_filter[FILTER_SIZE];

/* Neighbouring blocks share a cache line of the filter. */
static inline _Atomic uint8_t *live_counter(const void *block)
{
    return &live_filter[((uintptr_t)block >> 4 ^ (uintptr_t)block >> 20) % FILTER_SIZE];
}

static inline bool may_be_live(const void *block)
{
    return RARELY(atomic_load_explicit(live_counter(block), memory_order_relaxed));
}

void live_add(const void *block, uint64_t serial);
/* Returns the block's serial, or 0 if it was not sampled. Call it before the block is freed. */
uint64_t live_remove(const void *block);

/* writer.c */

/* Takes the lock and returns room for `size` bytes, or nullptr after a bounded wait. */
struct alloc_record *record_begin(size_t size);
/* Stamps and publishes the record, whose final size may be smaller. */
void record_end(struct alloc_record *record, enum alloc_record_kind kind, size_t size,
                uint64_t serial);
/* Both steps, for a record with no body. */
bool record_write(enum alloc_record_kind kind, uint64_t serial);

#pragma GCC visibility pop
