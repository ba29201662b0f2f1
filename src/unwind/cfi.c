#include "cfi.h"

#include <dwarf.h>

/* Where the caller's value of a register is. */
struct location {
    enum { UNDEFINED, UNCHANGED, IN_MEMORY, COMPUTED } kind;
    Dwarf_Op *ops;
    size_t count;
    Dwarf_Op storage[3];
};

static void locate(Dwarf_Frame *row, int number, struct location *out)
{
    if (dwarf_frame_register(row, number, out->storage, &out->ops, &out->count) != 0) {
        out->kind = UNDEFINED;
    } else if (out->count == 0) {
        out->kind = out->ops ? UNDEFINED : UNCHANGED;
    } else {
        uint8_t last = out->ops[out->count - 1].atom;
        out->kind = last == DW_OP_stack_value || last == DW_OP_regx ? COMPUTED : IN_MEMORY;
    }
}

/* Whether the location fits a struct rule's offset. */
static bool as_offset(const struct location *location, int64_t *offset)
{
    *offset = 0;
    if (location->kind != IN_MEMORY)
        return location->kind == UNCHANGED;
    if (location->count != 2 || location->ops[0].atom != DW_OP_call_frame_cfa ||
        location->ops[1].atom != DW_OP_plus_uconst)
        return false;
    *offset = (int64_t)location->ops[1].number;
    return *offset < 0;
}

/* The caller's sp is the CFA, except in code that switches stacks, such as longjmp. */
static bool has_own_rule(Dwarf_Frame *row, int sp)
{
    struct location location;
    locate(row, sp, &location);
    return location.kind == IN_MEMORY || (location.kind == COMPUTED && location.count != 2);
}

struct rule cfi_reduce(const struct arch *arch, Dwarf_Frame *row)
{
    bool signal;
    int column = dwarf_frame_info(row, nullptr, nullptr, &signal);
    struct location ra, fp;
    locate(row, column, &ra);
    if (ra.kind == UNDEFINED)
        return rule_of_kind(RULE_ROOT);
    locate(row, arch->fp, &fp);

    struct rule general = rule_of_kind(RULE_GENERAL);
    general.planted = signal;
    Dwarf_Op *cfa;
    size_t count;
    int64_t ra_offset, fp_offset;
    if (signal || dwarf_frame_cfa(row, &cfa, &count) != 0 || count != 1 ||
        cfa->atom != DW_OP_bregx || (cfa->number != arch->sp && cfa->number != arch->fp) ||
        !as_offset(&ra, &ra_offset) || !as_offset(&fp, &fp_offset) ||
        (ra_offset == 0 && (!arch->link || column != arch->link)))
        return general;
    if (has_own_rule(row, arch->sp))
        return general;
    struct rule rule = rule_with_offsets(cfa->number == arch->sp ? RULE_SP : RULE_FP, SOURCE_CFI,
                                         (int64_t)cfa->number2, fp_offset, ra_offset);
    return rule.kind == RULE_NONE ? general : rule;
}

struct step {
    const struct arch *arch;
    Dwarf_Frame *row;
    struct expression_context context;
    bool signal;
};

static bool current_value(const struct step *step, int number, uint64_t *value)
{
    if (!registers_have(step->context.registers, (uint64_t)number))
        return false;
    *value = step->context.registers->values[number];
    return true;
}

/* Compilers leave a register's rule in force after the epilogue has restored it. Its slot is then
 * below sp or, if the rule counts from the restored frame pointer, anywhere at all. */
static bool already_restored(const struct step *step, const struct location *location,
                             uint64_t slot)
{
    bool from_fp = location->count == 2 && location->ops[1].atom == DW_OP_breg0 + step->arch->fp;
    return !step->signal && (slot < step->context.registers->values[step->arch->sp] ||
                             (from_fp && slot >= step->context.cfa));
}

static bool recover(const struct step *step, int number, uint64_t *value)
{
    struct location location;
    locate(step->row, number, &location);
    /* libdw calls an unmentioned rbx undefined. And if a caller's CFI relies on a scratch register,
     * its compiler knew that the callee leaves it alone. */
    if (location.kind == UNDEFINED || location.kind == UNCHANGED)
        return current_value(step, number, value);
    if (!expression_evaluate(&step->context, location.ops, location.count, value))
        return false;
    if (location.kind == COMPUTED)
        return true;
    if (already_restored(step, &location, *value))
        return current_value(step, number, value);
    return stack_read(step->context.stack, *value, value);
}

uint64_t cfi_omitted_size(const struct arch *arch, Dwarf_Frame *row)
{
    bool signal;
    struct location ra;
    int64_t offset;
    locate(row, dwarf_frame_info(row, nullptr, nullptr, &signal), &ra);
    if (!arch->link || signal || as_offset(&ra, &offset) || offset <= 0)
        return 0;
    return (uint64_t)offset + arch->word_size;
}

bool cfi_step(const struct arch *arch, Dwarf_Frame *row, struct stack *stack,
              struct registers *registers, bool *interrupted)
{
    struct step step = {.arch = arch, .row = row, .context = {registers, stack, 0}};
    int column = dwarf_frame_info(row, nullptr, nullptr, &step.signal);
    /* On x86 the column after the general registers is the pc, and expressions read it. */
    if (!arch->link)
        registers_set(registers, arch->register_count, registers->pc);

    Dwarf_Op *ops;
    size_t count;
    struct registers caller = {};
    if (dwarf_frame_cfa(row, &ops, &count) != 0 ||
        !expression_evaluate(&step.context, ops, count, &step.context.cfa))
        return false;
    if (!arch->link)
        registers->known &= ~register_bit(arch->register_count);
    if (!recover(&step, column, &caller.pc))
        return false;
    registers_set(&caller, arch->sp, step.context.cfa + cfi_omitted_size(arch, row));
    for (int number = 0; number < arch->register_count; number++) {
        uint64_t value;
        if (number != column && (number != arch->sp || has_own_rule(row, number)) &&
            recover(&step, number, &value))
            registers_set(&caller, (unsigned)number, value);
    }
    *registers = caller;
    *interrupted = step.signal;
    return true;
}
