/* The meaning of one row of CFI. */
#pragma once

#include "rule.h"
#include "stack.h"

#include <elfutils/libdw.h>

/* The row as a RULE_SP, RULE_FP or RULE_ROOT where it is that simple, or else RULE_GENERAL. */
struct rule cfi_reduce(const struct arch *arch, Dwarf_Frame *row);
/* The bytes of a frame that lie above its CFA. glibc's lazy resolver for arm64 leaves out the two
 * words that the PLT pushed. */
uint64_t cfi_omitted_size(const struct arch *arch, Dwarf_Frame *row);

/* What a DWARF expression can see. */
struct expression_context {
    const struct registers *registers;
    struct stack *stack;
    uint64_t cfa;
};

/* Fails on an unknown register, a word outside the stack copy, or an operation with no place in
 * CFI. */
bool expression_evaluate(const struct expression_context *context, const Dwarf_Op *ops,
                         size_t count, uint64_t *result);

/* Replaces the registers by the caller's, or fails and leaves them. `interrupted` says that the
 * row is a signal frame's, so that the new pc is not a return address. */
bool cfi_step(const struct arch *arch, Dwarf_Frame *row, struct stack *stack,
              struct registers *registers, bool *interrupted);
