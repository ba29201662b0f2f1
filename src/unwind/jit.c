/* Rules for code that no file describes, from its instructions in the running process. */
#include "code.h"
#include "walk.h"

enum { SLOT_BITS = 14, WALKS_UNTIL_DOUBT = 1000 };

/* Such code comes and goes, so this is a cache of fixed size that forgets on a collision. */
struct jit_rules {
    struct jit_slot {
        const struct module *owner;
        uint64_t key;
        uint64_t first_bytes, last_walk;
        struct rule rule;
    } slots[1 << SLOT_BITS];
};

struct rule jit_rule(struct walk *walk)
{
    if (walk->method == UNWIND_DWARF)
        return rule_of_kind(RULE_NONE);
    struct unwinder *unwinder = walk->unwinder;
    if (!unwinder->jit_rules)
        unwinder->jit_rules = g_new0(struct jit_rules, 1);
    const struct module *owner = walk->region->module;
    uint64_t pc = walk->registers.pc, key = rule_key(pc, walk->caller ? ASK_CALLER : 0);
    struct jit_slot *slot =
        &unwinder->jit_rules->slots[hash_mix(key ^ (uintptr_t)owner) >> (64 - SLOT_BITS)];
    bool cached = slot->key == key && slot->owner == owner;
    /* New code must not inherit a rule. Code that is in use as a caller is not being replaced. */
    const bool in_use = walk->caller && unwinder->walks - slot->last_walk < WALKS_UNTIL_DOUBT;
    if (cached)
        slot->last_walk = unwinder->walks;
    if (cached && in_use)
        return slot->rule;

    struct code code;
    code_init_process(&code, walk->input);
    uint64_t bytes = code_word(&code, pc);
    if (cached && (code.unreadable || bytes == slot->first_bytes))
        return slot->rule;
    if (code.unreadable)
        return rule_of_kind(RULE_NONE);
    struct rule rule = trace_to_exit(&code, pc, walk->caller);
    if (rule.kind != RULE_WOULD_BLOCK)
        *slot = (struct jit_slot){owner, key, bytes, unwinder->walks, rule};
    return rule;
}
