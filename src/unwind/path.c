#include "path.h"

#include <stdckdint.h>

/* Instructions to follow: within the time of a walk that may not block, and at most. */
enum { QUICK_STEPS = 400, MAX_STEPS = 8000 };

bool value_same(struct value a, struct value b)
{
    return a.kind != OPAQUE && a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

struct value value_plus(struct value value, int64_t offset)
{
    if (offset != 0 && (value.kind != SUM || ckd_add(&value.offset, value.offset, offset)))
        value.kind = OPAQUE;
    return value;
}

static struct value *stored_at(struct path *path, struct value slot)
{
    for (size_t i = 0; i < path->store_count; i++)
        if (value_same(path->stores[i].slot, slot))
            return &path->stores[i].content;
    return nullptr;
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

struct value path_load(struct path *path, struct value slot)
{
    const struct value *content =
        value_same(path->latest.slot, slot) ? &path->latest.content : stored_at(path, slot);
    slot.kind = slot.kind == SUM ? LOADED : OPAQUE;
    return content ? *content : slot;
}

void path_clobber(struct path *path, uint64_t registers)
{
    for (; registers; registers &= registers - 1)
        path->registers[__builtin_ctzll(registers)].kind = OPAQUE;
}

static void apply(const struct arch *arch, struct path *path, const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        struct value sum = value_plus(path->registers[effect->base], effect->offset);
        if (effect->kind == EFFECT_STORE)
            store(arch, path, effect->reg, sum);
        else
            path->registers[effect->reg] = effect->kind == EFFECT_LOAD ? path_load(path, sum) : sum;
    }
    path_clobber(path, instruction->clobbered);
    struct value *sp = &path->registers[arch->sp];
    if (sp->kind != SUM) {
        path->sp_from_fp |= sp->kind == LOADED && sp->base == arch->fp && sp->offset < 0;
        path->latest.slot.kind = path->sp_at_call.kind = OPAQUE;
        *sp = (struct value){SUM, MOVED_SP, 0};
    }
    if (instruction->flow == FLOW_CALL) {
        path_clobber(path, (register_bit(arch->register_count) - 1) & ~arch->preserved &
                               ~register_bit(arch->sp));
        if (path->sp_at_call.kind != SUM || sp->base != path->sp_at_call.base ||
            sp->offset > path->sp_at_call.offset) {
            path->sp_at_call = *sp;
            path->callee = instruction->target;
        }
    }
}

struct path trace_begin(struct trace *trace, struct code *code, uint64_t address)
{
    *trace = (struct trace){.code = code,

                            .visited = g_hash_table_new(nullptr, nullptr),
                            .steps_left = code->may_block ? MAX_STEPS : QUICK_STEPS};
    struct path path = {.address = address};
    for (uint8_t i = 0; i < code->arch->register_count; i++)
        path.registers[i] = (struct value){SUM, i, 0};
    return path;
}

void trace_end(struct trace *trace)
{
    g_queue_clear_full(&trace->pending, g_free);
    g_hash_table_unref(trace->visited);
}

/* A path that has lost track of sp must not block one that has not. */
static void *visit_key(uint64_t address, bool moved_sp)
{
    return GSIZE_TO_POINTER(address << 1 | moved_sp);
}

enum flow trace_advance(struct trace *trace, struct path *path)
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
    trace_postpone(trace, path);
    return FLOW_STOP;
}

bool trace_take_pending(struct trace *trace, struct path *path)
{
    g_autofree struct path *next = trace->steps_left ? g_queue_pop_head(&trace->pending) : nullptr;
    if (next)
        *path = *next;
    return next;
}

bool trace_out_of_time(const struct trace *trace)
{
    return !trace->steps_left && !trace->code->may_block;
}

void trace_postpone(struct trace *trace, const struct path *path)
{
    g_queue_push_tail(&trace->pending, g_memdup2(path, sizeof *path));
}

bool trace_visited(const struct trace *trace, uint64_t address)
{
    return g_hash_table_contains(trace->visited, visit_key(address, false));
}
