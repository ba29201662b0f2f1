/* Runs machine code symbolically, down both sides of each branch. */
#pragma once

#include "code.h"

enum { MAX_STORES = 6 };
/* The base that sp counts from once it has been moved by an unknown amount. */
enum { MOVED_SP = ARCH_MAX_REGISTERS };

/* A value in terms of the registers at the start of the trace. */
struct value {
    enum : uint8_t { OPAQUE, SUM, LOADED } kind; /* LOADED: the word at the sum */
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
    bool guessed;            /* it went on after an indirect jump */
    bool sp_from_fp;         /* sp was reloaded out of the frame that the frame pointer points to */
};

struct trace {
    struct code *code;
    GQueue pending;      /* of struct path, with the fewest calls first: a call may never return */
    GHashTable *visited; /* addresses */
    unsigned steps_left;
};

bool value_same(struct value a, struct value b);
struct value value_plus(struct value value, int64_t offset);
struct value path_load(struct path *path, struct value slot);
void path_clobber(struct path *path, uint64_t registers);
struct path trace_begin(struct trace *trace, struct code *code, uint64_t address);
void trace_end(struct trace *trace);
/* Runs one instruction, leaving for later the other side of a branch, and what follows a call.
 * After a return or an indirect jump the address stays. Gives FLOW_STOP when the path is done. */
enum flow trace_advance(struct trace *trace, struct path *path);
bool trace_take_pending(struct trace *trace, struct path *path);
bool trace_out_of_time(const struct trace *trace);
void trace_postpone(struct trace *trace, const struct path *path);
bool trace_visited(const struct trace *trace, uint64_t address);
