/* The copy of a thread's stack. */
#pragma once

#include <errbar/arch.h>

struct stack {
    const uint8_t *bytes;
    uint64_t start, size;
    uint8_t word_size;
    uint64_t missed;                  /* the latest address that could not be read; 0 if none */
    uint64_t lent_address, lent_word; /* a guess at one word outside the copy, for expressions */
};

static inline bool stack_read(struct stack *stack, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - stack->start;
    if (G_UNLIKELY(offset >= stack->size || stack->size - offset < stack->word_size)) {
        stack->missed = address;
        return false;
    }
    if (G_LIKELY(stack->word_size == sizeof *word)) {
        memcpy(word, stack->bytes + offset, sizeof *word);
    } else {
        uint32_t narrow;
        memcpy(&narrow, stack->bytes + offset, sizeof narrow);
        *word = narrow;
    }
    return true;
}

static inline uint64_t offset_by(uint64_t address, int64_t offset)
{
    return address + (uint64_t)offset;
}
