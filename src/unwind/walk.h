/* The state of a walk, shared by the ways of taking a step. */
#pragma once

#include "stack.h"
#include "table.h"

struct walk {
    struct unwinder *unwinder;
    const struct unwind_input *input;
    const struct arch *arch;
    enum unwind_method method;
    struct stack stack;
    struct registers registers;
    const struct code_region *region; /* holds the pc */
    bool caller;                      /* the pc is a return address */
    bool all_registers;               /* recover every register, and not only sp and fp */
    bool wants_all_registers;
    size_t count;        /* of frames */
    size_t sp_unsure_at; /* the count at a frame whose callee may have moved sp */
    size_t doubted;      /* the count at a frame whose CFI proved wrong, or 0 */
    enum unwind_end end;
};

struct jit_rules;
struct libunwind;

/* Where an earlier walk on the same stack found its frames. The outer ones will be there again. */
enum { TRAIL_BITS = 4, TRAIL_LENGTH = 126 };
struct trail {
    size_t length;
    uint32_t slots[TRAIL_LENGTH]; /* the low half of each return address's address */
};

struct unwinder {
    enum unwind_method method;
    struct trail trails[1 << TRAIL_BITS];
    struct frame *frames;
    size_t capacity;
    uint64_t walks;
    const struct module *jit; /* the JIT code that was last seen */
    uint64_t jit_links;       /* how many of its frames in a row were linked without needing it */
    struct jit_rules *jit_rules; /* made on first use, as is the next */
    struct libunwind *libunwind;
};

/* Returns false, so that a step can write `return walk_stop(...)`. */
static inline bool walk_stop(struct walk *walk, enum unwind_end end)
{
    walk->end = end;
    return false;
}

/* Stops because the stack copy lacks the word that was last asked for. */
bool walk_stop_at_missed_word(struct walk *walk);
/* The region of a return address, which loses its signature if it has one. */
const struct code_region *walk_find_caller(const struct walk *walk, uint64_t *address);
/* Sets the region for a new pc, or stops. */
bool walk_find_region(struct walk *walk);
struct rule walk_rule(struct walk *walk);
/* For a frame with CFI: a RULE_SP whose cfa_offset leads to the frame pointer, if the code tells.
 */
struct rule walk_fp_from_sp(const struct walk *walk);
/* Adds the current frame to the result. Gives its rule, or stops if there is nowhere to go. */
bool walk_enter_frame(struct walk *walk, struct rule *rule);

/* Each step moves the walk to the caller, or returns false with the reason in walk->end. */

/* By a RULE_SP or RULE_FP. */
bool step_by_offsets(struct walk *walk, struct rule rule);
/* By any rule that does not come from trusted CFI, with checks on the result. */
bool step_by_inference(struct walk *walk, struct rule rule);

/* Whether the current frame is a caller, made by a JIT that links all of its frames. */
bool in_linking_jit(const struct walk *walk);
/* By CFI that has just missed a word below sp, which the kernel never copies. */
bool step_over_red_zone(struct walk *walk, Dwarf_Frame *row);

/* Past the end of the copy, adds the frames of the kernel's chain that are certain. */
void follow_chain(struct walk *walk, struct rule rule);

struct rule jit_rule(struct walk *walk);

void libunwind_walk(struct walk *walk);
void libunwind_destroy(struct libunwind *self);
