/* Mapping ELF files so that one which shrinks under us cannot kill us. */
#include "private.h"

#include <elfutils/libdwelf.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

/* A signal handler has no context but statics. The newest pages overwrite the oldest. */
static _Atomic uintptr_t lost_pages[256];
static atomic_uint lost_count;
static uintptr_t page_size;

static void replace_lost_page(int signal_number, siginfo_t *info, void *)
{
    char *page = (char *)info->si_addr - (uintptr_t)info->si_addr % page_size;
    if (info->si_code != BUS_ADRERR ||
        mmap(page, page_size, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
             0) == MAP_FAILED) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    }
    lost_pages[lost_count++ % G_N_ELEMENTS(lost_pages)] = (uintptr_t)page;
}

bool elf_bytes_were_lost(const void *bytes, size_t size)
{
    for (size_t i = 0; i < MIN(lost_count, G_N_ELEMENTS(lost_pages)); i++)
        if (lost_pages[i] - (uintptr_t)bytes < size)
            return true;
    return false;
}

static void *prepare(void *unused)
{
    elf_version(EV_CURRENT);
    page_size = (uintptr_t)getpagesize();
    const struct sigaction action = {.sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, nullptr);
    return unused;
}

Elf *elf_map(int fd)
{
    static GOnce once = G_ONCE_INIT;
    g_once(&once, prepare, nullptr);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, nullptr);
    if (elf && elf_kind(elf) == ELF_K_ELF && elf_cntl(elf, ELF_C_FDDONE) == 0)
        return elf;
    elf_end(elf);
    return nullptr;
}

const uint8_t *elf_find_build_id(Elf *elf, size_t *size)
{
    const void *bytes = nullptr;
    const ssize_t found = dwelf_elf_gnu_build_id(elf, &bytes);
    *size = found > 0 ? (size_t)found : 0;
    return found > 0 ? bytes : nullptr;
}

char *hexadecimal(const uint8_t *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    char *text = g_malloc0(2 * size + 1);
    for (size_t i = 0; i < size; i++) {
        text[2 * i] = digits[bytes[i] >> 4];
        text[2 * i + 1] = digits[bytes[i] & 15];
    }
    return text;
}
