/* The interner behind stacks, samples and tree nodes: a hash index over rows that the caller
 * keeps in an array. It holds 8 bytes a slot and never allocates for a row. One thread at a time.
 */
#pragma once

#include <errbar/base.h>

struct index_slot {
    uint32_t hash;
    uint32_t row_plus_one; /* 0 in an empty slot */
};

/* All zeros is an empty index. */
struct row_index {
    struct index_slot *slots;
    uint32_t mask, used;
};

typedef bool row_matches(const void *rows, uint32_t row, const void *key);

void row_index_grow(struct row_index *index);
void row_index_deinit(struct row_index *index);

/* The row that matches `key`. If there is none, returns `new_row`, which the caller must fill
 * before the next call. `hash` comes from hash_mix. */
static inline uint32_t row_index_intern(struct row_index *index, uint64_t hash, const void *key,
                                        row_matches *matches, const void *rows, uint32_t new_row)
{
    if (index->used >= index->mask - index->mask / 4)
        row_index_grow(index);
    const uint32_t high = (uint32_t)(hash >> 32);
    for (uint32_t at = high;; at++) {
        struct index_slot *slot = &index->slots[at & index->mask];
        if (!slot->row_plus_one) {
            *slot = (struct index_slot){high, new_row + 1};
            index->used++;
            return new_row;
        }
        if (slot->hash == high && matches(rows, slot->row_plus_one - 1, key))
            return slot->row_plus_one - 1;
    }
}

/* The slot of the row that matches `key`, or nullptr. It may be pointed at another row that does.
 */
static inline struct index_slot *row_index_find(const struct row_index *index, uint64_t hash,
                                                const void *key, row_matches *matches,
                                                const void *rows)
{
    const uint32_t high = (uint32_t)(hash >> 32);
    for (uint32_t at = high; index->slots && index->slots[at & index->mask].row_plus_one; at++) {
        struct index_slot *slot = &index->slots[at & index->mask];
        if (slot->hash == high && matches(rows, slot->row_plus_one - 1, key))
            return slot;
    }
    return nullptr;
}

/* A growing array. All zeros is an empty one, and its owner frees `rows` with g_free. */
#define TABLE_OF(type)                                                                             \
    struct {                                                                                       \
        type *rows;                                                                                \
        uint32_t count, capacity;                                                                  \
    }

/* Appends to any struct with those three fields. */
#define TABLE_APPEND(table, ...)                                                                   \
    do {                                                                                           \
        if ((table).count == (table).capacity) {                                                   \
            (table).capacity = MAX(16, (table).capacity * 2);                                      \
            (table).rows = g_realloc_n((table).rows, (table).capacity, sizeof *(table).rows);      \
        }                                                                                          \
        (table).rows[(table).count++] = (__VA_ARGS__);                                             \
    } while (0)
