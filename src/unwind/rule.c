#include "rule.h"

enum { FIRST_BITS = 4, QUICK_TO_MOVE = 1024 };

struct rule rule_with_offsets(enum rule_kind kind, enum rule_source source, int64_t cfa, int64_t fp,
                              int64_t ra)
{
    if (cfa < 0 || cfa > RULE_MAX_CFA_OFFSET || fp != (int16_t)fp || ra != (int16_t)ra)
        return rule_of_kind(RULE_NONE);
    return (struct rule){.kind = kind & 7,
                         .source = source & 3,
                         .cfa_offset = (unsigned)cfa & RULE_MAX_CFA_OFFSET,
                         .fp_offset = (int16_t)fp,
                         .ra_offset = (int16_t)ra};
}

struct rule rule_of_linked_frame(const struct arch *arch)
{
    int64_t word = arch->word_size;
    return rule_with_offsets(RULE_FP, SOURCE_CODE, 2 * word, -2 * word, -word);
}

static void allocate(struct rule_cache *cache, unsigned bits)
{
    cache->mask = ((size_t)1 << bits) - 1;
    cache->shift = 64 - bits;
    cache->slots = g_new0(struct rule_slot, cache->mask + 1);
}

void rule_cache_init(struct rule_cache *cache)
{
    cache->used = 0;
    allocate(cache, FIRST_BITS);
}

void rule_cache_deinit(struct rule_cache *cache)
{
    g_free(cache->slots);
}

static bool is_full(const struct rule_cache *cache)
{
    return cache->used == cache->mask / 2;
}

bool rule_cache_add_is_slow(const struct rule_cache *cache)
{
    return is_full(cache) && cache->used > QUICK_TO_MOVE;
}

void rule_cache_add(struct rule_cache *cache, uint64_t key, struct rule rule)
{
    if (is_full(cache)) {
        struct rule_cache old = *cache;
        allocate(cache, 64 - old.shift + 1);
        for (size_t i = 0; i <= old.mask; i++)
            if (old.slots[i].key)
                *rule_cache_slot(cache, old.slots[i].key) = old.slots[i];
        rule_cache_deinit(&old);
    }
    cache->used++;
    *rule_cache_slot(cache, key) = (struct rule_slot){key, rule};
}
