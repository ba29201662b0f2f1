/* A sorted table of address ranges, which may nest or overlap. All zeros is an empty one. */
#pragma once

#include <errbar/index.h>

struct range {
    uint64_t start;
    uint32_t size;
    uint32_t value;
};

struct ranges {
    struct range *rows;
    uint32_t count, capacity;
    uint32_t *outer; /* for each row, the nearest earlier one that ends later, plus one */
};

static inline void ranges_add(struct ranges *ranges, uint64_t start, uint64_t size, uint32_t value)
{
    TABLE_APPEND(*ranges, (struct range){start, (uint32_t)MIN(size, UINT32_MAX), value});
}

static inline bool range_holds(const struct range *range, uint64_t address)
{
    return address - range->start < range->size;
}

/* Makes room for that many more rows at once, which spares copying as the table grows. */
void ranges_reserve(struct ranges *ranges, size_t more);
/* Orders by start; equal starts keep their order. Call it after adding and before searching. */
void ranges_sort(struct ranges *ranges);
/* The last row that starts at or before the address, or nullptr. */
const struct range *ranges_before(const struct ranges *ranges, uint64_t address);
/* The last row that holds the address, or nullptr. */
const struct range *ranges_find(const struct ranges *ranges, uint64_t address);
void ranges_deinit(struct ranges *ranges);
