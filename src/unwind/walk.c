#include "walk.h"

#include "cfi.h"

struct unwinder *unwinder_create(enum unwind_method method)
{
    struct unwinder *unwinder = g_new0(struct unwinder, 1);
    unwinder->method = method;
    return unwinder;
}

void unwinder_destroy(struct unwinder *unwinder)
{
    if (!unwinder)
        return;
    libunwind_destroy(unwinder->libunwind);
    g_free(unwinder->jit_rules);
    g_free(unwinder->frames);
    g_free(unwinder);
}

bool walk_stop_at_missed_word(struct walk *walk)
{
    const uint64_t largest_stack = UINT64_C(1) << 30;
    bool deep = walk->input->copy_full && walk->stack.missed - walk->stack.start < largest_stack;
    return walk_stop(walk, deep ? UNWIND_DEEP : UNWIND_UNREADABLE);
}

static inline const struct code_region *find_region(const struct walk *walk, uint64_t address)
{
    const struct code_region *last = walk->region;
    if (address - last->start < last->end - last->start)
        return last;
    return walk->input->lookup(walk->input->space, address);
}

inline const struct code_region *walk_find_caller(const struct walk *walk, uint64_t *address)
{
    const struct code_region *region = find_region(walk, *address - 1);
    for (const uint8_t *bits = walk->arch->address_bits; !region && bits && *bits; bits++) {
        *address &= (UINT64_C(1) << *bits) - 1;
        region = find_region(walk, *address - 1);
    }
    return region;
}

inline bool walk_find_region(struct walk *walk)
{
    uint64_t *pc = &walk->registers.pc;
    const struct code_region *region =
        walk->caller ? walk_find_caller(walk, pc) : find_region(walk, *pc);
    if (!region)
        return walk_stop(walk, UNWIND_NO_CODE);
    walk->region = region;
    return true;
}

inline struct rule walk_rule(struct walk *walk)
{
    const struct code_region *region = walk->region;
    if (G_UNLIKELY(!region->table))
        return jit_rule(walk);
    bool without_cfi = walk->method == UNWIND_FP || walk->count + 1 == walk->doubted;
    unsigned question = (walk->caller ? ASK_CALLER : 0U) | (without_cfi ? ASK_WITHOUT_CFI : 0U);
    return table_rule(region->table, walk->registers.pc - region->bias, question,
                      walk->input->may_block);
}

inline bool walk_enter_frame(struct walk *walk, struct rule *rule)
{
    struct unwinder *unwinder = walk->unwinder;
    if (walk->count == unwinder->capacity) /* going round in circles */
        return walk_stop(walk, UNWIND_NO_RULE);
    *rule = walk_rule(walk);
    uint64_t address = walk->registers.pc - walk->region->bias - (walk->caller && !rule->planted);
    unwinder->frames[walk->count++] = (struct frame){walk->region->module, address};
    if (rule->kind == RULE_WOULD_BLOCK)
        return walk_stop(walk, UNWIND_WOULD_BLOCK);
    return rule->kind != RULE_ROOT || walk_stop(walk, UNWIND_ROOT);
}

inline bool step_by_offsets(struct walk *walk, struct rule rule)
{
    const struct arch *arch = walk->arch;
    struct registers *registers = &walk->registers;
    uint64_t *sp = &registers->values[arch->sp], *fp = &registers->values[arch->fp];
    if (rule.kind == RULE_FP && !registers_have(registers, arch->fp))
        return walk_stop(walk, UNWIND_NO_RULE);
    uint64_t cfa = offset_by(rule.kind == RULE_FP ? *fp : *sp, rule.cfa_offset), pc;

    /* A slot below sp has been popped, so the register holds the value again. */
    if (G_LIKELY(rule.ra_offset && (!arch->link || offset_by(cfa, rule.ra_offset) >= *sp))) {
        if (!stack_read(&walk->stack, offset_by(cfa, rule.ra_offset), &pc))
            return walk_stop_at_missed_word(walk);
        if (cfa <= *sp)
            return walk_stop(walk, UNWIND_NO_RULE);
    } else if (arch->link && registers_have(registers, arch->link) && cfa >= *sp) {
        pc = registers->values[arch->link];
    } else {
        return walk_stop(walk, UNWIND_NO_RULE);
    }
    uint64_t fp_known = registers->known & register_bit(arch->fp);
    if (rule.fp_offset && offset_by(cfa, rule.fp_offset) >= *sp)
        fp_known = stack_read(&walk->stack, offset_by(cfa, rule.fp_offset), fp)
                       ? register_bit(arch->fp)
                       : 0;
    registers->known = fp_known | register_bit(arch->sp);
    registers->pc = pc;
    *sp = cfa;
    walk->caller = true;
    return true;
}

static bool step_by_row(struct walk *walk, Dwarf_Frame *row)
{
    uint64_t sp = walk->registers.values[walk->arch->sp], pc = walk->registers.pc;
    enum { RED_ZONE = 128 };
    bool interrupted;
    walk->stack.missed = 0;
    if (!cfi_step(walk->arch, row, &walk->stack, &walk->registers, &interrupted)) {
        if (walk->stack.missed && sp - walk->stack.missed <= RED_ZONE &&
            walk->method == UNWIND_AUTO)
            return step_over_red_zone(walk, row);
        if (walk->stack.missed)
            return walk_stop_at_missed_word(walk);
        walk->wants_all_registers = walk->caller;
        return walk_stop(walk, UNWIND_NO_RULE);
    }
    walk->caller = !interrupted;
    return walk->registers.values[walk->arch->sp] != sp || walk->registers.pc != pc ||
           walk_stop(walk, UNWIND_NO_RULE);
}

static bool step_out_of_handler(struct walk *walk, struct rule rule)
{
    const struct arch *arch = walk->arch;
    uint64_t slot = offset_by(walk->registers.values[arch->sp], rule.cfa_offset), value;
    for (const uint8_t *number = arch->sigreturns[rule.ra_offset].order;;
         number++, slot += arch->word_size) {
        if (!stack_read(&walk->stack, slot, &value))
            return walk_stop_at_missed_word(walk);
        if (*number == ARCH_PC)
            break;
        if (*number != ARCH_SKIP)
            registers_set(&walk->registers, *number, value);
    }
    walk->registers.pc = value;
    walk->caller = false;
    return true;
}

struct rule walk_fp_from_sp(const struct walk *walk)
{
    const struct code_region *region = walk->region;
    return table_rule(region->table, walk->registers.pc - region->bias,
                      ASK_FP_FROM_SP | (walk->caller ? ASK_CALLER : 0U), walk->input->may_block);
}

/* A thread that was read from /proc has no frame pointer, but a frame of fixed size implies it. */
static bool step_without_fp(struct walk *walk, struct rule rule)
{
    struct rule size = walk_fp_from_sp(walk);
    if (size.kind != RULE_SP)
        return walk_stop(walk, size.kind == RULE_WOULD_BLOCK ? UNWIND_WOULD_BLOCK : UNWIND_NO_RULE);
    registers_set(&walk->registers, walk->arch->fp,
                  offset_by(walk->registers.values[walk->arch->sp], size.cfa_offset));
    rule.source = SOURCE_CODE;
    return step_by_inference(walk, rule);
}

/* By any rule but the plainest. */
static bool step_by_kind(struct walk *walk, struct rule rule)
{
    if (rule.kind == RULE_SIGRETURN)
        return step_out_of_handler(walk, rule);

    if (rule.kind == RULE_NONE || rule.source != SOURCE_CFI ||
        (rule.kind == RULE_SP && walk->sp_unsure_at == walk->count)) {
        if (walk->method == UNWIND_DWARF && rule.source != SOURCE_GO)
            return walk_stop(walk, UNWIND_NO_RULE);
        return step_by_inference(walk, rule);
    }
    if (rule.kind == RULE_FP && !registers_have(&walk->registers, walk->arch->fp))
        return step_without_fp(walk, rule);
    uint64_t address = walk->registers.pc - walk->region->bias;
    if (rule.kind == RULE_SP && table_in_plt(walk->region->table, address))
        return step_by_offsets(walk, rule);
    Dwarf_Frame *row =
        table_kept_row(walk->region->table, address - (walk->caller && !rule.planted));
    return row ? step_by_row(walk, row) : walk_stop(walk, UNWIND_NO_RULE);
}

G_GNUC_NO_INLINE static bool step_slowly(struct walk *walk, struct rule rule)
{
    /* A leaf that has saved nothing, as in the PLT, still has all of its caller's registers. */
    bool saved_nothing =
        !walk->caller && rule.kind == RULE_SP &&
        (rule_is_empty_frame(walk->arch, rule) ||
         (walk->region->table &&
          table_in_plt(walk->region->table, walk->registers.pc - walk->region->bias)));
    uint64_t known =
        walk->registers.known & ~(walk->arch->link ? register_bit(walk->arch->link) : 0);
    bool moved = step_by_kind(walk, rule);
    if (saved_nothing && walk->all_registers)
        walk->registers.known |= known;
    return moved;
}

static inline bool step(struct walk *walk, struct rule rule)
{
    bool simple = (rule.kind == RULE_SP && walk->sp_unsure_at != walk->count) ||
                  (rule.kind == RULE_FP && registers_have(&walk->registers, walk->arch->fp));
    if (G_LIKELY(simple && rule.source == SOURCE_CFI && !walk->all_registers))
        return step_by_offsets(walk, rule);
    return step_slowly(walk, rule);
}

/* Another CPU has just written the copy, and each step needs the word that the last one led to.
 * Asking now for all the likely words lets those waits overlap. */
static struct trail *prefetch_stack(const struct walk *walk)
{
    enum { LINE = 64, NEAR_LEAF = 2048, STACK_SPACING_BITS = 20 };
    const struct stack *stack = &walk->stack;
    struct trail *trail =
        &walk->unwinder->trails[hash_mix(stack->start >> STACK_SPACING_BITS) >> (64 - TRAIL_BITS)];
    for (size_t offset = 0; offset < MIN(stack->size, NEAR_LEAF); offset += LINE)
        __builtin_prefetch(stack->bytes + offset);
    for (size_t i = 0; i < trail->length; i++) {
        uint32_t offset = trail->slots[i] - (uint32_t)stack->start;
        if (offset < stack->size)
            __builtin_prefetch(stack->bytes + offset);
    }
    trail->length = 0;
    return trail;
}

static void walk_frames(struct walk *walk)
{
    struct trail *trail = prefetch_stack(walk);
    struct rule rule;
    while (walk_enter_frame(walk, &rule)) {
        if (!step(walk, rule)) {
            if (walk->end == UNWIND_DEEP || walk->end == UNWIND_UNREADABLE)
                follow_chain(walk, rule);
            return;
        }
        if (trail->length < TRAIL_LENGTH)
            trail->slots[trail->length++] = (uint32_t)(walk->registers.values[walk->arch->sp] - 1);
        if (!walk_find_region(walk)) {
            /* Some runtimes end a stack with a zero. Under a leaf, wrong CFI is more likely. */
            if (walk->registers.pc == 0 && walk->count > 1 && !walk->doubted)
                walk_stop(walk, UNWIND_ROOT);
            return;
        }
    }
}

/* Every frame but a few takes a word of the stack or of the chain, so this is no cap. */
static void reserve_frames(struct unwinder *unwinder, const struct unwind_input *input)
{
    size_t most = input->stack_size / input->arch->word_size + input->chain_length + 8;
    if (most > unwinder->capacity) {
        unwinder->capacity = most;
        unwinder->frames = g_renew(struct frame, unwinder->frames, most);
    }
}

static void walk_from_leaf(struct walk *walk)
{
    const struct unwind_input *input = walk->input;
    walk->registers = *input->registers;
    walk->caller = false;
    walk->count = walk->sp_unsure_at = 0;
    walk->region = input->lookup(input->space, input->registers->pc);
    if (!walk->region) {
        walk->unwinder->frames[walk->count++] = (struct frame){nullptr, input->registers->pc};
        walk_stop(walk, UNWIND_NO_CODE);
    } else if (walk->method == UNWIND_LIBUNWIND) {
        libunwind_walk(walk);
    } else {
        walk_frames(walk);
    }
}

/* Hand-written assembly often has CFI that misses a push. Its instructions may do better. */
static void walk_again_with_doubt(struct walk *walk)
{
    walk->doubted = walk->count;
    walk_from_leaf(walk);
    /* No call leads to the last frame, so the step before it was already wrong. */
    if (walk->count == walk->doubted && walk->end == UNWIND_ROOT && walk->doubted > 1) {
        walk->doubted--;
        walk_from_leaf(walk);
    }
    if (walk->count == walk->doubted && walk->end != UNWIND_WOULD_BLOCK)
        walk_stop(walk, UNWIND_NO_CODE);
}

struct unwind_result unwinder_walk(struct unwinder *unwinder, const struct unwind_input *input)
{
    const struct arch *arch = input->arch;
    struct walk walk = {
        .unwinder = unwinder,
        .input = input,
        .arch = arch,
        .method = unwinder->method,
        .stack = {.bytes = input->stack,
                  .start = input->registers->values[arch->sp],
                  .size = input->stack_size,
                  .word_size = arch->word_size},
    };
    unwinder->walks++;
    reserve_frames(unwinder, input);
    walk_from_leaf(&walk);
    if (walk.wants_all_registers) {
        walk.all_registers = true;
        walk_from_leaf(&walk);
    }
    if (walk.end == UNWIND_NO_CODE && walk.method == UNWIND_AUTO)
        walk_again_with_doubt(&walk);
    return (struct unwind_result){unwinder->frames, walk.count, walk.end};
}
