/* What can be proved about a frame from the instructions alone. */
#pragma once

#include "table.h"

/* Machine code: a file's at link-time addresses or, with no table, a process's own. */
struct code {
    const struct arch *arch;
    const struct unwind_table *table;
    const struct unwind_input *input;
    bool may_block;
    bool unreadable; /* the process refused a read */
    struct span window;
    uint8_t buffer[1024];
};

void code_init_file(struct code *code, const struct unwind_table *table, bool may_block);
void code_init_process(struct code *code, const struct unwind_input *input);

/* Up to ARCH_MAX_INSTRUCTION bytes, which last until the next call. `size` is lowered to what there
 * is. */
const uint8_t *code_bytes(struct code *code, uint64_t address, size_t *size);
/* The next eight bytes, or 0. */
uint64_t code_word(struct code *code, uint64_t address);
struct instruction code_decode(struct code *code, uint64_t address);
bool code_follows_call(struct code *code, uint64_t address);
/* The target of the direct call that returns to an address, or 0. */
uint64_t code_callee(struct code *code, uint64_t address);
/* A RULE_SIGRETURN if the address is in the code that a signal handler returns to. */
struct rule code_sigreturn_rule(struct code *code, uint64_t address);

/* Follows the code from an address to where it leaves its frame. */
struct rule trace_to_exit(struct code *code, uint64_t address, bool caller);
/* Whether the program's entry point gets to the address without entering a call. */
bool trace_from_entry(struct code *code, uint64_t entry, uint64_t address);
/* Whether all that is left is a few plain instructions and a trap, as at the end of clone. */
bool trace_ends_thread(struct code *code, uint64_t address);
/* Follows a function from its prologue, for the answer to ASK_FP_FROM_SP. */
struct rule trace_frame_size(struct code *code, uint64_t prologue, uint64_t address);

/* The rule for an address in a Go program on x86, given that of its CFI or RULE_NONE. */
struct rule go_rule(struct code *code, uint64_t address, bool caller, struct rule described);

/* For a leaf on arm64: `described`, unless an instruction in its row of CFI has made it untrue. */
struct rule rule_past_lagging_cfi(struct code *code, uint64_t row_start, uint64_t address,
                                  struct rule described);
