/* Steps that no CFI vouches for. Each is checked against the stack, and a doubt ends the walk. */
#include "cfi.h"
#include "code.h"
#include "walk.h"

/* Below this, a word is a number and not an address. */
enum { LOWEST_MAPPING = 4096 };

/* Whether a call can have left this word on the stack. */
static bool is_return_address(struct walk *walk, uint64_t word)
{
    const struct code_region *region =
        word < LOWEST_MAPPING ? nullptr : walk_find_caller(walk, &word);
    struct code code;
    if (!region)
        return false;
    if (!region->table) {
        code_init_process(&code, walk->input);
        return code_follows_call(&code, word) || code.unreadable;
    }
    if (!region->table->opened && !walk->input->may_block)
        return walk_stop(walk, UNWIND_WOULD_BLOCK);
    table_open(region->table);
    if (!region->table->arch)
        return true;
    code_init_file(&code, region->table, false);
    if (code_follows_call(&code, word - region->bias))
        return true;
    struct rule rule = code_sigreturn_rule(&code, word - region->bias);
    return rule.kind == RULE_SIGRETURN;
}

static bool refuse(struct walk *walk)
{
    return walk_stop(walk, walk->end == UNWIND_WOULD_BLOCK ? UNWIND_WOULD_BLOCK : UNWIND_NO_RULE);
}

/* Takes the step only if it leads to a return address. */
static bool step_checked(struct walk *walk, struct rule rule)
{
    struct registers before = walk->registers;
    bool was_caller = walk->caller;
    if (!step_by_offsets(walk, rule))
        return false;
    /* Runtimes make up return addresses: in their own code, and under a thread's first frame. */
    const struct registers *now = &walk->registers;
    uint64_t pc = now->pc;
    const struct code_region *region = walk_find_caller(walk, &pc);
    bool first =
        rule.fp_offset && registers_have(now, walk->arch->fp) && now->values[walk->arch->fp] == 0;
    if (region && (((first || !region->table) && rule.source != SOURCE_JUMP) ||
                   is_return_address(walk, pc))) {
        walk->sp_unsure_at = rule.moves_sp ? walk->count + 1 : 0;
        return true;
    }
    walk->registers = before;
    walk->caller = was_caller;
    /* Where a call pushes nothing, an entry point can jump to a first frame that links to zeros. */
    return walk->arch->link && first && !pc ? walk_stop(walk, UNWIND_ROOT) : refuse(walk);
}

/* If the frame pointer were an outer function's, this function's return address would lie between
 * it and sp, or in the link register. */
static bool owns_frame_pointer(struct walk *walk)
{
    const struct arch *arch = walk->arch;
    const struct registers *registers = &walk->registers;
    uint64_t sp = registers->values[arch->sp], fp = registers->values[arch->fp], word;
    if (fp < sp || fp % arch->word_size)
        return refuse(walk);
    if (!stack_read(&walk->stack, fp + arch->word_size, &word))
        return refuse(walk);
    if (arch->link && !walk->caller &&
        (!registers_have(registers, arch->link) || registers->values[arch->link] != word))
        return refuse(walk);
    /* An adapter that moves a JIT's arguments leaves a copy of the address that it returns to. */
    uint64_t copy = walk->caller && walk->region->generated ? registers->pc : 0;
    for (uint64_t slot = sp; slot < fp; slot += arch->word_size)
        if (!stack_read(&walk->stack, slot, &word) ||
            (word != copy && is_return_address(walk, word)) || walk->end == UNWIND_WOULD_BLOCK)
            return refuse(walk);
    return true;
}

static bool step_by_frame_pointer(struct walk *walk, bool trusted)
{
    const struct arch *arch = walk->arch;
    if (!registers_have(&walk->registers, arch->fp))
        return refuse(walk);
    if (!(trusted || owns_frame_pointer(walk)))
        return false;
    struct rule rule = rule_of_linked_frame(arch);
    rule.moves_sp = walk->region->generated || arch->link; /* there the link may lie anywhere */
    return step_checked(walk, rule);
}

/* The function under main or a thread's own never returns, so its code tells nothing. But if the
 * nearest return address is a root's, there is no room for a frame in between. */
static bool step_to_root(struct walk *walk)
{
    enum { MAX_WORDS = 32 };
    int64_t size = walk->arch->word_size;
    uint64_t sp = walk->registers.values[walk->arch->sp], word;
    if (walk->arch->link && !walk->caller)
        return refuse(walk);
    for (int64_t offset = 0;
         offset < MAX_WORDS * size && stack_read(&walk->stack, offset_by(sp, offset), &word);
         offset += size) {
        if (!is_return_address(walk, word))
            continue;
        const struct code_region *region = walk_find_caller(walk, &word);
        if (!region->table)
            break;
        struct rule next =
            table_rule(region->table, word - region->bias, ASK_CALLER, walk->input->may_block);
        if (next.kind == RULE_WOULD_BLOCK)
            walk_stop(walk, UNWIND_WOULD_BLOCK);
        if (next.kind != RULE_ROOT || walk->end == UNWIND_WOULD_BLOCK)
            break;
        return step_by_offsets(walk,
                               rule_with_offsets(RULE_SP, SOURCE_CODE, offset + size, 0, -size));
    }
    return refuse(walk);
}

/* Whether the frame pointer points into the frame that a RULE_SP describes, as its link. */
static bool frame_is_linked(const struct walk *walk, struct rule rule, int64_t fp_offset)
{
    const struct registers *registers = &walk->registers;
    return registers_have(registers, walk->arch->fp) &&
           registers->values[walk->arch->fp] ==
               offset_by(registers->values[walk->arch->sp], rule.cfa_offset + fp_offset);
}

/* Every Go function that has a frame links it, right under its return address. */
static bool step_in_go(struct walk *walk, struct rule rule)
{
    const struct registers *registers = &walk->registers;
    struct rule linked = rule_of_linked_frame(walk->arch);
    if (rule.kind == RULE_SP && frame_is_linked(walk, rule, linked.fp_offset))
        return step_by_offsets(walk, linked);
    /* Around a call of duffzero or duffcopy, the frame pointer points just under the frame. */
    if (rule.kind == RULE_SP && frame_is_linked(walk, rule, linked.fp_offset - rule.cfa_offset)) {
        rule.fp_offset = linked.fp_offset;
        return step_checked(walk, rule);
    }
    /* A thread that was read from /proc has no frame pointer until a link gives it. */
    if (walk->caller && !rule.planted && !registers_have(registers, walk->arch->fp) &&
        rule.kind == RULE_SP && rule.cfa_offset > linked.cfa_offset)
        rule.fp_offset = linked.fp_offset;
    if (!walk->caller || rule.planted || !registers_have(registers, walk->arch->fp))
        return rule.kind == RULE_SP ? step_checked(walk, rule) : step_by_frame_pointer(walk, false);

    enum { SMALL_FRAME = 1 << 10, LARGEST_FRAME = 1 << 20 };
    uint64_t fp = registers->values[walk->arch->fp],
             distance = fp - registers->values[walk->arch->sp];
    bool sized = rule.kind == RULE_SP;
    if (fp && (sized ? rule.cfa_offset > linked.cfa_offset : distance < SMALL_FRAME))
        return step_checked(walk, linked);
    if (!sized && distance < LARGEST_FRAME)
        return step_by_frame_pointer(walk, false);
    /* What is left starts a system stack. The words above it are left over from earlier calls. */
    return walk_stop(walk, UNWIND_ROOT);
}

/* OpenSSL's SHA-2 keeps the frame's address under sp, and a second copy in the frame. If just one
 * word there leads to a return address, it is that copy. */
bool step_over_red_zone(struct walk *walk, Dwarf_Frame *row)
{
    enum { SEARCHED = 4096 };
    struct stack *stack = &walk->stack;
    struct registers found = {};
    uint64_t sp = walk->registers.values[walk->arch->sp], word;
    stack->lent_address = stack->missed;
    walk->end = UNWIND_UNREADABLE;
    for (uint64_t slot = sp; slot < sp + SEARCHED && stack_read(stack, slot, &word);
         slot += walk->arch->word_size) {
        if (word <= slot || word >= sp + SEARCHED || word == stack->lent_word)
            continue;
        struct registers caller = walk->registers;
        bool interrupted;
        stack->lent_word = word;
        if (!cfi_step(walk->arch, row, stack, &caller, &interrupted) ||
            !is_return_address(walk, caller.pc))
            continue;
        if (found.known && found.values[walk->arch->sp] != caller.values[walk->arch->sp]) {
            found.known = 0;
            break;
        }
        found = caller;
    }
    stack->lent_address = stack->lent_word = 0;
    if (!found.known || walk->end == UNWIND_WOULD_BLOCK)
        return false;
    walk->registers = found;
    walk->caller = true;
    return true;
}

/* Code that rearranges its arguments holds its return address in a register meanwhile. */
static bool step_by_register(struct walk *walk, unsigned number)
{
    struct registers *registers = &walk->registers;
    if (!registers_have(registers, number) || !is_return_address(walk, registers->values[number]))
        return refuse(walk);
    /* sp is now anywhere, so the caller has to do without it. */
    struct walk next = *walk;
    next.registers.pc = registers->values[number];
    next.caller = true;
    if (!walk_find_region(&next))
        return refuse(walk);
    struct rule rule = walk_rule(&next);
    if (rule.kind != RULE_FP && !in_linking_jit(&next))
        return walk_stop(walk, rule.kind == RULE_WOULD_BLOCK ? UNWIND_WOULD_BLOCK : UNWIND_NO_RULE);
    registers->pc = next.registers.pc;
    walk->caller = true;
    walk->sp_unsure_at = walk->count + 1;
    return true;
}

bool in_linking_jit(const struct walk *walk)
{
    enum { CONVINCING = 8 };
    const struct unwinder *unwinder = walk->unwinder;
    return walk->caller && walk->region->generated && walk->region->module == unwinder->jit &&
           unwinder->jit_links >= CONVINCING;
}

/* Java links its compiled frames only on request. Its stubs link theirs in any case. */
static void note_link(struct walk *walk, bool linked)
{
    struct unwinder *unwinder = walk->unwinder;
    if (!linked || unwinder->jit != walk->region->module)
        unwinder->jit_links = 0;
    unwinder->jit = walk->region->module;
    unwinder->jit_links += linked;
}

static bool step_by_checked_offsets(struct walk *walk, struct rule rule)
{
    if (rule.kind == RULE_FP)
        return step_checked(walk, rule);
    bool linked = rule.fp_offset && frame_is_linked(walk, rule, rule.fp_offset);
    if (walk->caller && walk->region->generated && rule.fp_offset && rule.source == SOURCE_CODE &&
        walk->sp_unsure_at != walk->count)
        note_link(walk, linked);
    /* Native x86 code that calls into a JIT gets its sp back, whatever happens inside. */
    bool sp_sure =
        walk->sp_unsure_at != walk->count || (rule.source == SOURCE_CFI && !walk->arch->link);
    bool may_use_sp = sp_sure && !(walk->method == UNWIND_FP && walk->caller);
    return (linked || may_use_sp) && step_checked(walk, rule);
}

bool step_by_inference(struct walk *walk, struct rule rule)
{
    walk->end = UNWIND_NO_RULE;
    if (rule.source == SOURCE_GO)
        return rule.kind == RULE_ELSEWHERE ? walk_stop(walk, UNWIND_UNREADABLE)
                                           : step_in_go(walk, rule);
    if (rule.kind == RULE_ELSEWHERE && !walk->caller) {
        if (rule.ra_offset && step_by_register(walk, (unsigned)rule.ra_offset - 1))
            return true;
        if (rule.ra_offset && rule.source == SOURCE_CODE)
            return false;
    }
    /* The function returns with the frame pointer as it is, so that is an outer function's. */
    if (rule.kind == RULE_ELSEWHERE && walk->arch->link && !rule.fp_offset && walk->region->table)
        return false;
    if (rule.kind <= RULE_FP && step_by_checked_offsets(walk, rule))
        return true;
    /* A frame that was not traced to a return, or only to a guess at one, may still be linked. */
    bool trusted = (in_linking_jit(walk) &&
                    (rule.kind != RULE_SP || rule.fp_offset || rule.source == SOURCE_JUMP)) ||
                   (walk->method == UNWIND_FP && walk->caller && rule.kind == RULE_NONE);
    if (walk->end != UNWIND_NO_RULE)
        return false;
    return step_by_frame_pointer(walk, trusted) ||
           (walk->end == UNWIND_NO_RULE && step_to_root(walk));
}
