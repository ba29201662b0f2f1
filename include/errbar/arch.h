/* An architecture as a constant table. Every table is compiled on every host. */
#pragma once

#include <errbar/base.h>

#define ARCH_MAX_REGISTERS 33

/* A thread's general registers, by DWARF number. */
struct registers {
    uint64_t pc;
    uint64_t known; /* bit N: values[N] holds the register */
    uint64_t values[ARCH_MAX_REGISTERS];
};

struct arch {
    const char *name;
    uint16_t elf_machine;
    uint8_t word_size;
    uint8_t sp, fp;              /* DWARF numbers */
    uint64_t perf_register_mask; /* for perf_event_attr.sample_regs_user */
};

extern const struct arch arch_x86_64, arch_i386, arch_arm64;

const struct arch *arch_host(void);
/* The table for the host's 32-bit processes, or NULL if their stacks cannot be walked. */
const struct arch *arch_host_compat(void);

/* `values` has one entry for each bit of the perf_register_mask, in the kernel's order. */
void arch_read_perf_registers(const struct arch *arch, const uint64_t *values,
                              struct registers *registers);
