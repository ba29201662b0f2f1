/* What errbar shares with the library that it preloads. Both sides include this, so it needs libc
 * alone.
 *
 * A process can give up privileges at any time, so no two share anything that they can write. Each
 * makes a ring of its own, a sealed memfd that its children do not inherit, and hands it over
 * through errbar's socket. The kernel says whose it is, and keeps it if the process dies first.
 * All of them read the board, which only errbar writes. */
#pragma once

#include <linux/futex.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

/* Holds "SEGMENT:TOKEN:PID:UID": the board's System V segment, which needs no descriptor and no
 * path; a secret that goes with each ring; and who errbar is. */
#define ALLOC_VARIABLE "ERRBAR_ALLOC"
#define ALLOC_LIBRARY "liberrbar-alloc.so"

enum {
    ALLOC_RING_VERSION = 2,
    ALLOC_RING_BYTES = 1 << 20,
    ALLOC_WAKE_BYTES = ALLOC_RING_BYTES / 4,
    ALLOC_MAX_STACK = 256 << 10,
    ALLOC_REGISTERS = 33,
    /* A process that cannot hand over a ring maps this much anonymous code for a moment, since the
     * kernel tells errbar of that. A whole number of pages of any size. */
    ALLOC_DISTRESS_BYTES = 1009 << 16,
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
    int32_t tid, unused;
    uint64_t time_ns; /* CLOCK_MONOTONIC, read under the lock, so records are in time order */
    uint64_t serial;  /* of the block; unique in its ring, and never 0 */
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

/* Any user can read it. */
struct alloc_board {
    uint64_t version;
    uint64_t interval; /* mean bytes between samples */
    uint64_t time_namespace;
    struct sockaddr_un address; /* abstract */
    uint32_t address_size;
    atomic_uint phase;
    atomic_uint bell; /* a futex to wake when a ring should be drained */
};

/* Any thread of its process writes, holding a lock; one thread of errbar reads. */
struct alloc_ring {
    atomic_uint hooked; /* a program has loaded the library, and calls it */
    _Atomic uint64_t lost_samples, lost_bytes, lost_frees;

    _Alignas(64) _Atomic uint64_t head; /* moves last, since a writer can be killed at any point */
    atomic_uint rung;                   /* the bell has been rung since the last drain */
    atomic_uint drains;                 /* a futex that counts */

    _Alignas(64) _Atomic uint64_t tail;
    _Alignas(64) uint8_t bytes[ALLOC_RING_BYTES];
};

/* Times from another would match nothing that the kernel tells errbar. 0 if unknown. */
static inline uint64_t alloc_time_namespace(void)
{
    struct stat namespace;
    return stat("/proc/self/ns/time", &namespace) == 0 ? namespace.st_ino : 0;
}

/* Returns whether anyone was waiting. It needs no right to write. */
static inline int alloc_wake(const atomic_uint *futex)
{
    return syscall(SYS_futex, futex, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0) > 0;
}

static inline void alloc_signal(atomic_uint *futex)
{
    ++*futex;
    alloc_wake(futex);
}

/* Returns at once if the futex has been signalled since it held `seen`. */
static inline void alloc_await(atomic_uint *futex, unsigned seen, const struct timespec *timeout)
{
    syscall(SYS_futex, futex, FUTEX_WAIT, seen, timeout, NULL, 0);
}
