#include <errbar/arch.h>

#include <elf.h>

enum { FP = 29, LR = 30, SP = 31, INSTRUCTION_SIZE = 4 };

static uint8_t register_at(uint32_t word, unsigned low)
{
    return word >> low & 31;
}

static int64_t signed_field(uint32_t word, unsigned low, unsigned width)
{
    int64_t field = word >> low & ((1U << width) - 1), sign = INT64_C(1) << (width - 1);
    return (field ^ sign) - sign;
}

static bool is_call(uint32_t word)
{
    return (word & 0xfc000000) == 0x94000000 || /* bl */
           (word & 0xfefff000) == 0xd63f0000;   /* blr, with or without authentication */
}

/* Returns false for an instruction that goes on to the next. */
static bool decode_flow(uint32_t word, uint64_t address, struct instruction *out)
{
    int64_t distance = 0;
    if ((word & 0x7c000000) == 0x14000000) {
        out->flow = is_call(word) ? FLOW_CALL : FLOW_JUMP;
        distance = signed_field(word, 0, 26);
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
        out->flow = FLOW_BRANCH; /* b.cond, cbz, cbnz */
        distance = signed_field(word, 5, 19);
    } else if ((word & 0x7e000000) == 0x36000000) {
        out->flow = FLOW_BRANCH; /* tbz, tbnz */
        distance = signed_field(word, 5, 14);
    } else {
        if (is_call(word))
            out->flow = FLOW_CALL;
        else if (word == 0xd65f03c0 || (word & 0xfffffbff) == 0xd65f0bff) /* ret, retaa, retab */
            out->flow = FLOW_RETURN;
        else if ((word & 0xfffffc1f) == 0xd65f0000) /* ret by another register */
            *out = (struct instruction){.flow = FLOW_RETURN,
                                        .size = INSTRUCTION_SIZE,
                                        .effects = {{EFFECT_SET, LR, register_at(word, 5), 0}},
                                        .effect_count = 1};
        else if ((word & 0xfe000000) == 0xd6000000)
            out->flow = FLOW_INDIRECT_JUMP;
        else if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000) /* udf, brk */
            out->flow = FLOW_STOP;
        else if (word == 0xd503201f || (word & 0xffffff3f) == 0xd503241f) /* nop, bti */
            out->flow = FLOW_PADDING;
        return out->flow != FLOW_NEXT;
    }
    out->target = address + (uint64_t)distance * INSTRUCTION_SIZE;
    return true;
}

static void add_transfer(uint32_t word, unsigned low, bool whole, int64_t offset,
                         struct instruction *out)
{
    uint8_t reg = register_at(word, low);
    bool vector = word >> 26 & 1, load = word >> 22 & 1;
    if (vector || reg == SP) /* here 31 is the zero register */
        return;
    if (whole)
        out->effects[out->effect_count++] =
            (struct effect){load ? EFFECT_LOAD : EFFECT_STORE, reg, register_at(word, 5), offset};
    else if (load)
        out->clobbered |= register_bit(reg);
}

/* `indexing` is 1 for [base], #offset and 3 for [base, #offset]! */
static void add_write_back(uint32_t word, unsigned indexing, int64_t offset,
                           struct instruction *out)
{
    uint8_t base = register_at(word, 5);
    if (indexing & 1)
        out->effects[out->effect_count++] = (struct effect){EFFECT_SET, base, base, offset};
}

static void decode_effects(uint32_t word, struct instruction *out)
{
    uint8_t reg = register_at(word, 0);
    if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
        unsigned indexing = word >> 23 & 3, width = word >> 30;
        int64_t scale = 4 << (word >> 26 & 1 ? width : width >> 1);
        int64_t offset = signed_field(word, 15, 7) * scale, first = indexing == 1 ? 0 : offset;
        add_transfer(word, 0, width == 2, first, out);
        add_transfer(word, 10, width == 2, first + scale, out);
        add_write_back(word, indexing, offset, out);
    } else if ((word & 0x3b200000) == 0x38000000) { /* ldr, str with a signed offset */
        unsigned indexing = word >> 10 & 3;
        int64_t offset = signed_field(word, 12, 9);
        add_transfer(word, 0, (word & 0xc0800000) == 0xc0000000, indexing == 1 ? 0 : offset, out);
        add_write_back(word, indexing, offset, out);
    } else if ((word & 0xff800000) == 0xf9000000) { /* ldr, str with a scaled offset */
        add_transfer(word, 0, true, (int64_t)(word >> 10 & 0xfff) * 8, out);
    } else if ((word & 0xbf800000) == 0x91000000) { /* add, sub with a constant; mov with sp */
        int64_t amount = (int64_t)(word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0);
        out->effects[out->effect_count++] = (struct effect){EFFECT_SET, reg, register_at(word, 5),
                                                            word >> 30 & 1 ? -amount : amount};
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0 && reg != SP &&
               register_at(word, 16) != SP) { /* mov */
        out->effects[out->effect_count++] =
            (struct effect){EFFECT_SET, reg, register_at(word, 16), 0};
    } else if ((word & 0x0a000000) == 0x08000000) { /* any other load or store */
        add_transfer(word, 0, false, 0, out);
    } else if ((word & 0x1c000000) == 0x10000000 || (word & 0x0e000000) == 0x0a000000) {
        /* Other arithmetic. Only add and sub with a register, and `and`, can write sp. */
        if (reg != SP || (word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000)
            out->clobbered = register_bit(reg);
    }
}

static struct instruction decode(const uint8_t *code, size_t size, uint64_t address)
{
    struct cursor cursor = cursor_over(code, size);
    uint32_t word = cursor_u32(&cursor);
    struct instruction out = {.flow = FLOW_NEXT, .size = INSTRUCTION_SIZE};
    if (!decode_flow(word, address, &out))
        decode_effects(word, &out);
    return out;
}

static bool ends_in_call(const uint8_t *code, size_t size)
{
    if (size < INSTRUCTION_SIZE)
        return false;
    struct cursor cursor = cursor_over(code + size - INSTRUCTION_SIZE, INSTRUCTION_SIZE);
    return is_call(cursor_u32(&cursor));
}

/* The order of both perf's registers and the kernel's struct sigcontext. */
static const uint8_t order[] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                22, 23, 24, 25, 26, 27, 28, FP, LR, SP, ARCH_PC};

/* A siginfo, the ucontext up to its sigcontext, and the fault address. */
#define SAVED_REGISTERS (128 + 176 + 8)

const struct arch arch_arm64 = {
    .name = "arm64",
    .elf_machine = EM_AARCH64,
    .word_size = 8,
    .sp = SP,
    .fp = FP,
    .perf_register_mask = (UINT64_C(1) << G_N_ELEMENTS(order)) - 1,
    .perf_order = order,
    .register_count = 32,
    .direct_call_size = INSTRUCTION_SIZE,
    .link = LR,
    .preserved = 0x7ff << 19, /* x19 to x29 */
    .address_bits = (const uint8_t[]){48, 47, 42, 39, 0},
    .sigreturns =
        (const struct sigreturn[]){
            {"\x68\x11\x80\xd2\x01\0\0\xd4", 8, 4, 0, SAVED_REGISTERS,
             order}, /* mov x8, #139; svc #0 */
            {},
        },
    .exit_call = UINT64_C(0xd4000001d2800ba8), /* mov x8, #93; svc #0 */
    /* yield, isb, and mrs from a counter register */
    .spin_endings =
        (const char *const[]){"\x3f\x20\x03\xd5", "\xdf\x3f\x03\xd5", "\xe0\x3b\xd5", nullptr},
    .decode = decode,
    .ends_in_call = ends_in_call,
};
