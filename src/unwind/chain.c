/* The kernel follows frame pointers blindly, but beyond the end of the stack copy. */
#include "walk.h"

/* On arm64 the CFI of a linked frame may go on counting from sp, so only its code tells. */
static bool code_links_frame(struct walk *walk, struct rule rule)
{
    struct rule link = walk_fp_from_sp(walk);
    if (link.kind == RULE_WOULD_BLOCK)
        return walk_stop(walk, UNWIND_WOULD_BLOCK);
    return link.kind == RULE_SP && link.cfa_offset == rule.cfa_offset + rule.fp_offset;
}

/* Whether the frame pointer points at this frame's saved frame pointer and return address. */
static bool keeps_frame_pointer(struct walk *walk, struct rule rule)
{
    int word = walk->arch->word_size;
    if (rule.source == SOURCE_GO)
        return walk->caller && !rule.planted &&
               (rule.kind == RULE_NONE || (rule.kind == RULE_SP && rule.cfa_offset > word));
    if (in_linking_jit(walk) && rule.kind == RULE_SP)
        return rule.fp_offset == -2 * word;
    if (walk->arch->link && rule.kind == RULE_SP && rule.source == SOURCE_CFI)
        return rule.fp_offset && rule.ra_offset == rule.fp_offset + word &&
               code_links_frame(walk, rule);
    return rule.kind == RULE_FP && rule.source != SOURCE_JUMP &&
           rule.fp_offset == -rule.cfa_offset && rule.ra_offset == rule.fp_offset + word;
}

/* Repeats the kernel's walk inside the copy until it meets our frame pointer. Returns the index
 * in the chain of the current frame's return address, or 0 if the two never meet. */
static size_t find_join(struct walk *walk)
{
    const struct unwind_input *input = walk->input;
    uint8_t number = walk->arch->fp;
    if (!registers_have(input->registers, number) || !registers_have(&walk->registers, number))
        return 0;
    uint64_t fp = input->registers->values[number], address;
    for (size_t i = 1; i < input->chain_length; i++) {
        if (fp == walk->registers.values[number])
            return i;
        if (!stack_read(&walk->stack, fp + walk->arch->word_size, &address) ||
            (address != input->chain[i] && !walk->arch->address_bits) ||
            !stack_read(&walk->stack, fp, &fp))
            break;
    }
    return 0;
}

void follow_chain(struct walk *walk, struct rule rule)
{
    const struct unwind_input *input = walk->input;
    size_t next = walk->method == UNWIND_DWARF ? 0 : find_join(walk);
    for (; next && next < input->chain_length && keeps_frame_pointer(walk, rule); next++) {
        walk->registers.pc = input->chain[next];
        walk->caller = true;
        const struct code_region *region = walk_find_caller(walk, &walk->registers.pc);
        if (!region)
            return;
        walk->region = region;
        if (!walk_enter_frame(walk, &rule))
            return;
    }
}
