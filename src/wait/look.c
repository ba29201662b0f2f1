#include "look.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { FIRST_COPY = 16 << 10, LARGEST_COPY = 8 << 20, MOST_DESCRIPTORS = 16, LINE_SIZE = 512 };

/* One open and one read, since these are read many times a second. Returns an errno value. */
static int read_line(pid_t pid, pid_t tid, const char *file, char line[LINE_SIZE])
{
    snprintf(line, LINE_SIZE, "/proc/%d/task/%d/%s", pid, tid, file);
    scoped_fd int fd = open(line, O_RDONLY | O_CLOEXEC);
    const ssize_t size = fd < 0 ? -1 : read(fd, line, LINE_SIZE - 1);
    line[MAX(size, 0)] = '\0';
    return size < 0 ? errno : 0;
}

bool look_at_schedstat(pid_t pid, pid_t tid, struct schedstat *stat)
{
    char line[LINE_SIZE];
    return !read_line(pid, tid, "schedstat", line) &&
           // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote it
           sscanf(line, "%" SCNu64 " %" SCNu64 " %" SCNu64, &stat->run_ns, &stat->delay_ns,
                  &stat->arrivals) == 3 &&
           stat->arrivals;
}

char look_at_state(pid_t pid, pid_t tid)
{
    char line[LINE_SIZE];
    const char *name_end = read_line(pid, tid, "stat", line) ? nullptr : strrchr(line, ')');
    return (char)(name_end && name_end[1] ? name_end[2] : '\0');
}

pid_t look_at_inner_tid(pid_t pid, pid_t tid)
{
    g_autofree char *status = proc_read("/proc/%d/task/%d/status", pid, tid);
    return proc_inner_id(status, tid);
}

static bool is_socket(pid_t tid, int fd)
{
    char path[LINE_SIZE], link[sizeof "socket:" - 1];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    /* stat would ask the file system, which may be the very thing that hangs. */
    return readlink(path, link, sizeof link) == sizeof link &&
           !memcmp(link, "socket:", sizeof link);
}

static enum wait_call call_of_poll(pid_t tid, uint64_t address, uint32_t count)
{
    struct pollfd fds[MOST_DESCRIPTORS];
    if (count > MOST_DESCRIPTORS || !proc_read_memory(tid, address, fds, count * sizeof *fds))
        return CALL_NET;
    for (uint32_t i = 0; i < count; i++)
        if (is_socket(tid, fds[i].fd))
            return CALL_NET;
    return CALL_IO;
}

static enum wait_call call_of_select(pid_t tid, uint32_t count, const uint64_t sets[2])
{
    unsigned listed = 0;
    for (int i = 0; i < 2; i++) {
        fd_set set = {};
        if (sets[i] &&
            (count > FD_SETSIZE || !proc_read_memory(tid, sets[i], &set, (count + 7) / 8)))
            return CALL_NET;
        for (int fd = 0; sets[i] && fd < (int)count; fd++)
            if (FD_ISSET(fd, &set) && (++listed > MOST_DESCRIPTORS || is_socket(tid, fd)))
                return CALL_NET;
    }
    return listed ? CALL_IO : CALL_SLEEP;
}

static enum wait_call call_of_wchan(pid_t pid, pid_t tid)
{
    char line[LINE_SIZE];
    return read_line(pid, tid, "wchan", line) ? CALL_UNKNOWN : call_of_kernel_function(line);
}

static void settle_call(struct wait_site *site, pid_t pid, pid_t tid)
{
    const uint64_t *arguments = site->arguments;
    if (site->call == CALL_DESCRIPTOR)
        site->call = is_socket(tid, (int)arguments[0]) ? CALL_NET : CALL_IO;
    else if (site->call == CALL_POLL && (uint32_t)arguments[1])
        site->call = call_of_poll(tid, arguments[0], (uint32_t)arguments[1]);
    else if (site->call == CALL_SELECT)
        site->call = call_of_select(tid, (uint32_t)arguments[0], arguments + 1);
    else if (site->call == CALL_UNKNOWN)
        site->call = call_of_wchan(pid, tid);
}

static const struct arch *arch_at(const struct task *task, uint64_t pc, uint64_t sp)
{
    const struct code_region *region = target_find_code(task->space, pc);
    Elf *elf = region && region->module ? region->module->unwind_elf : nullptr;
    const bool narrow = elf ? gelf_getclass(elf) == ELFCLASS32 : (pc | sp) <= UINT32_MAX;
    return narrow ? arch_host_compat() : arch_host();
}

/* The stack's top is not known, so the copy grows until the walk has enough. */
static struct unwind_result walk_stack(struct looker *looker, const struct task *task,
                                       const struct wait_site *site, uint64_t pc, uint64_t sp)
{
    const struct arch *arch = site->arch;
    struct registers registers = {.pc = pc};
    registers_set(&registers, arch->sp, sp);
    /* vfork keeps its return address in one of these. */
    for (size_t i = 0; site->has_arguments && i < G_N_ELEMENTS(site->arguments); i++)
        registers_set(&registers, argument_registers(arch)[i], site->arguments[i]);
    struct unwind_result walk = {.end = UNWIND_DEEP};
    for (size_t size = FIRST_COPY; size <= LARGEST_COPY && walk.end == UNWIND_DEEP; size *= 8) {
        if (size > looker->buffer_size)
            looker->buffer = g_realloc(looker->buffer, looker->buffer_size = size);
        const ssize_t copied =
            process_vm_readv(task->names.tid, &(struct iovec){looker->buffer, size}, 1,
                             &(struct iovec){GSIZE_TO_POINTER(sp), size}, 1, 0);
        const struct sample copy = {.arch = arch,
                                    .stack = looker->buffer,
                                    .stack_size = (uint32_t)MAX(copied, 0),
                                    .copy_full = copied == (ssize_t)size};
        walk = target_walk(looker->target, looker->unwinder, task, &copy, &registers,
                           looker->may_block);
    }
    return walk;
}

struct glimpse *look_at_sample(struct looker *looker, const struct event *event)
{
    const struct sample *sample = &event->sample;
    struct task task;
    if (!sample->arch || !target_task(looker->target, event->pid, event->tid, true, &task))
        return nullptr;
    struct registers registers;
    arch_read_perf_registers(sample->arch, sample->registers, &registers);
    const struct unwind_result walk =
        target_walk(looker->target, looker->unwinder, &task, sample, &registers, true);
    return glimpse_create(&(struct wait_site){}, event->time_ns, &walk);
}

static struct glimpse *look_without_permission(struct looker *looker, pid_t pid, pid_t tid)
{
    const int64_t scope = proc_number("/proc/sys/kernel/yama/ptrace_scope", 0);
    notes_add(looker->notes, NOTE_WARNING,
              "reading the stack of a blocked thread needs ptrace permission, which is missing; "
              "a wait whose kind is hidden too counts as [other].\n%s",
              scope == 1 ? "Launch the program under errbar, run errbar as root, or: "
                           "sudo sysctl kernel.yama.ptrace_scope=0"
              : scope == 3
                  ? "kernel.yama.ptrace_scope is 3, which binds root too, until the next boot."
                  : "Run errbar as root, or with CAP_SYS_PTRACE.");
    const struct wait_site site = {.call = call_of_wchan(pid, tid)};
    return site.call ? glimpse_create(&site, now_ns(), &(struct unwind_result){}) : nullptr;
}

struct glimpse *look_at_thread(struct looker *looker, pid_t pid, pid_t tid)
{
    char line[LINE_SIZE];
    const int code = read_line(pid, tid, "syscall", line);
    if (code == EPERM || code == EACCES)
        return look_without_permission(looker, pid, tid);

    /* The call's number and its six arguments, or only -1; then sp and pc. */
    uint64_t words[9];
    size_t count = 0;
    for (char *next = line, *end = nullptr; count < G_N_ELEMENTS(words); next = end, count++) {
        words[count] = strtoull(next, &end, 0);
        if (end == next)
            break;
    }
    if (count < 3 || !words[count - 1])
        return nullptr;
    const uint64_t sp = words[count - 2], pc = words[count - 1];
    struct task task;
    if (!target_task(looker->target, pid, tid, looker->may_block, &task)) {
        looker->would_block = true;
        return nullptr;
    }
    struct wait_site site = {.arch = arch_at(&task, pc, sp)};
    if (site.arch && count == G_N_ELEMENTS(words)) {
        site_set_call(&site, (long)words[0]);
        site.has_arguments = site.call;
        memcpy(site.arguments, words + 1, sizeof site.arguments);
    }
    settle_call(&site, pid, tid);
    const struct unwind_result walk =
        site.arch ? walk_stack(looker, &task, &site, pc, sp) : (struct unwind_result){};
    looker->would_block |= walk.end == UNWIND_WOULD_BLOCK;
    return walk.end == UNWIND_WOULD_BLOCK ? nullptr : glimpse_create(&site, now_ns(), &walk);
}

void looker_deinit(struct looker *looker)
{
    g_clear_pointer(&looker->buffer, g_free);
}
