/* The memory that errbar shares with the library that it preloads. Both sides include this, so it
 * needs libc alone. Any thread of any process writes, holding the lock; one thread reads. */
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Holds "SEGMENT:TOKEN". System V memory needs no descriptor and no path in the target. */
#define ALLOC_VARIABLE "ERRBAR_ALLOC"
#define ALLOC_LIBRARY "liberrbar-alloc.so"

enum {
    ALLOC_RING_VERSION = 1,
    ALLOC_RING_BYTES = 4 << 20,
    ALLOC_WAKE_BYTES = ALLOC_RING_BYTES / 4,
    ALLOC_MAX_STACK = 256 << 10,
    ALLOC_REGISTERS = 33,
};

/* The function that the program called. */
enum alloc_entry {
    ENTRY_MALLOC,
    ENTRY_CALLOC,
    ENTRY_REALLOC,
    ENTRY_REALLOCARRAY,
    ENTRY_POSIX_MEMALIGN,
    ENTRY_ALIGNED_ALLOC,
    ENTRY_MEMALIGN,
    ENTRY_VALLOC,
    ENTRY_PVALLOC,
    ENTRY_NEW,
    ENTRY_NEW_ARRAY,
    ENTRY_COUNT
};

enum alloc_record_kind {
    ALLOC_PADDING,  /* fills the ring's end, and has only a size and a kind */
    ALLOC_HOOKED,   /* a program has loaded the library */
    ALLOC_BYPASSED, /* the same, but another malloc comes before ours */
    ALLOC_SAMPLED,  /* a struct alloc_sample */
    ALLOC_FREED,
};

/* Its size is a multiple of 8, and it never wraps around the ring's end. */
struct alloc_record {
    uint32_t size, kind;
    int32_t pid, tid;
    uint64_t time_ns; /* CLOCK_MONOTONIC, read under the lock, so records are in time order */
    uint64_t serial;  /* of the block; unique over all processes, and never 0 */
};

struct alloc_sample {
    struct alloc_record record;
    uint64_t block_size;
    uint32_t stack_size;
    uint16_t entry, copy_full;
    uint64_t registers[ALLOC_REGISTERS]; /* in the order of the kernel's samples */
    uint8_t stack[];
};

enum alloc_phase { ALLOC_WAITING, ALLOC_RECORDING, ALLOC_ENDED };

/* Process ids and times from other namespaces would match nothing that the kernel tells errbar. */
struct alloc_namespaces {
    uint64_t pid, time; /* 0 if unknown */
};

struct alloc_ring {
    uint64_t version, token;
    uint64_t interval; /* mean bytes between samples */
    struct alloc_namespaces namespaces;
    atomic_uint phase;

    _Atomic uint64_t seeds, serials;
    _Atomic uint64_t programs;  /* that have loaded the library */
    _Atomic uint64_t strangers; /* processes in other namespaces */
    _Atomic uint64_t lost_samples, lost_bytes, lost_frees;

    /* Robust, since a writer can be killed at any point. It moves `head` last. */
    _Alignas(64) pthread_mutex_t lock;
    _Atomic uint64_t head;
    _Atomic uint64_t given_up_at; /* 1 + head + tail, when a writer last waited in vain */
    atomic_uint rung;             /* the bell has been rung since the last drain */
    atomic_uint bell, drains;     /* futexes that count */

    _Alignas(64) _Atomic uint64_t tail;
    _Alignas(64) uint8_t bytes[ALLOC_RING_BYTES];
};

static inline struct alloc_namespaces alloc_own_namespaces(void)
{
    struct stat pid, time;
    return (struct alloc_namespaces){stat("/proc/self/ns/pid", &pid) == 0 ? pid.st_ino : 0,
                                     stat("/proc/self/ns/time", &time) == 0 ? time.st_ino : 0};
}

static inline void alloc_signal(atomic_uint *futex)
{
    ++*futex;
    syscall(SYS_futex, futex, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

/* Returns at once if the futex has been signalled since it held `seen`. */
static inline void alloc_await(atomic_uint *futex, unsigned seen, const struct timespec *timeout)
{
    syscall(SYS_futex, futex, FUTEX_WAIT, seen, timeout, NULL, 0);
}
