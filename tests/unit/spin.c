/* Busy waits are told from plain work by the instruction before a sample. */
#include "support/test.h"

#include "record/spin.h"

#include <errbar/module.h>

static const struct {
    const char *target, *instruction;
    bool spins;
} cases[] = {
    {"x86_64", "pause", true},  {"x86_64", "rdtsc", true},
    {"x86_64", "rdtscp", true}, {"x86_64", "nop", false},
    {"i386", "pause", true},    {"aarch64", "yield", true},
    {"aarch64", "isb", true},   {"aarch64", "mrs x7, cntvct_el0", true},
    {"aarch64", "nop", false},  {"aarch64", "mrs x7, tpidr_el0", false},
};

TEST_LOOP(the_instruction_before_a_sample_tells, G_N_ELEMENTS(cases))
{
    write_file("code.s",
               format(".globl _start\nnop\n%s\n_start: nop\nnop\n", cases[_i].instruction));
    const char *entry =
        run_ok("clang --target=%s-linux-gnu -nostdlib -static -fuse-ld=lld code.s -o code && "
               "readelf -h code | awk '/Entry/ { print $NF }'",
               cases[_i].target);
    struct frame leaf = {module_open(format("%s/code", scratch())),
                         g_ascii_strtoull(entry, nullptr, 16)};
    ck_assert(!spin_in_clock_call(leaf));
    ck_assert_int_eq(spin_after_instruction(leaf), cases[_i].spins);
    leaf.address += 1 << 30;
    ck_assert(!spin_after_instruction(leaf));
    module_unref(leaf.module);
}

TEST(code_that_cannot_be_read_is_no_busy_wait)
{
    ck_assert(!spin_in_clock_call((struct frame){}) && !spin_after_instruction((struct frame){}));
    ck_assert(!spin_after_instruction((struct frame){&(struct module){.path = "gone"}, 4096}));
}
