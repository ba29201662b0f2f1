#include "ranges.h"

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, FEW_ROWS = 64, MOST_RESERVED = 1 << 20 };

void ranges_reserve(struct ranges *ranges, size_t more)
{
    ranges->capacity = ranges->count + (uint32_t)MIN(more, MOST_RESERVED);
    ranges->rows = g_renew(struct range, ranges->rows, ranges->capacity);
}

static void insertion_sort(struct range *rows, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++) {
        const struct range row = rows[i];
        uint32_t at = i;
        for (; at > 0 && rows[at - 1].start > row.start; at--)
            rows[at] = rows[at - 1];
        rows[at] = row;
    }
}

/* With qsort, ordering a large library's symbols would cost more than all else that naming does. */
static void radix_sort(struct ranges *ranges)
{
    const uint32_t count = ranges->count;
    struct range *from = ranges->rows, *to = g_new(struct range, count);
    uint64_t differing = 0;
    for (uint32_t i = 0; i < count; i++)
        differing |= from[i].start ^ from[0].start;
    for (unsigned shift = 0; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        uint32_t next[DIGITS + 1] = {};
        for (uint32_t i = 0; i < count; i++)
            next[(from[i].start >> shift) % DIGITS + 1]++;
        for (unsigned digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (uint32_t i = 0; i < count; i++)
            to[next[(from[i].start >> shift) % DIGITS]++] = from[i];
        struct range *spare = from;
        from = to;
        to = spare;
    }
    g_free(to);
    ranges->rows = from;
    ranges->capacity = count;
}

static uint64_t end_of(const struct range *range)
{
    return range->start + range->size;
}

void ranges_sort(struct ranges *ranges)
{
    if (ranges->count <= FEW_ROWS)
        insertion_sort(ranges->rows, ranges->count);
    else
        radix_sort(ranges);
    ranges->outer = g_renew(uint32_t, ranges->outer, ranges->count);
    for (uint32_t i = 0; i < ranges->count; i++) {
        uint32_t outer = i;
        while (outer && end_of(&ranges->rows[outer - 1]) <= end_of(&ranges->rows[i]))
            outer = ranges->outer[outer - 1];
        ranges->outer[i] = outer;
    }
}

static uint32_t count_up_to(const struct ranges *ranges, uint64_t address)
{
    uint32_t low = 0, high = ranges->count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (ranges->rows[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct range *ranges_before(const struct ranges *ranges, uint64_t address)
{
    const uint32_t count = count_up_to(ranges, address);
    return count ? &ranges->rows[count - 1] : nullptr;
}

const struct range *ranges_find(const struct ranges *ranges, uint64_t address)
{
    for (uint32_t at = count_up_to(ranges, address); at; at = ranges->outer[at - 1])
        if (range_holds(&ranges->rows[at - 1], address))
            return &ranges->rows[at - 1];
    return nullptr;
}

void ranges_deinit(struct ranges *ranges)
{
    g_free(ranges->rows);
    g_free(ranges->outer);
    *ranges = (struct ranges){};
}
