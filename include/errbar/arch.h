/* An architecture as a constant table. Every table is compiled on every host. */
#pragma once

#include <errbar/base.h>

constexpr int ARCH_MAX_REGISTERS = 33;

/* A thread's general registers, by DWARF number. */
struct registers {
    uint64_t pc;
    uint64_t known; /* bit N: values[N] holds the register */
    uint64_t values[ARCH_MAX_REGISTERS];
};

/* What an instruction does to the general registers and the stack, as far as unwinding cares. */
struct effect {
    enum {
        EFFECT_SET,   /* reg = base + offset */
        EFFECT_LOAD,  /* reg = the word at base + offset */
        EFFECT_STORE, /* the word at base + offset = reg */
    } kind;
    uint8_t reg, base;
    int64_t offset;
};

enum flow {
    FLOW_NEXT,
    FLOW_PADDING, /* does nothing, and may lie between functions */
    FLOW_CALL,
    FLOW_BRANCH, /* to the target or the next instruction */
    FLOW_JUMP,
    FLOW_INDIRECT_JUMP,
    FLOW_RETURN, /* its pop of the return address is not among the effects */
    FLOW_STOP,   /* a trap, or bytes that are no instruction */
};

constexpr int ARCH_MAX_INSTRUCTION = 16;

struct instruction {
    enum flow flow;
    uint8_t size, effect_count;
    struct effect effects[3]; /* in order */
    uint64_t clobbered;       /* bit N: register N then gets a value that cannot be told */
    uint64_t target;          /* 0 if not constant */
};

/* The code that a signal handler returns to, and where it finds the interrupted registers. */
struct sigreturn {
    const char *code;
    uint8_t code_size;
    uint8_t last_instruction; /* its offset in the code */
    uint8_t popped;           /* bytes that the code takes off the stack before that */
    uint16_t context;         /* offset from the stack pointer to the saved registers */
    const uint8_t *order;     /* the DWARF number of each saved word, ending with ARCH_PC */
};

/* In a list of DWARF numbers: the program counter, and a word of no interest. */
enum { ARCH_PC = 254, ARCH_SKIP = 255 };

struct arch {
    const char *name;
    uint16_t elf_machine;
    uint8_t word_size;
    uint8_t sp, fp;              /* DWARF numbers */
    uint64_t perf_register_mask; /* for perf_event_attr.sample_regs_user */
    const uint8_t *perf_order;   /* the DWARF number for each bit of that mask */
    uint8_t register_count;
    uint8_t direct_call_size;
    uint8_t link;       /* where a call leaves the return address; 0 if it pushes it */
    uint64_t preserved; /* bit N: a callee keeps register N */
    /* Sizes that an address space may have, widest first and ending with 0. The bits above may
     * hold a signature. nullptr where return addresses are never signed. */
    const uint8_t *address_bits;
    const struct sigreturn *sigreturns; /* ends with a nullptr `code` */
    uint64_t exit_call; /* the code that ends a thread, where no trap follows it; or 0 */
    /* The last bytes of each instruction that marks a busy wait. It ends with nullptr. */
    const char *const *spin_endings;

    struct instruction (*decode)(const uint8_t *code, size_t size, uint64_t address);
    /* Whether the last of these bytes can be a call instruction. */
    bool (*ends_in_call)(const uint8_t *code, size_t size);
};

extern const struct arch arch_x86_64, arch_i386, arch_arm64;

const struct arch *arch_host(void);
/* The table for the host's 32-bit processes, or nullptr if their stacks cannot be walked. */
const struct arch *arch_host_compat(void);

/* nullptr for a machine that has no table. */
const struct arch *arch_for_machine(unsigned elf_machine);

static inline uint64_t register_bit(unsigned number)
{
    return UINT64_C(1) << number;
}

static inline bool registers_have(const struct registers *registers, uint64_t number)
{
    return number < ARCH_MAX_REGISTERS && (registers->known >> number & 1);
}

static inline void registers_set(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= register_bit(number);
}

/* `values` has one entry for each bit of the perf_register_mask, in the kernel's order. */
void arch_read_perf_registers(const struct arch *arch, const uint64_t *values,
                              struct registers *registers);
