/* Chooses the rule for an address in a file: from its CFI where there is some, else from its code.
 */
#include "cfi.h"
#include "code.h"

#include <stdlib.h>

struct described {
    struct rule rule;
    struct span span; /* the start can be too low after DW_CFA_restore_state */
};

static struct described describe(struct unwind_table *table, uint64_t address, bool may_block)
{
    struct row row = table_find_row(table, address, may_block);
    struct described out = {.rule = rule_of_kind(row.would_block ? RULE_WOULD_BLOCK : RULE_NONE)};
    if (!row.frame)
        return out;
    out.rule = cfi_reduce(table->arch, row.frame);
    if (row.from_go && out.rule.kind == RULE_SP && !table->arch->link)
        out.rule.source = SOURCE_GO;
    dwarf_frame_info(row.frame, &out.span.start, &out.span.end, nullptr);
    free(row.frame);
    return out;
}

static struct rule planted(struct rule rule)
{
    rule.planted = true;
    return rule;
}

static struct rule rule_without_cfi(struct code *code, uint64_t address, bool caller)
{
    struct rule rule = code_sigreturn_rule(code, address);
    if (rule.kind != RULE_NONE)
        return rule;
    /* Whoever makes a fiber or a goroutine puts an address under its first frame. */
    if (caller && !code_follows_call(code, address))
        return planted(rule_of_kind(RULE_ROOT));
    rule = code->table->is_go && !code->arch->link ? go_rule(code, address, caller, rule)
                                                   : trace_to_exit(code, address, caller);
    if (rule.kind <= RULE_FP && rule.source != SOURCE_JUMP)
        return rule;
    if ((caller && trace_ends_thread(code, address)) ||
        (code->table->entry && trace_from_entry(code, code->table->entry, address)))
        return rule_of_kind(RULE_ROOT);
    return rule;
}

/* For a return address with CFI, but no call before it. */
static struct rule rule_for_planted(struct unwind_table *table, struct code *code, uint64_t address,
                                    struct described before)
{
    struct rule rule = code_sigreturn_rule(code, address);
    if (rule.kind != RULE_NONE)
        return rule;
    struct described at = describe(table, address, code->may_block);
    /* Go returns to the second instruction of runtime.goexit, and preempts by faking a call. */
    bool goroutine = table->is_go && code_decode(code, before.span.start).flow == FLOW_PADDING &&
                     before.span.start + code_decode(code, before.span.start).size == address;
    bool fiber = !table->is_go && before.span.end == address &&
                 (at.rule.kind == RULE_NONE || rule_is_empty_frame(table->arch, at.rule));
    return planted(goroutine || fiber ? rule_of_kind(RULE_ROOT) : at.rule);
}

/* On arm64, the CFI of _start takes in a stub that jumps to main. */
static bool only_jumps(struct code *code, uint64_t address)
{
    struct instruction first = code_decode(code, address);
    return (first.flow == FLOW_PADDING ? code_decode(code, address + first.size) : first).flow ==
           FLOW_JUMP;
}

static struct rule rule_for(struct unwind_table *table, struct code *code, uint64_t address,
                            bool caller)
{
    struct described found = describe(table, address - caller, code->may_block);
    if (!caller && found.rule.kind == RULE_ROOT && table->arch->link && only_jumps(code, address))
        return rule_with_offsets(RULE_SP, SOURCE_CODE, 0, 0, 0);
    /* Linkers give the PLT no CFI, or one expression that is right for some layouts only. And the
     * CFI of a 32-bit _start takes in a function that it calls. */
    if (!caller &&
        ((found.rule.kind == RULE_ROOT && !table->arch->link) || table_in_plt(table, address))) {
        struct rule rule = trace_to_exit(code, address, false);
        if (rule.kind == RULE_SP && rule_is_traced(rule)) {
            rule.source = found.rule.kind == RULE_ROOT ? SOURCE_CODE : SOURCE_CFI;
            return rule;
        }
    }
    if (found.rule.kind == RULE_NONE)
        return rule_without_cfi(code, address, caller);
    if (found.rule.kind == RULE_WOULD_BLOCK || found.rule.kind == RULE_ROOT)
        return found.rule;
    if (found.rule.planted) { /* a signal frame, whose CFI on arm64 leaves most registers out */
        struct rule rule = code_sigreturn_rule(code, address);
        return rule.kind == RULE_NONE ? found.rule : rule;
    }
    if (!caller && table->arch->link && !table->is_go && found.rule.kind <= RULE_FP)
        return rule_past_lagging_cfi(code, found.span.start, address, found.rule);
    /* Reading code costs a page fault, so only an unlikely place for a call is looked at. */
    bool unlikely = rule_is_empty_frame(table->arch, found.rule) || found.span.end == address;
    if (caller && (unlikely || table->is_go) && !code_follows_call(code, address))
        return rule_for_planted(table, code, address, found);
    return found.rule.source == SOURCE_GO ? go_rule(code, address, caller, found.rule) : found.rule;
}

/* Goes back through the rows to the prologue, the last place where the CFA counts from sp. The
 * epilogues on the way look the same, but lead nowhere. */
static struct rule fp_from_sp(struct unwind_table *table, struct code *code, uint64_t address,
                              bool caller)
{
    enum { MAX_ROWS = 100 };
    uint64_t at = address - caller;
    for (int i = 0; i < MAX_ROWS; i++) {
        struct described found = describe(table, at, code->may_block);
        if (found.rule.kind == RULE_SP && found.rule.fp_offset) {
            struct rule rule = trace_frame_size(code, found.span.start, address);
            if (rule.kind != RULE_NONE)
                return rule;
        } else if (found.rule.kind != RULE_SP && found.rule.kind != RULE_FP) {
            break;
        }
        at = found.span.start - 1;
    }
    return rule_of_kind(RULE_NONE);
}

struct rule table_learn_rule(struct unwind_table *table, uint64_t address, unsigned question,
                             bool may_block)
{
    if (!may_block &&
        (!table->opened || (question & ASK_FP_FROM_SP) || rule_cache_add_is_slow(&table->cache)))
        return rule_of_kind(RULE_WOULD_BLOCK);
    table_open(table);
    struct code code;
    code_init_file(&code, table, may_block);
    bool caller = question & ASK_CALLER;
    struct rule rule;
    if (!table->arch)
        rule = rule_of_kind(RULE_NONE);
    else if (question & ASK_FP_FROM_SP)
        rule = fp_from_sp(table, &code, address, caller);
    else if (question & ASK_WITHOUT_CFI)
        rule = rule_without_cfi(&code, address, caller);
    else
        rule = rule_for(table, &code, address, caller);
    if (rule.kind != RULE_WOULD_BLOCK)
        rule_cache_add(&table->cache, rule_key(address, question), rule);
    return rule;
}
