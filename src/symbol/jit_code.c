/* Pieces are hashed by where they start, on the finest of several grids whose cells are at least as
 * large as the piece. So a piece that holds an address starts in its cell or in the one before. */
#include "jit_code.h"

enum { LEVELS = 7, FINEST_BITS = 8, BITS_PER_LEVEL = 4 };

static unsigned cell_bits(unsigned level)
{
    return FINEST_BITS + BITS_PER_LEVEL * level;
}

static unsigned level_of(const struct jit_piece *piece)
{
    unsigned level = 0;
    while ((uint64_t)piece->size >> cell_bits(level))
        level++;
    return level;
}

static uint64_t bucket_key(uint64_t address, unsigned level)
{
    return (address >> cell_bits(level)) * LEVELS + level;
}

static bool in_bucket(const void *rows, uint32_t row, const void *key)
{
    const struct jit_piece *piece = (const struct jit_piece *)rows + row;
    return bucket_key(piece->start, level_of(piece)) == *(const uint64_t *)key;
}

static struct index_slot *bucket(const struct jit_code *code, uint64_t key)
{
    return row_index_find(&code->buckets, hash_mix(key), &key, in_bucket, code->pieces.rows);
}

void jit_code_add(struct jit_code *code, struct jit_piece piece)
{
    const unsigned level = level_of(&piece);
    const uint64_t key = bucket_key(piece.start, level);
    const uint32_t id = code->pieces.count;
    const uint32_t newest =
        row_index_intern(&code->buckets, hash_mix(key), &key, in_bucket, code->pieces.rows, id);
    piece.older = newest == id ? 0 : newest + 1;
    TABLE_APPEND(code->pieces, piece);
    if (newest != id)
        bucket(code, key)->row_plus_one = id + 1;
    code->levels_used |= 1U << level;
}

const struct jit_piece *jit_code_find(const struct jit_code *code, uint64_t address,
                                      uint64_t time_ns, bool *superseded)
{
    uint32_t best = 0;
    for (unsigned level = 0; level < LEVELS; level++) {
        for (uint64_t back = 0; back < 2 && (code->levels_used >> level & 1); back++) {
            const struct index_slot *slot =
                bucket(code, bucket_key(address, level) - back * LEVELS);
            for (uint32_t at = slot ? slot->row_plus_one : 0; at > best;) {
                const struct jit_piece *piece = &code->pieces.rows[at - 1];
                const bool holds = address - piece->start < piece->size;
                if (holds && piece->time_ns <= time_ns)
                    best = at;
                else if (holds)
                    *superseded = true;
                at = piece->older;
            }
        }
    }
    return best ? &code->pieces.rows[best - 1] : nullptr;
}

void jit_code_deinit(struct jit_code *code)
{
    g_free(code->pieces.rows);
    row_index_deinit(&code->buckets);
    *code = (struct jit_code){};
}
