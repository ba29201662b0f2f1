/* Go on x86. Its runtime moves to a system stack in functions of little or no frame, and its CFI
 * does not say so. Since Go 1.21 those that come back link a frame on the stack that they leave. */
#include "code.h"

static bool is_small_frame(const struct arch *arch, struct rule rule)
{
    return rule.kind == RULE_SP && rule.cfa_offset <= 2 * arch->word_size;
}

static struct rule trace_from_call(struct code *code, uint64_t address)
{
    struct rule rule = trace_to_exit(code, address, true);
    if (rule.kind != RULE_NONE && !rule_is_empty_frame(code->arch, rule))
        return rule;
    /* A function asks for more stack before it makes its frame, and that call does return. */
    struct rule onward = trace_to_exit(code, address, false);
    bool returns = rule_is_traced(onward) && rule_is_empty_frame(code->arch, onward);
    return returns || onward.kind == RULE_WOULD_BLOCK ? onward : rule_of_kind(RULE_NONE);
}

/* Between a switch that is never undone and the call that follows it, nothing shows the switch but
 * that call: it is made with no frame to come back to. */
static struct rule trace_from_leaf(struct code *code, uint64_t address)
{
    enum { SWITCH_TO_CALL = 5 };
    struct rule rule = trace_to_exit(code, address, false);
    if (rule.kind != RULE_NONE && !is_small_frame(code->arch, rule))
        return rule;
    struct instruction instruction = {.flow = FLOW_NEXT};
    for (int i = 0; i < SWITCH_TO_CALL && instruction.flow <= FLOW_PADDING; i++) {
        instruction = code_decode(code, address);
        address += instruction.size;
    }
    if (instruction.flow != FLOW_CALL)
        return rule;
    struct rule later = trace_from_call(code, address);
    if (later.kind == RULE_WOULD_BLOCK)
        return later;
    bool unlinked = is_small_frame(code->arch, later) && !later.fp_offset &&
                    !rule_is_empty_frame(code->arch, later);
    return later.kind == RULE_NONE || unlinked ? rule_of_kind(RULE_ELSEWHERE) : rule;
}

struct rule go_rule(struct code *code, uint64_t address, bool caller, struct rule described)
{
    const struct arch *arch = code->arch;
    struct rule linked = rule_of_linked_frame(arch);
    bool large = described.kind == RULE_SP && !is_small_frame(arch, described);
    if (caller && large)
        return described;
    struct rule rule = caller  ? trace_from_call(code, address)
                       : large ? trace_to_exit(code, address, false)
                               : trace_from_leaf(code, address);
    if (caller && rule.kind == RULE_ELSEWHERE && rule.fp_offset)
        return linked;
    if (caller && rule_is_empty_frame(arch, rule))
        return rule;
    /* Assembly uses the frame pointer as any other register, and the CFI does not say where it
     * went. */
    if (large && rule_is_traced(rule) && rule.kind == RULE_SP &&
        rule.cfa_offset == described.cfa_offset)
        described.fp_offset = rule.fp_offset;
    if (described.kind == RULE_SP && rule.kind != RULE_ELSEWHERE && rule.kind != RULE_WOULD_BLOCK)
        return described;
    bool from_c =
        rule.kind == RULE_SP && !is_small_frame(arch, rule) && rule.fp_offset != linked.fp_offset;
    if (rule.kind != RULE_FP && rule.source != SOURCE_JUMP && !from_c)
        rule.source = SOURCE_GO;
    return rule;
}
