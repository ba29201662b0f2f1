#include "leaves.h"

#include "spin.h"

/* Reading code brings its pages into our memory, so that waits until a stack is frequent. */
enum { HITS_BEFORE_READING_CODE = 8, SAMPLES_PER_FREQUENT_HIT = 200 };

struct leaf {
    uint64_t hits : 62;
    bool spins : 1, code_was_read : 1;
};

struct leaves {
    GArray *rows; /* of struct leaf, by stack plus 1 */
    uint64_t samples;
};

struct leaves *leaves_create(void)
{
    struct leaves *leaves = g_new0(struct leaves, 1);
    leaves->rows = g_array_new(false, true, sizeof(struct leaf));
    return leaves;
}

void leaves_destroy(struct leaves *leaves)
{
    g_array_unref(leaves->rows);
    g_free(leaves);
}

void leaves_add(struct leaves *leaves, uint32_t stack, struct frame code)
{
    if (stack + 1 >= leaves->rows->len)
        g_array_set_size(leaves->rows, stack + 2);
    struct leaf *leaf = &g_array_index(leaves->rows, struct leaf, stack + 1);
    leaves->samples++;
    if (++leaf->hits == 1)
        leaf->spins = spin_in_clock_call(code);
    if (!leaf->code_was_read && leaf->hits >= HITS_BEFORE_READING_CODE &&
        (uint64_t)leaf->hits * SAMPLES_PER_FREQUENT_HIT >= leaves->samples) {
        leaf->spins |= spin_after_instruction(code);
        leaf->code_was_read = true;
    }
}

static struct leaf leaf_of(const struct leaves *leaves, uint32_t stack)
{
    return stack + 1 < leaves->rows->len ? g_array_index(leaves->rows, struct leaf, stack + 1)
                                         : (struct leaf){};
}

bool leaves_spin(const struct leaves *leaves, uint32_t stack)
{
    return leaf_of(leaves, stack).spins;
}

uint64_t *leaves_below(const struct leaves *leaves, const struct profile *profile)
{
    uint64_t *below = g_new0(uint64_t, profile->stacks.count + 1);
    for (uint32_t stack = profile->stacks.count; stack--;)
        below[profile->stacks.rows[stack].caller + 1] +=
            below[stack + 1] + leaf_of(leaves, stack).hits;
    return below;
}
