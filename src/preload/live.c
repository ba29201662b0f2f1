/* The sampled blocks of this process, in hash tables that never move. A block whose bucket is full
 * goes to the next table, which is four times as large. Only a block's owner changes its slot. */
#include "preload.h"

#include <errno.h>
#include <sys/mman.h>

enum { SLOTS = 8, FIRST_BITS = 8, TABLES = 10 };

struct bucket {
    _Atomic(const void *) blocks[SLOTS];
    uint64_t serials[SLOTS];
};

_Atomic uint8_t live_filter[FILTER_SIZE];
static _Atomic(struct bucket *) tables[TABLES];

static unsigned bits_of(unsigned table)
{
    return FIRST_BITS + 2 * table;
}

static struct bucket *bucket_of(const void *block, unsigned table)
{
    return &tables[table][(uintptr_t)block * 0x9e3779b97f4a7c15 >> (64 - bits_of(table))];
}

static bool make_table(unsigned table)
{
    const int saved_errno = errno;
    const size_t size = sizeof(struct bucket) << bits_of(table);
    struct bucket *none = nullptr;
    struct bucket *made = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (made != MAP_FAILED && !atomic_compare_exchange_strong(&tables[table], &none, made))
        munmap(made, size);
    errno = saved_errno;
    return tables[table];
}

/* A counter that has reached its limit stays there, which only costs look-ups. */
static void count_in_filter(const void *block, int change)
{
    _Atomic uint8_t *counter = live_counter(block);
    uint8_t count = *counter;
    while (count != UINT8_MAX &&
           !atomic_compare_exchange_weak(counter, &count, (uint8_t)(count + change)))
        continue;
}

void live_add(const void *block, uint64_t serial)
{
    for (unsigned table = 0; table < TABLES && (tables[table] || make_table(table)); table++) {
        struct bucket *bucket = bucket_of(block, table);
        for (unsigned slot = 0; slot < SLOTS; slot++) {
            const void *empty = nullptr;
            if (!bucket->blocks[slot] &&
                atomic_compare_exchange_strong(&bucket->blocks[slot], &empty, block)) {
                bucket->serials[slot] = serial;
                count_in_filter(block, 1);
                return;
            }
        }
    }
    if (process->has_ring)
        ring->lost_frees++;
}

uint64_t live_remove(const void *block)
{
    for (unsigned table = 0; block && table < TABLES && tables[table]; table++) {
        struct bucket *bucket = bucket_of(block, table);
        for (unsigned slot = 0; slot < SLOTS; slot++) {
            if (bucket->blocks[slot] != block)
                continue;
            const uint64_t serial = bucket->serials[slot];
            bucket->blocks[slot] = nullptr;
            count_in_filter(block, -1);
            return serial;
        }
    }
    return 0;
}
