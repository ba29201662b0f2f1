/* x86-64, and 32-bit processes on an x86-64 kernel. */
#include <errbar/arch.h>

#include <Zydis/Decoder.h>
#include <Zydis/Register.h>
#include <elf.h>

enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15 };
enum { EAX, ECX, EDX, EBX, ESP, EBP, ESI, EDI };
enum { NONE = ARCH_SKIP, DIRECT_CALL_SIZE = 5 };

/* The DWARF number of the general register that `reg` is, or is a part of. */
static uint8_t enclosing_number(const struct arch *arch, ZydisRegister reg)
{
    static const uint8_t by_encoding[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return NONE;
    uint8_t encoding = (uint8_t)(whole - ZYDIS_REGISTER_RAX);
    return arch == &arch_x86_64 && encoding < R8 ? by_encoding[encoding] : encoding;
}

static uint8_t whole_register(const struct arch *arch, const ZydisDecodedOperand *operand)
{
    bool whole =
        operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == arch->word_size * 8;
    return whole ? enclosing_number(arch, operand->reg.value) : NONE;
}

/* The register of an operand of the form offset(register). */
static uint8_t memory_base(const struct arch *arch, const ZydisDecodedOperand *operand)
{
    bool plain =
        operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.index == ZYDIS_REGISTER_NONE &&
        operand->mem.segment != ZYDIS_REGISTER_FS && operand->mem.segment != ZYDIS_REGISTER_GS;
    return plain ? enclosing_number(arch, operand->mem.base) : NONE;
}

static bool add_effect(struct instruction *out, struct effect effect)
{
    if (effect.reg == NONE || effect.base == NONE)
        return false;
    out->effects[out->effect_count++] = effect;
    return true;
}

static bool add_pop(const struct arch *arch, uint8_t reg, struct instruction *out)
{
    add_effect(out, (struct effect){EFFECT_LOAD, reg, arch->sp, 0});
    return reg == arch->sp ||
           add_effect(out, (struct effect){EFFECT_SET, arch->sp, arch->sp, arch->word_size});
}

/* Returns false for an instruction whose results cannot be told. */
static bool add_effects(const struct arch *arch, ZydisMnemonic mnemonic,
                        const ZydisDecodedOperand *operands, struct instruction *out)
{
    const ZydisDecodedOperand *to = &operands[0], *from = &operands[1];
    uint8_t reg = whole_register(arch, to), source = whole_register(arch, from);
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_PUSH:
    case ZYDIS_MNEMONIC_PUSHFD:
    case ZYDIS_MNEMONIC_PUSHFQ:
        if (mnemonic == ZYDIS_MNEMONIC_PUSH)
            add_effect(out, (struct effect){EFFECT_STORE, reg, arch->sp, -arch->word_size});
        return add_effect(out, (struct effect){EFFECT_SET, arch->sp, arch->sp, -arch->word_size});
    case ZYDIS_MNEMONIC_POP:
        return add_pop(arch, reg, out);
    case ZYDIS_MNEMONIC_POPFD:
    case ZYDIS_MNEMONIC_POPFQ:
        return add_pop(arch, NONE, out);
    case ZYDIS_MNEMONIC_LEAVE:
        add_effect(out, (struct effect){EFFECT_SET, arch->sp, arch->fp, 0});
        return add_pop(arch, arch->fp, out);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (from->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
            return false;
        int64_t amount = mnemonic == ZYDIS_MNEMONIC_ADD ? from->imm.value.s : -from->imm.value.s;
        return add_effect(out, (struct effect){EFFECT_SET, reg, reg, amount});
    case ZYDIS_MNEMONIC_LEA:
        return add_effect(
            out, (struct effect){EFFECT_SET, reg, memory_base(arch, from), from->mem.disp.value});
    case ZYDIS_MNEMONIC_MOV:
        return add_effect(out, (struct effect){EFFECT_SET, reg, source, 0}) ||
               add_effect(out, (struct effect){EFFECT_LOAD, reg, memory_base(arch, from),
                                               from->mem.disp.value}) ||
               add_effect(out, (struct effect){EFFECT_STORE, source, memory_base(arch, to),
                                               to->mem.disp.value});
    default:
        return false;
    }
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded, bool has_target)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_JMP:
        return has_target ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_NOP:
        return FLOW_PADDING;
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
        return FLOW_STOP;
    default:
        return has_target ? FLOW_BRANCH : FLOW_NEXT;
    }
}

static struct instruction decode(const struct arch *arch, const uint8_t *code, size_t size,
                                 uint64_t address)
{
    ZydisDecoder decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {};
    if (arch == &arch_x86_64)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    else
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &decoded, operands)))
        return (struct instruction){.flow = FLOW_STOP};

    struct instruction out = {.size = decoded.length};
    if (operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operands[0].imm.is_relative)
        out.target = address + decoded.length + operands[0].imm.value.u;
    out.flow = flow_of(&decoded, out.target != 0);
    if (out.flow == FLOW_CALL && out.target == address + out.size) { /* only pushes the pc */
        out.flow = FLOW_NEXT;
        add_effect(&out, (struct effect){EFFECT_SET, arch->sp, arch->sp, -arch->word_size});
    } else if (out.flow == FLOW_NEXT && !add_effects(arch, decoded.mnemonic, operands, &out)) {
        for (const ZydisDecodedOperand *it = operands; it < operands + decoded.operand_count; it++)
            if (it->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                (it->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
                enclosing_number(arch, it->reg.value) != NONE)
                out.clobbered |= register_bit(enclosing_number(arch, it->reg.value));
    }
    return out;
}

static struct instruction decode_64(const uint8_t *code, size_t size, uint64_t address)
{
    return decode(&arch_x86_64, code, size, address);
}

static struct instruction decode_32(const uint8_t *code, size_t size, uint64_t address)
{
    return decode(&arch_i386, code, size, address);
}

/* The size of `call *OPERAND`, from its ModRM and SIB bytes. */
static size_t indirect_call_size(uint8_t modrm, uint8_t sib)
{
    unsigned mode = modrm >> 6, base = modrm & 7;
    if (mode == 3)
        return 2;
    size_t size = base == 4 ? 3 : 2;
    if (mode == 0)
        return size + ((base == 4 ? sib & 7 : base) == 5 ? 4 : 0);
    return size + (mode == 1 ? 1 : 4);
}

static bool ends_in_call(const uint8_t *code, size_t size)
{
    const uint8_t *end = code + size;
    if (size >= DIRECT_CALL_SIZE && end[-DIRECT_CALL_SIZE] == 0xe8)
        return true;
    for (size_t length = 2; length <= MIN(size, 7); length++) {
        const uint8_t *call = end - length;
        if (call[0] == 0xff && (call[1] & 0x38) == 0x10 &&
            indirect_call_size(call[1], length > 2 ? call[2] : 0) == length)
            return true;
    }
    return false;
}

/* All but the data segment registers, which the kernel refuses. */
#define PERF_REGISTERS 0xff0fff

/* The kernel's struct sigcontext. */
static const uint8_t context_64[] = {R8,  R9,  R10, R11, R12, R13, R14, R15,    RDI,
                                     RSI, RBP, RBX, RDX, RAX, RCX, RSP, ARCH_PC};
static const uint8_t context_32[] = {NONE, NONE, NONE, NONE, EDI,  ESI,  EBP,    ESP,
                                     EBX,  EDX,  ECX,  EAX,  NONE, NONE, ARCH_PC};

/* pause, rdtsc and rdtscp */
static const char *const spin_endings[] = {"\xf3\x90", "\x0f\x31", "\x0f\x01\xf9", nullptr};

const struct arch arch_x86_64 = {
    .name = "x86-64",
    .elf_machine = EM_X86_64,
    .word_size = 8,
    .sp = RSP,
    .fp = RBP,
    .perf_register_mask = PERF_REGISTERS,
    .perf_order = (const uint8_t[]){RAX,  RBX,  RCX, RDX, RSI, RDI, RBP, RSP, ARCH_PC, NONE,
                                    NONE, NONE, R8,  R9,  R10, R11, R12, R13, R14,     R15},
    .register_count = 16,
    .direct_call_size = DIRECT_CALL_SIZE,
    .preserved = 1 << RBX | 1 << RBP | 1 << R12 | 1 << R13 | 1 << R14 | 1 << R15,
    .sigreturns =
        (const struct sigreturn[]){
            {"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9, 7, 0, 40, context_64}, /* mov $15,%rax; syscall */
            {"\xb8\x0f\0\0\0\x0f\x05", 7, 5, 0, 40, context_64},         /* mov $15,%eax; syscall */
            {},
        },
    .spin_endings = spin_endings,
    .decode = decode_64,
    .ends_in_call = ends_in_call,
};

const struct arch arch_i386 = {
    .name = "i386",
    .elf_machine = EM_386,
    .word_size = 4,
    .sp = ESP,
    .fp = EBP,
    .perf_register_mask = PERF_REGISTERS,
    .perf_order = (const uint8_t[]){EAX,  EBX,  ECX,  EDX,  ESI,  EDI,  EBP,  ESP,  ARCH_PC, NONE,
                                    NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE,    NONE},
    .register_count = 8,
    .direct_call_size = DIRECT_CALL_SIZE,
    .preserved = 1 << EBX | 1 << EBP | 1 << ESI | 1 << EDI,
    .sigreturns =
        (const struct sigreturn[]){
            {"\xb8\xad\0\0\0\xcd\x80", 7, 5, 0, 160, context_32},   /* mov $173,%eax; int $0x80 */
            {"\x58\xb8\x77\0\0\0\xcd\x80", 8, 6, 4, 4, context_32}, /* the same with pop and 119 */
            {},
        },
    .spin_endings = spin_endings,
    .decode = decode_32,
    .ends_in_call = ends_in_call,
};
