#include "tracee.h"

#include "test.h"

#include <errbar/proc.h>

#include <elf.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

struct file {
    void *image;
    Elf *elf;
    struct unwind_table *table;
};

static void file_free(void *data)
{
    struct file *file = data;
    unwind_table_destroy(file->table);
    elf_end(file->elf);
    g_free(file->image);
    g_free(file);
}

static size_t read_memory(const struct tracee *tracee, uint64_t address, void *bytes, size_t size)
{
    struct iovec here = {bytes, size}, there = {GSIZE_TO_POINTER(address), size};
    ssize_t count = process_vm_readv(tracee->pid, &here, 1, &there, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}

uint64_t tracee_word(const struct tracee *tracee, uint64_t address)
{
    uint64_t word = 0;
    read_memory(tracee, address, &word, tracee->arch->word_size);
    return word;
}

/* The kernel's struct user_regs_struct, by DWARF number. */
static void read_registers(struct tracee *tracee)
{
    enum { NO = ARCH_SKIP };
    static const uint8_t order_64[] = {15, 14, 13, 12, 6, 3,  11,      10, 9,  8,
                                       0,  2,  1,  4,  5, NO, ARCH_PC, NO, NO, 7};
    static const uint8_t order_32[] = {3, 1, 2, 6, 7, 5, 0, NO, NO, NO, NO, NO, ARCH_PC, NO, NO, 4};
    uint64_t words[34];
    struct iovec buffer = {words, sizeof words};
    ck_assert_int_eq(ptrace(PTRACE_GETREGSET, tracee->pid, NT_PRSTATUS, &buffer), 0);
    if (arch_host() == &arch_arm64) {
        tracee->arch = &arch_arm64;
        arch_read_perf_registers(tracee->arch, words, &tracee->registers);
        return;
    }
    bool wide = buffer.iov_len == 27 * sizeof *words;
    tracee->arch = wide ? &arch_x86_64 : &arch_i386;
    struct cursor cursor = cursor_over(words, sizeof words);
    for (size_t i = 0; i < (wide ? sizeof order_64 : sizeof order_32); i++) {
        uint64_t value = wide ? cursor_u64(&cursor) : cursor_u32(&cursor);
        uint8_t number = wide ? order_64[i] : order_32[i];
        if (number == ARCH_PC)
            tracee->registers.pc = value;
        else if (number != NO)
            registers_set(&tracee->registers, number, value);
    }
}

static int wait_for_stop(struct tracee *tracee)
{
    int status;
    if (waitpid(tracee->pid, &status, 0) != tracee->pid || !WIFSTOPPED(status)) {
        tracee->pid = 0;
        return 0;
    }
    read_registers(tracee);
    return WSTOPSIG(status);
}

/* On arm64 a single step makes every exclusive store fail, so this does it in the tracee's place.
 */
static bool emulate_exclusive_store(struct tracee *tracee)
{
    enum { PC = 32, ZERO = 31 };
    const uint32_t code = (uint32_t)tracee_word(tracee, tracee->registers.pc);
    if (tracee->arch != &arch_arm64 || (code & 0x3fe00000) != 0x08000000)
        return false;
    uint64_t words[34];
    struct iovec all = {words, sizeof words};
    ptrace(PTRACE_GETREGSET, tracee->pid, NT_PRSTATUS, &all);
    uint64_t value = (code & 31) == ZERO ? 0 : words[code & 31];
    const size_t size = (size_t)1 << (code >> 30);
    process_vm_writev(tracee->pid, &(struct iovec){&value, size}, 1,
                      &(struct iovec){GSIZE_TO_POINTER(words[code >> 5 & 31]), size}, 1, 0);
    words[code >> 16 & 31] = 0;
    words[PC] += sizeof code;
    ptrace(PTRACE_SETREGSET, tracee->pid, NT_PRSTATUS, &all);
    read_registers(tracee);
    return true;
}

int tracee_resume(struct tracee *tracee, int request, int signal)
{
    if (request == PTRACE_SINGLESTEP && !signal && emulate_exclusive_store(tracee))
        return SIGTRAP;
    ptrace((enum __ptrace_request)request, tracee->pid, nullptr, (long)signal);
    return wait_for_stop(tracee);
}

struct tracee *tracee_start(const char *command)
{
    const char *line = format("cd %s && exec %s >/dev/null", scratch(), command);
    pid_t pid = fork();
    if (pid == 0) {
        if (ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0)
            execl("/bin/sh", "sh", "-c", line, nullptr);
        _exit(127);
    }
    elf_version(EV_CURRENT);
    struct tracee *tracee = g_new0(struct tracee, 1);
    tracee->pid = pid;
    tracee->regions = g_array_new(false, false, sizeof(struct code_region));
    tracee->files = g_hash_table_new_full(nullptr, nullptr, nullptr, file_free);
    if (wait_for_stop(tracee) != SIGTRAP) {
        tracee_end(tracee);
        skip("ptrace is not allowed");
    }
    ptrace(PTRACE_SETOPTIONS, pid, nullptr, (long)PTRACE_O_EXITKILL);
    ck_assert_int_eq(tracee_resume(tracee, PTRACE_CONT, 0), SIGTRAP);
    tracee_read_maps(tracee);
    return tracee;
}

void tracee_end(struct tracee *tracee)
{
    if (tracee->pid && kill(tracee->pid, SIGKILL) == 0)
        waitpid(tracee->pid, nullptr, 0);
    g_array_unref(tracee->regions);
    g_hash_table_unref(tracee->files);
    g_free(tracee);
}

bool tracee_run_for(struct tracee *tracee, unsigned microseconds)
{
    ptrace(PTRACE_CONT, tracee->pid, nullptr, nullptr);
    g_usleep(microseconds);
    kill(tracee->pid, SIGSTOP);
    int signal = wait_for_stop(tracee);
    while (signal && signal != SIGSTOP)
        signal = tracee_resume(tracee, PTRACE_CONT, signal == SIGTRAP ? 0 : signal);
    if (signal)
        tracee_read_maps(tracee);
    return signal;
}

void tracee_run_to_entry(struct tracee *tracee)
{
    /* The auxiliary vector follows the count of arguments, the arguments and the environment. */
    uint64_t word = tracee->arch->word_size, slot = tracee->registers.values[tracee->arch->sp];
    for (slot += (tracee_word(tracee, slot) + 2) * word; tracee_word(tracee, slot);)
        slot += word;
    for (slot += word; tracee_word(tracee, slot) != AT_ENTRY;)
        slot += 2 * word;
    uint64_t entry = tracee_word(tracee, slot + word);
    if (entry == tracee->registers.pc)
        return;
    const unsigned long int3 = 0xcc, brk = 0xd4200000, pc_in_user_area = 16 * 8;
    long code = ptrace(PTRACE_PEEKTEXT, tracee->pid, entry, nullptr);
    ptrace(PTRACE_POKETEXT, tracee->pid, entry, tracee->arch == &arch_arm64 ? brk : int3);
    ck_assert_int_eq(tracee_resume(tracee, PTRACE_CONT, 0), SIGTRAP);
    ptrace(PTRACE_POKETEXT, tracee->pid, entry, code);
    if (tracee->registers.pc != entry) /* x86 stops after the breakpoint */
        ptrace(PTRACE_POKEUSER, tracee->pid, pc_in_user_area, entry);
    read_registers(tracee);
    tracee_read_maps(tracee);
}

static struct file *open_file(struct tracee *tracee, const char *path,
                              const struct code_region *region)
{
    struct file *file = g_hash_table_lookup(tracee->files, path);
    if (file)
        return file;
    file = g_new0(struct file, 1);
    if (g_str_equal(path, "[vdso]")) {
        file->image = g_malloc(region->end - region->start);
        file->elf = elf_memory(file->image, read_memory(tracee, region->start, file->image,
                                                        region->end - region->start));
    } else {
        scoped_fd int fd = open(path, O_RDONLY);
        file->elf = elf_begin(fd, ELF_C_READ_MMAP, nullptr);
    }
    file->table = unwind_table_create(file->elf);
    g_hash_table_insert(tracee->files, (char *)path, file);
    return file;
}

static uint64_t bias_of(Elf *elf, uint64_t start, uint64_t offset)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++)
        if (header.p_type == PT_LOAD && (header.p_flags & PF_X))
            return start - offset + header.p_offset - header.p_vaddr;
    return 0;
}

void tracee_read_maps(struct tracee *tracee)
{
    char line[PATH_MAX + 100];
    snprintf(line, sizeof line, "/proc/%d/maps", tracee->pid);
    FILE *maps = fopen(line, "r");
    g_array_set_size(tracee->regions, 0);
    tracee->version++;
    while (fgets(line, sizeof line, maps)) {
        char *rest, *name = strpbrk(g_strchomp(line), "/[");
        struct code_region region = {.start = strtoull(line, &rest, 16)};
        region.end = strtoull(rest + 1, &rest, 16);
        if (rest[3] != 'x' || g_strcmp0(name, "[vsyscall]") == 0)
            continue;
        const char *path = g_intern_string(name ? name : "[jit]");
        region.module = (struct module *)path;
        region.generated = !name;
        if (name) {
            struct file *file = open_file(tracee, path, &region);
            region.table = file->table;
            region.bias = bias_of(file->elf, region.start, strtoull(rest + 5, nullptr, 16));
        }
        g_array_append_val(tracee->regions, region);
    }
    fclose(maps);
}

static const struct code_region *lookup(void *space, uint64_t address)
{
    const struct tracee *tracee = space;
    for (guint i = 0; i < tracee->regions->len; i++) {
        const struct code_region *region = &g_array_index(tracee->regions, struct code_region, i);
        if (address >= region->start && address < region->end)
            return region;
    }
    return nullptr;
}

struct unwind_input tracee_sample(struct tracee *tracee)
{
    if (!lookup(tracee, tracee->registers.pc))
        tracee_read_maps(tracee);
    size_t size = read_memory(tracee, tracee->registers.values[tracee->arch->sp], tracee->stack,
                              sizeof tracee->stack);
    return (struct unwind_input){.arch = tracee->arch,
                                 .registers = &tracee->registers,
                                 .stack = tracee->stack,
                                 .stack_size = size,
                                 .copy_full = size == sizeof tracee->stack,
                                 .lookup = lookup,
                                 .read_code = proc_read_memory,
                                 .pid = tracee->pid,
                                 .space = tracee,
                                 .space_version = tracee->version,
                                 .may_block = true};
}

struct frame tracee_frame(struct tracee *tracee, uint64_t address)
{
    const struct code_region *region = lookup(tracee, address);
    return region ? (struct frame){region->module, address - region->bias}
                  : (struct frame){nullptr, address};
}

char *frames_text(const struct frame *frames, size_t count)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    for (size_t i = 0; i < MIN(count, 16); i++) {
        const char *path = frames[i].module ? (const char *)frames[i].module : "?",
                   *slash = strrchr(path, '/');
        g_string_append_printf(text, "%s%s+%#" PRIx64, i ? " < " : "", slash ? slash + 1 : path,
                               frames[i].address);
    }
    return format("%s", text->str);
}
