/* Runs code symbolically, to learn where a frame without CFI keeps its return address. */
#include "code.h"

#include "stack.h"

/* Instructions to follow: within the time of a walk that may not block, and at most. */
enum { QUICK_STEPS = 400, MAX_STEPS = 8000, ENTRY_STEPS = 200, PLAIN_STEPS = 128 };
enum { MAX_STORES = 6 };
/* The base that sp counts from once it has been moved by an unknown amount. */
enum { MOVED_SP = ARCH_MAX_REGISTERS };

/* A value in terms of the registers at the start of the trace. */
struct value {
    enum __attribute__((packed)) { OPAQUE, SUM, LOADED } kind; /* LOADED: the word at the sum */
    uint8_t base;
    int32_t offset;
};

/* One way through the code. */
struct path {
    uint64_t address;
    struct value registers[ARCH_MAX_REGISTERS];
    struct store {
        struct value slot, content;
    } stores[MAX_STORES], latest;
    size_t store_count;
    struct value sp_at_call; /* the highest at any call */
    uint64_t callee;         /* that call's target, or 0 */
    bool sp_from_fp;         /* sp was reloaded out of the frame that the frame pointer points to */
};

struct trace {
    struct code *code;
    GQueue pending;      /* of struct path, with the fewest calls first: a call may never return */
    GHashTable *visited; /* addresses */
    unsigned steps_left;
};

static bool same_value(struct value a, struct value b)
{
    return a.kind != OPAQUE && a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static struct value plus(struct value value, int64_t offset)
{
    if (offset != 0 &&
        (value.kind != SUM || __builtin_add_overflow(value.offset, offset, &value.offset)))
        value.kind = OPAQUE;
    return value;
}

static struct value *stored_at(struct path *path, struct value slot)
{
    for (size_t i = 0; i < path->store_count; i++)
        if (same_value(path->stores[i].slot, slot))
            return &path->stores[i].content;
    return NULL;
}

/* Only saves of the frame pointer and the link register are kept for long. */
static void store(const struct arch *arch, struct path *path, uint8_t reg, struct value slot)
{
    struct value *content = stored_at(path, slot);
    bool wanted = reg == arch->fp || (arch->link && reg == arch->link);
    path->latest = (struct store){slot, path->registers[reg]};
    if (!content && wanted && slot.kind == SUM && path->store_count < MAX_STORES &&
        (slot.base == arch->sp || slot.base == arch->fp)) {
        path->stores[path->store_count].slot = slot;
        content = &path->stores[path->store_count++].content;
    }
    if (content)
        *content = path->registers[reg];
}

static struct value load(struct path *path, struct value slot)
{
    const struct value *content =
        same_value(path->latest.slot, slot) ? &path->latest.content : stored_at(path, slot);
    slot.kind = slot.kind == SUM ? LOADED : OPAQUE;
    return content ? *content : slot;
}

static void clobber(struct path *path, uint64_t registers)
{
    for (; registers; registers &= registers - 1)
        path->registers[__builtin_ctzll(registers)].kind = OPAQUE;
}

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

static void apply(const struct arch *arch, struct path *path, const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        struct value sum = plus(path->registers[effect->base], effect->offset);
        if (effect->kind == EFFECT_STORE)
            store(arch, path, effect->reg, sum);
        else
            path->registers[effect->reg] = effect->kind == EFFECT_LOAD ? load(path, sum) : sum;
    }
    clobber(path, instruction->clobbered);
    struct value *sp = &path->registers[arch->sp];
    if (sp->kind != SUM) {
        path->sp_from_fp |= sp->kind == LOADED && sp->base == arch->fp && sp->offset < 0;
        path->latest.slot.kind = path->sp_at_call.kind = OPAQUE;
        *sp = (struct value){SUM, MOVED_SP, 0};
    }
    if (instruction->flow == FLOW_CALL) {
        clobber(path, (register_bit(arch->register_count) - 1) & ~arch->preserved &
                          ~register_bit(arch->sp));
        if (path->sp_at_call.kind != SUM || sp->base != path->sp_at_call.base ||
            sp->offset > path->sp_at_call.offset) {
            path->sp_at_call = *sp;
            path->callee = instruction->target;
        }
    }
}

static struct path trace_begin(struct trace *trace, struct code *code, uint64_t address)
{
    *trace = (struct trace){.code = code,

                            .visited = g_hash_table_new(NULL, NULL),
                            .steps_left = code->may_block ? MAX_STEPS : QUICK_STEPS};
    struct path path = {.address = address};
    for (uint8_t i = 0; i < code->arch->register_count; i++)
        path.registers[i] = (struct value){SUM, i, 0};
    return path;
}

static void trace_end(struct trace *trace)
{
    g_queue_clear_full(&trace->pending, g_free);
    g_hash_table_unref(trace->visited);
}

/* A path that has lost track of sp must not block one that has not. */
static void *visit_key(uint64_t address, bool moved_sp)
{
    return GSIZE_TO_POINTER(address << 1 | moved_sp);
}

/* Runs one instruction, leaving for later the other side of a branch, and what follows a call.
 * After a return or an indirect jump the address stays. Gives FLOW_STOP when the path is done. */
static enum flow advance(struct trace *trace, struct path *path)
{
    bool moved_sp = path->registers[trace->code->arch->sp].base == MOVED_SP;
    if (!trace->steps_left || !g_hash_table_add(trace->visited, visit_key(path->address, moved_sp)))
        return FLOW_STOP;
    trace->steps_left--;
    struct instruction instruction = code_decode(trace->code, path->address);
    apply(trace->code->arch, path, &instruction);
    uint64_t next = path->address + instruction.size;
    if (instruction.flow == FLOW_BRANCH) {
        path->address = instruction.target;
        g_queue_push_head(&trace->pending, g_memdup2(path, sizeof *path));
    }
    if (instruction.flow < FLOW_INDIRECT_JUMP)
        path->address = instruction.flow == FLOW_JUMP ? instruction.target : next;
    if (instruction.flow != FLOW_CALL)
        return instruction.flow;
    g_queue_push_tail(&trace->pending, g_memdup2(path, sizeof *path));
    return FLOW_STOP;
}

static bool take_pending(struct trace *trace, struct path *path)
{
    g_autofree struct path *next = trace->steps_left ? g_queue_pop_head(&trace->pending) : NULL;
    if (next)
        *path = *next;
    return next;
}

static bool out_of_time(const struct trace *trace)
{
    return !trace->steps_left && !trace->code->may_block;
}

/* The offset for a struct rule, of a register that has this value when the frame is left. */
static bool saved_offset(struct value value, uint8_t reg, struct value cfa, int64_t *offset)
{
    *offset = value.kind == LOADED ? (int64_t)value.offset - cfa.offset : 0;
    if (value.kind == LOADED)
        return value.base == cfa.base && *offset < 0;
    return same_value(value, (struct value){SUM, reg, 0});
}

/* The rule for a path that now leaves its frame, with `extra` bytes on top of the return address.
 */
static struct rule exit_rule(struct code *code, struct path *path, enum rule_source source,
                             int64_t extra)
{
    const struct arch *arch = code->arch;
    struct value sp = plus(path->registers[arch->sp], extra), fp = path->registers[arch->fp];
    struct value ra = arch->link ? path->registers[arch->link] : load(path, sp);
    /* Where calls push, the frame ends at its return address, even if the code then moves that. */
    struct value cfa =
        arch->link ? sp
                   : plus((struct value){ra.kind == LOADED ? SUM : OPAQUE, ra.base, ra.offset},
                          arch->word_size);
    bool fp_kept = same_value(fp, (struct value){SUM, arch->fp, 0});

    /* The path may have run past a call that never returns, into the next function. That looks
     * like a call from an empty frame. */
    if (same_value(sp, path->sp_at_call) && !surely_returns(code, path->callee))
        return rule_of_kind(RULE_NONE);
    if (!arch->link &&
        (same_value(fp, (struct value){LOADED, arch->fp, 0}) || (fp_kept && path->sp_from_fp))) {
        struct rule rule = rule_of_linked_frame(arch);
        rule.moves_sp = !same_value(sp, (struct value){SUM, arch->fp, arch->word_size});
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
    rule.moves_sp = !arch->link && !same_value(plus(sp, arch->word_size), cfa);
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

static struct rule jump_rule(struct code *code, struct path *path)
{
    if (!code->table || !table_in_plt(code->table, path->address))
        return exit_rule(code, path, SOURCE_JUMP, 0);
    return exit_rule(code, path, SOURCE_CODE,
                     enters_resolver(code, path->address) ? 2 * code->arch->word_size : 0);
}

struct rule trace_to_exit(struct code *code, uint64_t address, bool caller)
{
    __attribute__((cleanup(trace_end))) struct trace trace;
    struct path path = trace_begin(&trace, code, address);
    if (caller) {
        path.sp_at_call = path.registers[code->arch->sp];
        path.callee = code_callee(code, address);
        clobber(&path, code->arch->link ? register_bit(code->arch->link) : 0);
    }
    struct rule best = rule_of_kind(RULE_NONE);
    do {
        enum flow flow;
        while ((flow = advance(&trace, &path)) < FLOW_INDIRECT_JUMP)
            continue;
        if (flow == FLOW_STOP)
            continue;
        struct rule rule =
            flow == FLOW_RETURN ? exit_rule(code, &path, SOURCE_CODE, 0) : jump_rule(code, &path);
        if (rule_is_traced(rule))
            return rule;
        if (rule.kind < best.kind && best.kind >= RULE_ELSEWHERE) /* the first with offsets wins */
            best = rule;
    } while (take_pending(&trace, &path));
    return out_of_time(&trace) ? rule_of_kind(RULE_WOULD_BLOCK) : best;
}

bool trace_from_entry(struct code *code, uint64_t entry, uint64_t address)
{
    __attribute__((cleanup(trace_end))) struct trace trace;
    struct path path = trace_begin(&trace, code, entry);
    trace.steps_left = ENTRY_STEPS;
    bool reached = false;
    do {
        enum flow flow;
        do
            reached |= path.address == address;
        while ((flow = advance(&trace, &path)) < FLOW_INDIRECT_JUMP);
        if (flow == FLOW_RETURN) /* some linkers give a library its first function as entry */
            return false;
    } while (take_pending(&trace, &path));
    return reached;
}

bool trace_ends_thread(struct code *code, uint64_t address)
{
    enum { SHORTEST_EXIT_CALL = 3, LONGEST_EXIT_CALL = 6 };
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
    while (*from < limit && g_hash_table_contains(trace->visited, visit_key(*from, false)))
        *from += MAX(code_decode(trace->code, *from).size, 1);
    return trace->steps_left && *from <= limit &&
           !g_hash_table_contains(trace->visited, visit_key(*from, false));
}

struct rule trace_frame_size(struct code *code, uint64_t prologue, uint64_t address)
{
    const struct arch *arch = code->arch;
    __attribute__((cleanup(trace_end))) struct trace trace;
    struct path path = trace_begin(&trace, code, prologue), at_switch = {0};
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
            flow = advance(&trace, &path);
            if (framed && flow == FLOW_INDIRECT_JUMP)
                at_switch = path;
            if (framed && fp->base != arch->sp)
                break;
        }
        if (take_pending(&trace, &path))
            continue;
        if (!at_switch.address || !take_unreached(&trace, &unreached, address))
            break;
        path = at_switch;
        path.address = unreached;
    }
    if (!trace.steps_left)
        return rule_of_kind(out_of_time(&trace) ? RULE_WOULD_BLOCK : RULE_NONE);
    return answer;
}
