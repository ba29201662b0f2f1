#include "code.h"

enum { SMALLEST_PAGE = 4096, LONGEST_CALL = 7 };

void code_init_file(struct code *code, const struct unwind_table *table, bool may_block)
{
    code->arch = table->arch;
    code->table = table;
    code->may_block = may_block;
    code->unreadable = false;
}

void code_init_process(struct code *code, const struct unwind_input *input)
{
    code->arch = input->arch;
    code->table = nullptr;
    code->input = input;
    code->may_block = input->may_block;
    code->unreadable = !input->read_code;
    code->window = (struct span){0, 0};
}

static bool fill_window(struct code *code, uint64_t address, size_t size)
{
    const struct unwind_input *input = code->input;
    bool read = !code->unreadable && input->read_code(input->pid, address, code->buffer, size);
    code->window = (struct span){address, read ? address + size : address};
    return read;
}

const uint8_t *code_bytes(struct code *code, uint64_t address, size_t *size)
{
    if (code->table)
        return table_bytes(code->table, address, size);
    if (!span_holds(code->window, address) || code->window.end - address < *size) {
        /* The next page may not be mapped. */
        size_t in_page = SMALLEST_PAGE - address % SMALLEST_PAGE;
        if (!fill_window(code, address, sizeof code->buffer) &&
            (in_page >= sizeof code->buffer || !fill_window(code, address, in_page)))
            code->unreadable = true;
    }
    *size = MIN(*size, code->window.end - address);
    return code->buffer + (address - code->window.start);
}

uint64_t code_word(struct code *code, uint64_t address)
{
    size_t size = sizeof(uint64_t);
    const uint8_t *bytes = code_bytes(code, address, &size);
    struct cursor cursor = cursor_over(bytes, size);
    return cursor_u64(&cursor);
}

struct instruction code_decode(struct code *code, uint64_t address)
{
    size_t size = ARCH_MAX_INSTRUCTION;
    const uint8_t *bytes = code_bytes(code, address, &size);
    return size ? code->arch->decode(bytes, size, address)
                : (struct instruction){.flow = FLOW_STOP};
}

bool code_follows_call(struct code *code, uint64_t address)
{
    /* Fewer bytes come before an address at the very start of its segment. */
    for (size_t wanted = LONGEST_CALL; wanted > 1; wanted--) {
        size_t size = wanted;
        const uint8_t *bytes = code_bytes(code, address - wanted, &size);
        if (size == wanted)
            return code->arch->ends_in_call(bytes, size);
    }
    return false;
}

uint64_t code_callee(struct code *code, uint64_t address)
{
    struct instruction call = code_decode(code, address - code->arch->direct_call_size);
    return call.flow == FLOW_CALL && call.size == code->arch->direct_call_size ? call.target : 0;
}

static bool code_matches(struct code *code, uint64_t address, const struct sigreturn *sigreturn)
{
    size_t size = sigreturn->code_size;
    const uint8_t *bytes = code_bytes(code, address, &size);
    return size == sigreturn->code_size && memcmp(bytes, sigreturn->code, size) == 0;
}

struct rule code_sigreturn_rule(struct code *code, uint64_t address)
{
    for (const struct sigreturn *it = code->arch->sigreturns; it->code; it++) {
        bool at_start = code_matches(code, address, it);
        if (at_start || code_matches(code, address - it->last_instruction, it) ||
            (it->popped && code_matches(code, address - 1, it))) {
            struct rule rule = rule_with_offsets(RULE_SIGRETURN, SOURCE_CFI,
                                                 it->context - (at_start ? 0 : it->popped), 0,
                                                 it - code->arch->sigreturns);
            rule.planted = true;
            return rule;
        }
    }
    return rule_of_kind(RULE_NONE);
}
