#include <errbar/index.h>

void row_index_grow(struct row_index *index)
{
    const uint32_t mask = index->slots ? index->mask * 2 + 1 : 63;
    struct index_slot *slots = g_new(struct index_slot, (size_t)mask + 1);
    /* calloc's untouched pages would fault twice: once when probed and once when written. */
    explicit_bzero(slots, ((size_t)mask + 1) * sizeof *slots);
    for (size_t old = 0; index->slots && old <= index->mask; old++) {
        if (!index->slots[old].row_plus_one)
            continue;
        uint32_t at = index->slots[old].hash;
        while (slots[at & mask].row_plus_one)
            at++;
        slots[at & mask] = index->slots[old];
    }
    g_free(index->slots);
    index->slots = slots;
    index->mask = mask;
}

void row_index_deinit(struct row_index *index)
{
    g_free(index->slots);
    *index = (struct row_index){};
}
