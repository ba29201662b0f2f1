#include <errbar/arch.h>

#include <elf.h>

const struct arch *arch_host(void)
{
#if defined(__x86_64__)
    return &arch_x86_64;
#elif defined(__aarch64__)
    return &arch_arm64;
#else
#error "errbar runs on x86-64 and arm64"
#endif
}

const struct arch *arch_host_compat(void)
{
    return arch_host() == &arch_x86_64 ? &arch_i386 : nullptr;
}

const struct arch *arch_for_machine(unsigned elf_machine)
{
    static const struct arch *const all[] = {&arch_x86_64, &arch_i386, &arch_arm64};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        if (all[i]->elf_machine == elf_machine)
            return all[i];
    return nullptr;
}

void arch_read_perf_registers(const struct arch *arch, const uint64_t *values,
                              struct registers *registers)
{
    uint64_t word_mask = arch->word_size == 4 ? UINT32_MAX : UINT64_MAX;
    const uint8_t *number = arch->perf_order;
    registers->known = 0;
    for (uint64_t left = arch->perf_register_mask; left; left &= left - 1, number++, values++) {
        if (*number == ARCH_PC)
            registers->pc = *values & word_mask;
        else if (*number != ARCH_SKIP)
            registers_set(registers, *number, *values & word_mask);
    }
}
