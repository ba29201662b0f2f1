/* A second opinion: libunwind takes every step, on the same registers, stack copy and files. */
#include "cfi.h"
#include "code.h"
#include "walk.h"

#include <dwarf.h>
#include <libunwind.h>

/* Exported for ptrace and core file readers such as this one, but in no installed header. */
int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *,
                                       unw_proc_info_t *, int, void *);

struct libunwind {
    unw_addr_space_t space;
    uint64_t space_version;
    struct walk *walk;
    bool lacked_cfi; /* libunwind then guesses, and does not say so */
};

static int search_table(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *info,
                        int need_rules, struct libunwind *self)
{
    const struct code_region *region = self->walk->region;
    if (!region->table || address < region->start || address >= region->end)
        return -UNW_ENOINFO;
    const struct cfi_index index = table_index(region->table);
    if (!index.count)
        return -UNW_ENOINFO;
    const uint64_t base = index.base + region->bias;
    unw_dyn_info_t table = {
        .start_ip = region->start,
        .end_ip = region->end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = base,
                  .table_len = index.count,
                  .table_data = base + CFI_INDEX_HEADER_SIZE},
    };
    return UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, info, need_rules, self);
}

static int find_proc_info(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *info,
                          int need_rules, void *data)
{
    struct libunwind *self = data;
    int status = search_table(space, address, info, need_rules, self);
    self->lacked_cfi |= status < 0;
    return status;
}

static int access_mem(unw_addr_space_t, unw_word_t address, unw_word_t *value, int write,
                      void *data)
{
    struct walk *walk = ((struct libunwind *)data)->walk;
    const struct code_region *region = walk->region;
    size_t size = sizeof *value;
    const uint8_t *bytes =
        region->table ? table_bytes(region->table, address - region->bias, &size) : nullptr;
    if (write)
        return -UNW_EINVAL;
    /* Zeros serve for the pointer to a personality routine, which is read and not needed. */
    *value = 0;
    if (bytes)
        memcpy(value, bytes, size);
    return bytes || stack_read(&walk->stack, address, value) ? 0 : -UNW_EINVAL;
}

static int access_reg(unw_addr_space_t, unw_regnum_t number, unw_word_t *value, int write,
                      void *data)
{
    const struct unwind_input *input = ((struct libunwind *)data)->walk->input;
    /* libunwind uses DWARF's numbers, with the pc after the general registers. */
    bool is_pc = number == input->arch->register_count;
    if (write || !(is_pc || registers_have(input->registers, (uint64_t)number)))
        return -UNW_EBADREG;
    *value = is_pc ? input->registers->pc : input->registers->values[number];
    return 0;
}

static void put_unwind_info(unw_addr_space_t, unw_proc_info_t *, void *)
{
}

static int no_dynamic_info(unw_addr_space_t, unw_word_t *address, void *)
{
    *address = 0;
    return -UNW_ENOINFO;
}

static struct libunwind *libunwind_create(void)
{
    unw_accessors_t accessors = {.find_proc_info = find_proc_info,
                                 .put_unwind_info = put_unwind_info,
                                 .get_dyn_info_list_addr = no_dynamic_info,
                                 .access_mem = access_mem,
                                 .access_reg = access_reg};
    struct libunwind *self = g_new0(struct libunwind, 1);
    self->space = unw_create_addr_space(&accessors, 0);
    if (!self->space)
        g_error("out of memory");
    unw_set_caching_policy(self->space, UNW_CACHE_GLOBAL);
    return self;
}

void libunwind_destroy(struct libunwind *self)
{
    if (self)
        unw_destroy_addr_space(self->space);
    g_free(self);
}

/* Whether an interrupted instruction's address can be a return address too. */
static bool is_ambiguous(const struct walk *walk)
{
    const struct code_region *region = walk->region;
    if (walk->caller || !region->table || !region->table->arch)
        return false;
    struct code code;
    code_init_file(&code, region->table, false);
    return code_follows_call(&code, walk->registers.pc - region->bias);
}

/* libunwind's cache takes the two for one, but after a call that never returns their rules differ.
 */
static int step_apart(struct libunwind *self, unw_cursor_t *cursor)
{
    if (!is_ambiguous(self->walk))
        return unw_step(cursor);
    unw_set_caching_policy(self->space, UNW_CACHE_NONE);
    int status = unw_step(cursor);
    unw_set_caching_policy(self->space, UNW_CACHE_GLOBAL);
    return status;
}

static bool step(struct libunwind *self, unw_cursor_t *cursor)
{
    struct walk *walk = self->walk;
    self->lacked_cfi = false;
    walk->stack.missed = 0;
    unw_word_t pc;
    if (step_apart(self, cursor) <= 0 || self->lacked_cfi ||
        unw_get_reg(cursor, UNW_REG_IP, &pc) != 0)
        return walk->stack.missed && !self->lacked_cfi ? walk_stop_at_missed_word(walk)
                                                       : walk_stop(walk, UNWIND_NO_RULE);
    walk->registers.pc = pc;
    return true;
}

/* libunwind believes CFI that leaves out part of a frame, and then invents callers. */
static bool cfi_misleads(const struct walk *walk, struct rule rule)
{
    const struct arch *arch = walk->arch;
    const struct code_region *region = walk->region;
    bool at_entry = !walk->caller && rule_is_empty_frame(arch, rule);
    if (!arch->link || !region->table || !(at_entry || rule.kind == RULE_GENERAL))
        return false;
    /* The sign of it starts at the function's second instruction. */
    uint64_t address = walk->registers.pc - region->bias - walk->caller;
    Dwarf_Frame *row =
        table_kept_row(region->table, address + (at_entry ? arch->direct_call_size : 0));
    return row && cfi_omitted_size(arch, row);
}

void libunwind_walk(struct walk *walk)
{
    struct unwinder *unwinder = walk->unwinder;
    struct libunwind *self = unwinder->libunwind ? unwinder->libunwind : libunwind_create();
    unwinder->libunwind = self;
    self->walk = walk;
    if (self->space_version != walk->input->space_version)
        unw_flush_cache(self->space, 0, 0);
    self->space_version = walk->input->space_version;

    unw_cursor_t cursor;
    bool usable = walk->arch == arch_host() && unw_init_remote(&cursor, self->space, self) == 0;
    /* libunwind does not tell a root from a failure, so our own rule says what kind of frame it is.
     */
    struct rule rule;
    while (walk_enter_frame(walk, &rule)) {
        if (!(usable && !cfi_misleads(walk, rule) ? step(self, &cursor)
                                                  : walk_stop(walk, UNWIND_NO_RULE)))
            return;
        walk->caller = rule.kind != RULE_SIGRETURN;
        if (!walk_find_region(walk))
            return;
    }
}
