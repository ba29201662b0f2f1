/* How to get from one frame to its caller, in eight bytes, and the cache that holds such rules. */
#pragma once

#include <errbar/arch.h>

enum rule_kind {
    RULE_SP,        /* the frame address (CFA) is sp + cfa_offset */
    RULE_FP,        /* the same from the frame pointer */
    RULE_GENERAL,   /* the CFI has to be evaluated in full */
    RULE_SIGRETURN, /* cfa_offset leads to the saved registers, ra_offset is the sigreturn's index
                     */
    RULE_ROOT,
    RULE_ELSEWHERE, /* the return address is in register ra_offset - 1, or else out of reach.
                     * fp_offset is 1 if the frame pointer is restored from there too. */
    RULE_NONE,
    RULE_WOULD_BLOCK, /* never cached */
};

enum rule_source {
    SOURCE_CFI,
    SOURCE_GO,   /* Go on x86, whose CFI is silent on frame pointers and switches of stack */
    SOURCE_CODE, /* the instructions up to a return */
    SOURCE_JUMP, /* the instructions up to an indirect jump, which may or may not be a tail call */
};

#define RULE_MAX_CFA_OFFSET 0xffffff

struct rule {
    unsigned cfa_offset : 24;
    unsigned kind : 3;
    unsigned source : 2;
    unsigned planted : 1;  /* no call made this return address, so it names its own instruction */
    unsigned moves_sp : 1; /* the caller's sp may be above the CFA, as when arguments are popped */
    int16_t fp_offset;     /* from the CFA to the saved frame pointer; 0 if it is unchanged */
    int16_t ra_offset;     /* the same for the return address; 0 if it is in the link register */
};

static inline struct rule rule_of_kind(enum rule_kind kind)
{
    return (struct rule){.kind = kind & 7};
}

/* Whether the rule is that of a function's first instruction. */
static inline bool rule_is_empty_frame(const struct arch *arch, struct rule rule)
{
    return rule.kind == RULE_SP && rule.cfa_offset == (arch->link ? 0 : arch->word_size);
}

/* Whether instructions were followed all the way to a return. */
static inline bool rule_is_traced(struct rule rule)
{
    return (rule.kind == RULE_SP || rule.kind == RULE_FP) && rule.source == SOURCE_CODE;
}

/* For a frame whose frame pointer leads to the caller's, with the return address above it. */
struct rule rule_of_linked_frame(const struct arch *arch);
/* A RULE_SP or RULE_FP, or RULE_NONE if an offset does not fit. */
struct rule rule_with_offsets(enum rule_kind kind, enum rule_source source, int64_t cfa, int64_t fp,
                              int64_t ra);

/* What is asked about an address. */
enum rule_question {
    ASK_CALLER = 1,      /* it is a return address */
    ASK_WITHOUT_CFI = 2, /* use the instructions alone */
    ASK_FP_FROM_SP = 4,  /* the answer's cfa_offset leads from sp to the frame pointer */
};

/* Never 0, which marks a free slot. */
static inline uint64_t rule_key(uint64_t address, unsigned question)
{
    return ~(address << 3 | question);
}

struct rule_slot {
    uint64_t key;
    struct rule rule;
};

/* Open addressing with linear probing, at most half full. */
struct rule_cache {
    struct rule_slot *slots;
    size_t mask, used;
    unsigned shift;
};

void rule_cache_init(struct rule_cache *cache);
void rule_cache_deinit(struct rule_cache *cache);
/* Whether the next addition has to move many rules. */
bool rule_cache_add_is_slow(const struct rule_cache *cache);
/* The key must be new. */
void rule_cache_add(struct rule_cache *cache, uint64_t key, struct rule rule);

/* The slot that holds the key, or the free one where it belongs. */
static inline struct rule_slot *rule_cache_slot(const struct rule_cache *cache, uint64_t key)
{
    size_t i = hash_mix(key) >> cache->shift;
    while (cache->slots[i].key != key && cache->slots[i].key)
        i = (i + 1) & cache->mask;
    return &cache->slots[i];
}
