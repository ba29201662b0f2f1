/* Follows code, to learn where a frame without CFI keeps its return address. */
#include "path.h"

/* Instructions to follow from an entry point, and in a function that should be plain. */
enum { ENTRY_STEPS = 200, PLAIN_STEPS = 128 };
/* Whether a function runs into its return, as do all that it calls. Only such a function does
 * a compiler call from an empty frame.
 */
static bool surely_returns(struct code *code, uint64_t address)
{
    uint64_t returns[PLAIN_STEPS];
    size_t depth = 0;
    for (int i = 0; i < PLAIN_STEPS && address; i++) {
        struct instruction instruction = code_decode(code, address);
        address += instruction.size;
        if (instruction.flow == FLOW_CALL)
            returns[depth++] = address;
        if (instruction.flow == FLOW_RETURN && depth == 0)
            return true;
        if (instruction.flow == FLOW_RETURN)
            address = returns[--depth];
        else if (instruction.flow != FLOW_BRANCH && instruction.flow > FLOW_PADDING)
            address = instruction.target;
    }
    return false;
}

/* The offset for a struct rule, of a register that has this value when the frame is left. */
static bool saved_offset(struct value value, uint8_t reg, struct value cfa, int64_t *offset)
{
    *offset = value.kind == LOADED ? (int64_t)value.offset - cfa.offset : 0;
    if (value.kind == LOADED)
        return value.base == cfa.base && *offset < 0;
    return value_same(value, (struct value){SUM, reg, 0});
}

/* The rule for a path that now leaves its frame, with `extra` bytes on top of the return address.
 */
static struct rule exit_rule(struct code *code, struct path *path, enum rule_source source,
                             int64_t extra)
{
    const struct arch *arch = code->arch;
    struct value sp = value_plus(path->registers[arch->sp], extra), fp = path->registers[arch->fp];
    struct value ra = arch->link ? path->registers[arch->link] : path_load(path, sp);
    /* Where calls push, the frame ends at its return address, even if the code then moves that. */
    struct value cfa =
        arch->link
            ? sp
            : value_plus((struct value){ra.kind == LOADED ? SUM : OPAQUE, ra.base, ra.offset},
                         arch->word_size);
    bool fp_kept = value_same(fp, (struct value){SUM, arch->fp, 0});

    /* The path may have run past a call that never returns, into the next function. That looks
     * like a call from an empty frame. JITs do make those, and keep their functions apart. */
    if (code->table && value_same(sp, path->sp_at_call) && !surely_returns(code, path->callee))
        return rule_of_kind(RULE_NONE);
    if (!arch->link &&
        (value_same(fp, (struct value){LOADED, arch->fp, 0}) || (fp_kept && path->sp_from_fp))) {
        struct rule rule = rule_of_linked_frame(arch);
        rule.moves_sp = !value_same(sp, (struct value){SUM, arch->fp, arch->word_size});
        return rule;
    }
    int64_t fp_offset, ra_offset;
    bool in_register = !arch->link && fp_kept && ra.kind == SUM && ra.offset == 0 &&
                       ra.base < arch->register_count;
    if (in_register)
        return rule_with_offsets(RULE_ELSEWHERE, source, 0, 0, ra.base + 1);
    bool on_this_stack = cfa.kind == SUM && (cfa.base == arch->fp || cfa.base == arch->sp) &&
                         cfa.offset >= (arch->link ? 0 : arch->word_size);
    if (!on_this_stack || !saved_offset(ra, arch->link, cfa, &ra_offset))
        return rule_with_offsets(source == SOURCE_CODE ? RULE_ELSEWHERE : RULE_NONE, source, 0,
                                 !fp_kept, 0);
    if (!saved_offset(fp, arch->fp, cfa, &fp_offset))
        return rule_of_kind(RULE_NONE);
    struct rule rule = rule_with_offsets(cfa.base == arch->sp ? RULE_SP : RULE_FP, source,
                                         cfa.offset, fp_offset, ra_offset);
    rule.moves_sp = !arch->link && !value_same(value_plus(sp, arch->word_size), cfa);
    return rule;
}

/* Whether a jump is the one that ends the PLT's header, which leaves two words for the resolver. */
static bool enters_resolver(struct code *code, uint64_t jump)
{
    enum { LONGEST_HEADER = 32 };
    uint64_t address = code->table->plt.start;
    bool pushed = false;
    while (address < jump && jump - address < LONGEST_HEADER) {
        struct instruction instruction = code_decode(code, address);
        if (instruction.flow > FLOW_PADDING)
            break;
        for (size_t i = 0; i < instruction.effect_count; i++)
            pushed |= instruction.effects[i].reg == code->arch->sp;
        address += instruction.size;
    }
    return pushed && address == jump;
}

/* Whether the code that runs into a jump gives up its frame, which no jump table does. Only
 * instructions of one size can be read backwards. */
static bool follows_epilogue(struct code *code, uint64_t jump)
{
    enum { LONGEST_EPILOGUE = 24 };
    const struct arch *arch = code->arch;
    for (uint64_t back = 1; arch->link && back <= LONGEST_EPILOGUE; back++) {
        struct instruction instruction = code_decode(code, jump - back * arch->direct_call_size);
        if (instruction.flow > FLOW_PADDING && instruction.flow != FLOW_BRANCH)
            break;
        for (size_t i = 0; i < instruction.effect_count; i++) {
            const struct effect *effect = &instruction.effects[i];
            if (effect->kind == EFFECT_SET && effect->reg == arch->sp)
                return effect->base == arch->sp && effect->offset > 0;
        }
    }
    return false;
}

static struct rule jump_rule(struct code *code, struct path *path)
{
    if (!code->table)
        return exit_rule(code, path, SOURCE_JUMP, 0);
    if (!table_in_plt(code->table, path->address))
        return exit_rule(code, path,
                         follows_epilogue(code, path->address) ? SOURCE_CODE : SOURCE_JUMP, 0);
    return exit_rule(code, path, SOURCE_CODE,
                     enters_resolver(code, path->address) ? 2 * code->arch->word_size : 0);
}

/* A guess that undoes more of a frame is less likely to have taken a jump table for a tail call. */
static bool is_better_guess(struct rule rule, struct rule best)
{
    if (rule.kind > RULE_FP || best.kind > RULE_FP)
        return rule.kind < best.kind;
    return rule.kind > best.kind || (rule.kind == best.kind && rule.cfa_offset > best.cfa_offset);
}

/* After a jump table comes one of its cases. After a tail call comes another function, whose
 * return gives the same answer as the tail call did. */
static void guess_past_jump(struct trace *trace, struct path *path)
{
    path->guessed = true;
    path->address += code_decode(trace->code, path->address).size;
    trace_postpone(trace, path);
}

struct rule trace_to_exit(struct code *code, uint64_t address, bool caller)
{
    __attribute__((cleanup(trace_end))) struct trace trace;
    struct path path = trace_begin(&trace, code, address);
    if (caller) {
        path.sp_at_call = path.registers[code->arch->sp];
        path.callee = code_callee(code, address);
        path_clobber(&path, code->arch->link ? register_bit(code->arch->link) : 0);
    }
    struct rule best = rule_of_kind(RULE_NONE);
    do {
        enum flow flow;
        while ((flow = trace_advance(&trace, &path)) < FLOW_INDIRECT_JUMP)
            continue;
        if (flow == FLOW_STOP)
            continue;
        struct rule rule =
            flow == FLOW_RETURN ? exit_rule(code, &path, SOURCE_CODE, 0) : jump_rule(code, &path);
        if (path.guessed)
            rule.source = SOURCE_JUMP;
        if (rule_is_traced(rule))
            return rule;
        if (is_better_guess(rule, best))
            best = rule;
        if (flow == FLOW_INDIRECT_JUMP && !path.guessed)
            guess_past_jump(&trace, &path);
    } while (trace_take_pending(&trace, &path));
    return trace_out_of_time(&trace) ? rule_of_kind(RULE_WOULD_BLOCK) : best;
}

/* On arm64, _start ends by calling abort straight after its last call, and another function
 * follows. */
static bool follows_two_calls(struct code *code, uint64_t address)
{
    return code->arch->link && code_follows_call(code, address) &&
           code_follows_call(code, address - code->arch->direct_call_size);
}

bool trace_from_entry(struct code *code, uint64_t entry, uint64_t address)
{
    __attribute__((cleanup(trace_end))) struct trace trace;
    struct path path = trace_begin(&trace, code, entry);
    trace.steps_left = ENTRY_STEPS;
    bool reached = false;
    do {
        enum flow flow = FLOW_NEXT;
        reached |= path.address == address;
        if (follows_two_calls(code, path.address))
            continue;
        /* musl's _start is followed by the function that it calls. */
        while (flow < FLOW_INDIRECT_JUMP && path.address != path.callee) {
            reached |= path.address == address;
            flow = trace_advance(&trace, &path);
        }
        if (flow == FLOW_RETURN) /* some linkers give a library its first function as entry */
            return false;
    } while (trace_take_pending(&trace, &path));
    return reached;
}

bool trace_ends_thread(struct code *code, uint64_t address)
{
    enum { SHORTEST_EXIT_CALL = 3, LONGEST_EXIT_CALL = 6 };
    if (code->arch->exit_call)
        return code_word(code, address) == code->arch->exit_call;
    for (int count = 0; count <= LONGEST_EXIT_CALL; count++) {
        struct instruction instruction = code_decode(code, address);
        if (instruction.flow != FLOW_NEXT)
            return instruction.flow == FLOW_STOP && count >= SHORTEST_EXIT_CALL;
        address += instruction.size;
    }
    return false;
}

/* Takes up the code after the lowest dead end below `limit`, as a jump table might. */
static bool take_unreached(struct trace *trace, uint64_t *from, uint64_t limit)
{
    while (*from < limit && trace_visited(trace, *from))
        *from += MAX(code_decode(trace->code, *from).size, 1);
    return trace->steps_left && *from <= limit && !trace_visited(trace, *from);
}

struct rule trace_frame_size(struct code *code, uint64_t prologue, uint64_t address)
{
    const struct arch *arch = code->arch;
    __attribute__((cleanup(trace_end))) struct trace trace;
    struct path path = trace_begin(&trace, code, prologue), at_switch = {};
    struct rule answer = rule_of_kind(RULE_NONE);
    const struct value *sp = &path.registers[arch->sp], *fp = &path.registers[arch->fp];
    for (uint64_t unreached = prologue;;) {
        /* A path is of interest until it gives up its frame pointer. */
        for (enum flow flow = FLOW_NEXT; flow < FLOW_INDIRECT_JUMP && fp->kind == SUM;) {
            bool framed = fp->base == arch->sp;
            if (sp->base != arch->sp) /* alloca or realignment, on any path */
                return rule_of_kind(RULE_NONE);
            if (framed && path.address == address && answer.kind == RULE_NONE)
                answer =
                    rule_with_offsets(RULE_SP, SOURCE_CODE, (int64_t)fp->offset - sp->offset, 0, 0);
            flow = trace_advance(&trace, &path);
            if (framed && flow == FLOW_INDIRECT_JUMP)
                at_switch = path;
            if (framed && fp->base != arch->sp)
                break;
        }
        if (trace_take_pending(&trace, &path))
            continue;
        if (!at_switch.address || !take_unreached(&trace, &unreached, address))
            break;
        path = at_switch;
        path.address = unreached;
    }
    if (!trace.steps_left)
        return rule_of_kind(trace_out_of_time(&trace) ? RULE_WOULD_BLOCK : RULE_NONE);
    return answer;
}
