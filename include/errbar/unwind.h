/* From registers and stack bytes to the addresses of the callers. Opens no file, knows no name.
 * An unwinder and the tables that it reaches belong to one thread at a time. */
#pragma once

#include <errbar/arch.h>

#include <libelf.h>
#include <sys/types.h>

/* The unwind rules of one ELF file, decoded on demand and shared by every process that maps it. */
struct unwind_table;
/* Cheap: reads nothing yet. Borrows `elf`, which nothing else may use while the table lives. */
struct unwind_table *unwind_table_create(Elf *elf);
void unwind_table_destroy(struct unwind_table *table);

struct module;

/* A stretch of executable memory. */
struct code_region {
    uint64_t start, end;        /* run-time addresses */
    uint64_t bias;              /* run-time address less link-time address */
    struct unwind_table *table; /* nullptr for JIT code and for files that could not be read */
    struct module *module;      /* never looked into: copied to the frames */
    bool generated;             /* JIT code */
};

/* The region that holds a run-time address, or nullptr. It must last until the walk returns. */
typedef const struct code_region *code_lookup(void *space, uint64_t address);

/* Copies JIT code out of the running process. Returns whether all of it could be read. */
typedef bool code_reader(pid_t pid, uint64_t address, void *bytes, size_t size);

struct frame {
    struct module *module; /* nullptr outside all known code */
    uint64_t address;      /* link-time; a caller's lies inside its call instruction */
};

enum unwind_method { UNWIND_AUTO, UNWIND_DWARF, UNWIND_FP, UNWIND_LIBUNWIND };

struct unwind_input {
    const struct arch *arch;
    const struct registers *registers; /* at least the pc and the stack pointer */
    const uint8_t *stack;              /* the bytes from the stack pointer up */
    size_t stack_size;
    bool copy_full;        /* the copy ended at its size limit, and not at a missing page */
    const uint64_t *chain; /* the kernel's own frame-pointer walk: pc, then return addresses */
    size_t chain_length;
    code_lookup *lookup;
    void *space;
    code_reader *read_code; /* may be nullptr: fewer stacks through JIT code are then whole */
    pid_t pid;
    uint64_t space_version; /* differs between address spaces, and after any change to one */
    bool may_block;         /* slow work, such as first reading a table, is allowed */
};

enum unwind_end : uint8_t {
    UNWIND_ROOT,
    UNWIND_DEEP,        /* the stack is larger than the copy */
    UNWIND_UNREADABLE,  /* the copy stopped early, or the stack goes on elsewhere */
    UNWIND_NO_RULE,     /* no rule, or a register that a rule needs is unknown */
    UNWIND_NO_CODE,     /* an address outside all known code */
    UNWIND_WOULD_BLOCK, /* no result: walk again with may_block */
};

struct unwind_result {
    const struct frame *frames; /* leaf first, at least one; they last until the next walk */
    size_t count;
    enum unwind_end end;
};

struct unwinder;
struct unwinder *unwinder_create(enum unwind_method method);
void unwinder_destroy(struct unwinder *unwinder);
struct unwind_result unwinder_walk(struct unwinder *unwinder, const struct unwind_input *input);
