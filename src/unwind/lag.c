/* Before version 15, clang's CFI for arm64 is right only between the prologue and the epilogue. */
#include "code.h"

enum { LONGEST_PROLOGUE = 24 };

static bool writes(const struct instruction *instruction, uint8_t reg)
{
    for (size_t i = 0; i < instruction->effect_count; i++)
        if (instruction->effects[i].kind != EFFECT_STORE && instruction->effects[i].reg == reg)
            return true;
    return instruction->clobbered & register_bit(reg);
}

/* The first write of `reg` in the straight code that leads to `address`, or `address` if none. */
static uint64_t first_write(struct code *code, uint64_t row_start, uint64_t address, uint8_t reg)
{
    const uint64_t size = code->arch->direct_call_size;
    uint64_t first = address;
    for (uint64_t at = address; at > row_start && address - at < LONGEST_PROLOGUE * size;) {
        const struct instruction instruction = code_decode(code, at -= size);
        if (instruction.flow > FLOW_PADDING)
            break;
        if (writes(&instruction, reg))
            first = at;
    }
    return first;
}

/* Until its first call, a function has its return address in the link register. */
static struct rule rule_in_prologue(struct code *code, uint64_t from, uint64_t address)
{
    const struct arch *arch = code->arch;
    int64_t depth = 0, fp_offset = 0;
    for (uint64_t at = from; at < address; at += arch->direct_call_size) {
        const struct instruction instruction = code_decode(code, at);
        bool sp_known = !writes(&instruction, arch->sp);
        for (size_t i = 0; i < instruction.effect_count; i++) {
            const struct effect *effect = &instruction.effects[i];
            if (effect->base != arch->sp)
                continue;
            if (effect->kind == EFFECT_STORE && effect->reg == arch->fp && !fp_offset)
                fp_offset = effect->offset - depth;
            if (effect->kind == EFFECT_SET && effect->reg == arch->sp) {
                depth -= effect->offset;
                sp_known = true;
            }
        }
        if (!sp_known)
            return trace_to_exit(code, address, false);
    }
    return rule_with_offsets(RULE_SP, SOURCE_CODE, depth, fp_offset, 0);
}

struct rule rule_past_lagging_cfi(struct code *code, uint64_t row_start, uint64_t address,
                                  struct rule described)
{
    const struct arch *arch = code->arch;
    const uint64_t from =
        first_write(code, row_start, address, described.kind == RULE_FP ? arch->fp : arch->sp);
    if (from == address)
        return described;
    const struct rule rule = rule_is_empty_frame(arch, described)
                                 ? rule_in_prologue(code, from, address)
                                 : rule_of_kind(RULE_NONE);
    return rule.kind != RULE_NONE ? rule : trace_to_exit(code, address, false);
}
