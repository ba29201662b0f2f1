/* The part of DWARF's expression language that CFI uses. libdw decodes it but does not run it. */
#include "cfi.h"

#include <dwarf.h>

enum { MAX_DEPTH = 32 };

struct machine {
    uint64_t values[MAX_DEPTH];
    size_t depth;
    bool failed;
};

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == MAX_DEPTH)
        machine->failed = true;
    else
        machine->values[machine->depth++] = value;
}

static uint64_t peek(struct machine *machine, uint64_t below_top)
{
    if (below_top < machine->depth)
        return machine->values[machine->depth - 1 - below_top];
    machine->failed = true;
    return 0;
}

static uint64_t pop(struct machine *machine)
{
    uint64_t value = peek(machine, 0);
    machine->depth -= machine->depth > 0;
    return value;
}

static void push_register(struct machine *machine, const struct expression_context *context,
                          uint64_t number, uint64_t offset)
{
    if (registers_have(context->registers, number))
        push(machine, context->registers->values[number] + offset);
    else
        machine->failed = true;
}

static void push_word_at(struct machine *machine, struct stack *stack, uint64_t address)
{
    uint64_t word = stack->lent_word;
    if (!address || address != stack->lent_address)
        machine->failed |= !stack_read(stack, address, &word);
    push(machine, word);
}

static void run_binary(struct machine *machine, uint8_t atom)
{
    uint64_t right = pop(machine), left = pop(machine);
    switch (atom) {
    case DW_OP_plus:
        return push(machine, left + right);
    case DW_OP_minus:
        return push(machine, left - right);
    case DW_OP_mul:
        return push(machine, left * right);
    case DW_OP_and:
        return push(machine, left & right);
    case DW_OP_or:
        return push(machine, left | right);
    case DW_OP_xor:
        return push(machine, left ^ right);
    case DW_OP_shl:
        return push(machine, right < 64 ? left << right : 0);
    case DW_OP_shr:
        return push(machine, right < 64 ? left >> right : 0);
    case DW_OP_eq:
    case DW_OP_ne:
        return push(machine, (left == right) == (atom == DW_OP_eq));
    case DW_OP_lt:
    case DW_OP_ge:
        return push(machine, ((int64_t)left < (int64_t)right) == (atom == DW_OP_lt));
    case DW_OP_gt:
    case DW_OP_le:
        return push(machine, ((int64_t)left > (int64_t)right) == (atom == DW_OP_gt));
    case DW_OP_swap:
        push(machine, right);
        return push(machine, left);
    default:
        machine->failed = true;
    }
}

static void run(struct machine *machine, const struct expression_context *context,
                const Dwarf_Op *op)
{
    switch (op->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(machine, (uint64_t)op->atom - DW_OP_lit0);
    case DW_OP_const1u ... DW_OP_consts:
        return push(machine, op->number);
    case DW_OP_breg0 ... DW_OP_breg31:
        return push_register(machine, context, (uint64_t)op->atom - DW_OP_breg0, op->number);
    case DW_OP_bregx:
        return push_register(machine, context, op->number, op->number2);
    case DW_OP_regx:
        return push_register(machine, context, op->number, 0);
    case DW_OP_call_frame_cfa:
        return push(machine, context->cfa);
    case DW_OP_plus_uconst:
        return push(machine, pop(machine) + op->number);
    case DW_OP_neg:
        return push(machine, -pop(machine));
    case DW_OP_not:
        return push(machine, ~pop(machine));
    case DW_OP_dup:
    case DW_OP_over:
        return push(machine, peek(machine, op->atom == DW_OP_over));
    case DW_OP_pick:
        return push(machine, peek(machine, op->number));
    case DW_OP_drop:
        pop(machine);
        return;
    case DW_OP_deref:
        return push_word_at(machine, context->stack, pop(machine));
    case DW_OP_nop:
    case DW_OP_stack_value:
        return;
    default:
        return run_binary(machine, op->atom);
    }
}

bool expression_evaluate(const struct expression_context *context, const Dwarf_Op *ops,
                         size_t count, uint64_t *result)
{
    struct machine machine;
    machine.depth = 0;
    machine.failed = false;
    for (size_t i = 0; i < count && !machine.failed; i++)
        run(&machine, context, &ops[i]);
    *result = pop(&machine) & (context->stack->word_size == 4 ? UINT32_MAX : UINT64_MAX);
    return !machine.failed;
}
