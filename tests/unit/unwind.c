/* The unwinder on invented stacks, over code that is assembled for the purpose. */
#include "support/test.h"

#include <errbar/module.h>
#include <errbar/unwind.h>

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>

#define BIAS UINT64_C(0x5500000000)
#define STACK UINT64_C(0x7f00001000)
#define WORDS(...) (const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__})

enum { X86_FP = 6, ARM_FP = 29, ARM_LR = 30 };

/* One test's thread. */
static Elf *elf;
static GHashTable *addresses, *names;
static struct code_region region;
static struct registers registers;
static struct unwind_input input;

static const struct code_region *lookup(void *, uint64_t address)
{
    return address >= region.start && address < region.end ? &region : nullptr;
}

static void add_label(const char *name, uint64_t address)
{
    g_hash_table_insert(addresses, (char *)name, GSIZE_TO_POINTER(address + BIAS));
    /* A caller's frame lies one byte before the label of its return address. */
    g_hash_table_insert(names, GSIZE_TO_POINTER(address), (char *)name);
    g_hash_table_insert(names, GSIZE_TO_POINTER(address - 1), format("%s-1", name));
}

static void read_labels(void)
{
    addresses = g_hash_table_new(g_str_hash, g_str_equal);
    names = g_hash_table_new(nullptr, nullptr);
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = nullptr; (section = elf_nextscn(elf, section));) {
        gelf_getshdr(section, &header);
        const char *section_name = "";
        size_t strings;
        if (elf_getshdrstrndx(elf, &strings) == 0)
            section_name = elf_strptr(elf, strings, header.sh_name);
        if (g_str_equal(section_name, ".plt"))
            add_label("plt", header.sh_addr);
        for (int i = 1;
             header.sh_type == SHT_SYMTAB && gelf_getsym(elf_getdata(section, nullptr), i, &symbol);
             i++)
            if (*elf_strptr(elf, header.sh_link, symbol.st_name) != '$')
                add_label(elf_strptr(elf, header.sh_link, symbol.st_name), symbol.st_value);
    }
}

static void load(const struct arch *arch, const char *flags)
{
    need_program("clang");
    const char *name = arch == &arch_arm64 ? "arm64" : "x86_64";
    scoped_fd int fd = open(
        fixture(name,
                "clang --target=%s-linux-gnu -nostdlib -shared -fuse-ld=lld %s unwind/%s.S -o $OUT",
                arch == &arch_arm64 ? "aarch64" : "x86_64", flags, name),
        O_RDONLY);
    elf = elf_map(fd);
    read_labels();
    region =
        (struct code_region){BIAS, BIAS + 0x20000, BIAS, unwind_table_create(elf), nullptr, false};
    input = (struct unwind_input){
        .arch = arch, .registers = &registers, .lookup = lookup, .may_block = true};
    registers_set(&registers, arch->sp, STACK);
}

static uint64_t at(const char *label)
{
    ck_assert_msg(g_hash_table_contains(addresses, label), "no label %s", label);
    return GPOINTER_TO_SIZE(g_hash_table_lookup(addresses, label));
}

static struct unwind_result walk(enum unwind_method method, uint64_t pc, const uint64_t *stack,
                                 size_t size)
{
    static struct unwinder *unwinders[UNWIND_LIBUNWIND + 1];
    if (!unwinders[method])
        unwinders[method] = unwinder_create(method);
    registers.pc = pc;
    input.stack = (const uint8_t *)stack;
    input.stack_size = size;
    return unwinder_walk(unwinders[method], &input);
}

/* The callers by label, and how the walk ended. */
static char *describe(struct unwind_result result)
{
    static const char *const ends[] = {"root",    "deep",    "unreadable",
                                       "no rule", "no code", "would block"};
    char *text = "";
    for (size_t i = 1; i < result.count; i++) {
        const char *name = g_hash_table_lookup(names, GSIZE_TO_POINTER(result.frames[i].address));
        text = format("%s%s ", text, name ? name : "?");
    }
    return format("%s(%s)", text, ends[result.end]);
}

#define assert_callers(pc, words, expected)                                                        \
    ck_assert_str_eq(describe(walk(UNWIND_AUTO, pc, words)), expected)

TEST(perf_registers_get_dwarf_numbers)
{
    uint64_t values[ARCH_MAX_REGISTERS];
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        values[i] = 0xaa00000000 + i;
    arch_read_perf_registers(&arch_x86_64, values, &registers);
    ck_assert_uint_eq(registers.known, 0xffff);
    ck_assert_uint_eq(registers.pc, values[8]);
    ck_assert_uint_eq(registers.values[1], values[3]);   /* rdx */
    ck_assert_uint_eq(registers.values[15], values[19]); /* r15 */
    arch_read_perf_registers(&arch_i386, values, &registers);
    ck_assert_uint_eq(registers.known, 0xff);
    ck_assert_uint_eq(registers.values[arch_i386.sp], 7);
    ck_assert_uint_eq(registers.values[3], 1); /* ebx */
    arch_read_perf_registers(&arch_arm64, values, &registers);
    ck_assert_uint_eq(registers.known, UINT32_MAX);
    ck_assert_uint_eq(registers.pc, values[32]);
}

TEST(arm64_starts_from_the_link_register_and_strips_signatures)
{
    load(&arch_arm64, "");
    uint64_t signed_root = at("in_start") | UINT64_C(0x2d) << 48,
             narrow_root = at("in_start") | UINT64_C(0x2dff) << 39;
    registers_set(&registers, ARM_FP, STACK + 16);
    registers_set(&registers, ARM_LR, at("in_frameless"));
    assert_callers(at("leaf"), WORDS(at("in_framed"), 0, 0, signed_root),
                   "in_frameless-1 in_framed-1 in_start-1 (root)");
    assert_callers(at("leaf"), WORDS(at("in_framed"), 0, 0, narrow_root),
                   "in_frameless-1 in_framed-1 in_start-1 (root)");
    registers_set(&registers, ARM_LR, signed_root);
    assert_callers(at("framed_signed"), WORDS(1), "in_start-1 (root)");
    assert_callers(at("framed_popped"), WORDS(1), "in_start-1 (root)");
}

TEST(arm64_needs_the_link_register_only_in_a_leaf)
{
    load(&arch_arm64, "");
    assert_callers(at("leaf"), WORDS(at("in_start")), "(no rule)");
    /* The frame pointer is unknown too, but the prologue gives it. */
    assert_callers(at("in_frameless"), WORDS(at("in_framed"), 0, 0, at("in_start")),
                   "in_framed-1 in_start-1 (root)");
}

TEST(arm64_code_without_cfi_is_followed_to_its_return)
{
    load(&arch_arm64, "");
    registers_set(&registers, ARM_FP, 0);
    registers_set(&registers, ARM_LR, at("in_start"));
    assert_callers(at("bare"), WORDS(1), "in_start-1 (root)");
    assert_callers(at("bare") + 4, WORDS(1), "in_start-1 (root)");

    enum { PLT_HEADER = 32 };
    registers_set(&registers, ARM_LR, at("in_bare"));
    for (uint64_t offset = 0; offset < 16; offset += 4)
        assert_callers(at("plt") + PLT_HEADER + offset, WORDS(1, 1, 1, 1, 0, at("in_start")),
                       "in_bare-1 in_start-1 (root)");
    assert_callers(at("plt"), WORDS(1, 1, 1, 1, 0, at("in_start")), "in_bare-1 in_start-1 (root)");
    assert_callers(at("plt") + 8, WORDS(1, 1, 1, 1, 1, 1, 0, at("in_start")),
                   "in_bare-1 in_start-1 (root)");
}

TEST(arm64_tail_call_pops_only_its_own_frame)
{
    load(&arch_arm64, "");
    registers_set(&registers, ARM_FP, STACK);
    registers_set(&registers, ARM_LR, at("in_frameless"));
    assert_callers(at("before_epilogue"),
                   WORDS(0, at("in_frameless"), at("in_start"), at("in_start")),
                   "in_frameless-1 in_start-1 (root)");
    assert_callers(at("at_tail_call"), WORDS(at("in_start"), at("in_start")),
                   "in_frameless-1 in_start-1 (root)");
}

TEST(arm64_caller_without_a_frame_does_not_take_an_outer_one)
{
    load(&arch_arm64, "");
    registers_set(&registers, ARM_FP, STACK);
    registers_set(&registers, ARM_LR, at("in_keeps_link_aside"));
    assert_callers(at("leaf"), WORDS(0, at("in_start")), "in_keeps_link_aside-1 (no rule)");
    assert_callers(at("in_keeps_link_aside"), WORDS(0, at("in_start")), "(no rule)");
}

TEST(arm64_frame_pointer_says_nothing_of_sp)
{
    load(&arch_arm64, "");
    registers_set(&registers, ARM_FP, STACK);
    registers_set(&registers, ARM_LR, at("in_frameless"));
    assert_callers(at("spinner"), WORDS(0, at("in_frameless"), at("in_framed"), 0),
                   "in_frameless-1 (no rule)");
    assert_callers(at("spinner"), WORDS(0, at("in_start")), "(no rule)");
}

TEST(arm64_signal_frame_restores_the_link_register)
{
    load(&arch_arm64, "");
    enum { X0 = (128 + 176 + 8) / 8, SAVED_SP = X0 + 31, SAVED_PC, BELOW_HANDLER = 100 };
    uint64_t stack[] = {[X0 + ARM_LR] = at("in_frameless"),
                        [SAVED_SP] = STACK + 8 * BELOW_HANDLER,
                        [SAVED_PC] = at("leaf"),
                        [BELOW_HANDLER] = at("in_start")};
    registers_set(&registers, ARM_LR, at("sigreturn"));
    ck_assert_str_eq(describe(walk(UNWIND_AUTO, at("leaf"), stack, sizeof stack)),
                     "sigreturn leaf in_frameless-1 in_start-1 (root)");
}

TEST(there_is_no_cap_on_frames)
{
    load(&arch_x86_64, "");
    static uint64_t stack[8190];
    for (size_t i = 1; i < G_N_ELEMENTS(stack); i += 2)
        stack[i] = at(i + 1 == G_N_ELEMENTS(stack) ? "in_start" : "in_frameless");
    struct unwind_result result = walk(UNWIND_AUTO, at("in_frameless"), stack, sizeof stack);
    ck_assert_int_eq(result.end, UNWIND_ROOT);
    ck_assert_uint_eq(result.count, G_N_ELEMENTS(stack) / 2 + 1);
}

TEST(a_short_walk_says_why)
{
    load(&arch_x86_64, "");
    registers_set(&registers, X86_FP, 7);
    assert_callers(at("leaf"), WORDS(at("in_frameless"), 1), "in_frameless-1 (unreadable)");
    input.copy_full = true;
    assert_callers(at("leaf"), WORDS(at("in_frameless"), 1), "in_frameless-1 (deep)");
    assert_callers(at("leaf"), WORDS(at("in_framed"), 1), "in_framed-1 (unreadable)");
    assert_callers(at("leaf"), WORDS(at("in_frameless"), 1, 0x123456), "in_frameless-1 (no code)");
    assert_callers(0x123456, WORDS(at("in_start")), "(no code)");
    assert_callers(at("spinner"), WORDS(at("in_frameless"), 1, at("in_start")), "(no rule)");
}

TEST(wrong_cfi_gives_way_to_the_instructions)
{
    load(&arch_x86_64, "");
    assert_callers(at("in_careless"), WORDS(77, at("in_start")), "in_start-1 (root)");
    assert_callers(at("in_careless"), WORDS(0, at("in_start")), "in_start-1 (root)");
}

TEST(stale_return_addresses_fool_no_guess)
{
    load(&arch_x86_64, "");
    assert_callers(at("in_switcher"), WORDS(at("in_frameless"), at("in_start")),
                   "in_start-1 (root)");
    assert_callers(at("leaf"), WORDS(at("in_quitter"), at("in_frameless"), at("in_framed")),
                   "in_quitter-1 (no rule)");
    assert_callers(at("in_careless"), WORDS(at("frameless") + 1, at("in_start"), 77),
                   "in_start-1 (root)");
}

TEST(a_frame_pointer_counts_only_if_no_return_address_lies_under_it)
{
    load(&arch_x86_64, "");
    registers_set(&registers, X86_FP, STACK + 8);
    assert_callers(at("spinner"), WORDS(at("leaf"), STACK + 24, at("in_framed"), 0, at("in_start")),
                   "in_framed-1 in_start-1 (root)");
    assert_callers(at("spinner"), WORDS(at("in_framed"), 0, at("in_start")), "(no rule)");
}

static void set_chain(const uint64_t *chain, size_t size)
{
    input.chain = chain;
    input.chain_length = size / sizeof *chain;
    input.copy_full = true;
}

TEST(the_kernels_chain_goes_on_where_it_joins)
{
    load(&arch_x86_64, "");
    uint64_t far = STACK + 0x20000, framed = at("in_framed");
    registers_set(&registers, X86_FP, STACK + 8);
    set_chain(WORDS(at("leaf"), framed, framed, at("in_start"), framed));
    assert_callers(at("leaf"), WORDS(framed, far, framed),
                   "in_framed-1 in_framed-1 in_framed-1 in_start-1 (root)");
    ck_assert_str_eq(describe(walk(UNWIND_DWARF, at("leaf"), WORDS(framed, far, framed))),
                     "in_framed-1 in_framed-1 (deep)");

    /* The kernel skips the caller of a function that keeps no frame pointer. */
    set_chain(WORDS(at("leaf"), framed, at("in_frameless"), at("in_start")));
    assert_callers(at("leaf"), WORDS(framed, far, framed),
                   "in_framed-1 in_framed-1 in_frameless-1 (deep)");
    set_chain(WORDS(at("leaf"), at("in_frameless"), at("in_start")));
    assert_callers(at("leaf"), WORDS(framed, far, framed), "in_framed-1 in_framed-1 (deep)");
}

TEST(a_signal_frame_that_leads_to_itself_ends)
{
    load(&arch_x86_64, "");
    enum { SAVED_SP = 5 + 15, SAVED_PC };
    uint64_t stack[] = {[SAVED_SP] = STACK, [SAVED_PC] = at("sigreturn")};
    ck_assert_int_eq(walk(UNWIND_AUTO, at("sigreturn"), stack, sizeof stack).end, UNWIND_NO_RULE);
}

TEST(slow_work_waits_for_leave)
{
    load(&arch_x86_64, "-g -Wl,--no-eh-frame-hdr");
    input.may_block = false;
    assert_callers(at("leaf"), WORDS(at("in_start")), "(would block)");
    input.may_block = true;
    assert_callers(at("leaf"), WORDS(at("in_start")), "in_start-1 (root)");
    input.may_block = false;
    assert_callers(at("in_frameless"), WORDS(1, at("in_start")), "in_start-1 (root)");
    assert_callers(at("spinner"), WORDS(1), "(no rule)");
}

TEST_LOOP(random_stacks_never_give_a_frame_outside_the_code, 2)
{
    load(_i ? &arch_arm64 : &arch_x86_64, "");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    uint64_t words[ARCH_MAX_REGISTERS + 128];
    for (int round = 0; round < 3000; round++) {
        for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
            uint64_t number = g_rand_int(random);
            words[i] = (uint64_t[]){at("_start") + number / 4 % 128, STACK + number / 4 % 128 * 8,
                                    number, -(number % 16)}[number % 4];
        }
        for (unsigned i = 0; i < input.arch->register_count; i++)
            registers_set(&registers, i, i == input.arch->sp ? STACK : words[i]);
        set_chain(words, 64);
        struct unwind_result result =
            walk((enum unwind_method)(round % 4), at("_start") + (uint64_t)round / 4 % 128,
                 words + ARCH_MAX_REGISTERS, 128 * 8);
        for (size_t i = 0; i < result.count; i++)
            if (!lookup(nullptr, result.frames[i].address + BIAS))
                ck_abort_msg("frame %zu is %#" PRIx64, i, result.frames[i].address);
    }
}
