/* System calls and kernel functions in which threads block. */
#include "look.h"

enum { NONE = -1 };

static const struct call_row {
    const char *name;
    enum wait_call call;
    short numbers[3]; /* in the order of `conventions` */
} calls[] = {
    {"futex", CALL_FUTEX, {202, 240, 98}},
    {"futex", CALL_FUTEX, {NONE, 422, NONE}},
    {"flock", CALL_LOCK, {73, 143, 32}},
    {"fcntl", CALL_LOCK, {72, 221, 25}},
    {"semop", CALL_LOCK, {65, NONE, 193}},
    {"semtimedop", CALL_LOCK, {220, 420, 192}},
    {"read", CALL_DESCRIPTOR, {0, 3, 63}},
    {"write", CALL_DESCRIPTOR, {1, 4, 64}},
    {"readv", CALL_DESCRIPTOR, {19, 145, 65}},
    {"writev", CALL_DESCRIPTOR, {20, 146, 66}},
    {"sendfile", CALL_DESCRIPTOR, {40, 239, 71}},
    {"splice", CALL_DESCRIPTOR, {275, 313, 76}},
    {"pread", CALL_IO, {17, 180, 67}},
    {"pwrite", CALL_IO, {18, 181, 68}},
    {"preadv", CALL_IO, {295, 333, 69}},
    {"pwritev", CALL_IO, {296, 334, 70}},
    {"open", CALL_IO, {2, 5, NONE}},
    {"openat", CALL_IO, {257, 295, 56}},
    {"fsync", CALL_IO, {74, 118, 82}},
    {"fdatasync", CALL_IO, {75, 148, 83}},
    {"sync", CALL_IO, {162, 36, 81}},
    {"syncfs", CALL_IO, {306, 344, 267}},
    {"sync_file_range", CALL_IO, {277, 314, 84}},
    {"msync", CALL_IO, {26, 144, 227}},
    {"fallocate", CALL_IO, {285, 324, 47}},
    {"getdents", CALL_IO, {217, 220, 61}},
    {"io_getevents", CALL_IO, {208, 247, 4}},
    {"io_uring_enter", CALL_IO, {426, 426, 426}},
    {"socketcall", CALL_NET, {NONE, 102, NONE}},
    {"connect", CALL_NET, {42, 362, 203}},
    {"sendto", CALL_NET, {44, 369, 206}},
    {"recvfrom", CALL_NET, {45, 371, 207}},
    {"sendmsg", CALL_NET, {46, 370, 211}},
    {"recvmsg", CALL_NET, {47, 372, 212}},
    {"sendmmsg", CALL_NET, {307, 345, 269}},
    {"recvmmsg", CALL_NET, {299, 337, 243}},
    {"poll", CALL_POLL, {7, 168, NONE}},
    {"ppoll", CALL_POLL, {271, 309, 73}},
    {"ppoll", CALL_POLL, {NONE, 414, NONE}},
    {"select", CALL_SELECT, {23, 142, NONE}},
    {"pselect", CALL_SELECT, {270, 308, 72}},
    {"pselect", CALL_SELECT, {NONE, 413, NONE}},
    {"accept", CALL_EVENT, {43, NONE, 202}},
    {"accept4", CALL_EVENT, {288, 364, 242}},
    {"epoll_wait", CALL_EVENT, {232, 256, NONE}},
    {"epoll_pwait", CALL_EVENT, {281, 319, 22}},
    {"epoll_pwait2", CALL_EVENT, {441, 441, 441}},
    {"nanosleep", CALL_SLEEP, {35, 162, 101}},
    {"clock_nanosleep", CALL_SLEEP, {230, 267, 115}},
    {"clock_nanosleep", CALL_SLEEP, {NONE, 407, NONE}},
    {"waitpid", CALL_CHILD_OR_SIGNAL, {NONE, 7, NONE}},
    {"wait4", CALL_CHILD_OR_SIGNAL, {61, 114, 260}},
    {"waitid", CALL_CHILD_OR_SIGNAL, {247, 284, 95}},
    {"vfork", CALL_CHILD_OR_SIGNAL, {58, 190, NONE}},
    {"pause", CALL_CHILD_OR_SIGNAL, {34, 29, NONE}},
    {"sigsuspend", CALL_CHILD_OR_SIGNAL, {130, 179, 133}},
    {"sigtimedwait", CALL_CHILD_OR_SIGNAL, {128, 177, 137}},
    {"sigtimedwait", CALL_CHILD_OR_SIGNAL, {NONE, 421, NONE}},
};

static const struct convention {
    const struct arch *arch;
    uint8_t arguments[3];
} conventions[] = {
    {&arch_x86_64, {5, 4, 1}}, /* rdi, rsi, rdx */
    {&arch_i386, {3, 1, 2}},   /* ebx, ecx, edx */
    {&arch_arm64, {0, 1, 2}},
};

static size_t convention_of(const struct arch *arch)
{
    size_t index = 0;
    while (conventions[index].arch != arch)
        index++;
    return index;
}

const uint8_t *argument_registers(const struct arch *arch)
{
    return conventions[convention_of(arch)].arguments;
}

void site_set_call(struct wait_site *site, long number)
{
    const size_t column = convention_of(site->arch);
    for (size_t i = 0; i < G_N_ELEMENTS(calls) && number != NONE; i++) {
        if (calls[i].numbers[column] == number) {
            site->call = calls[i].call;
            site->name = calls[i].name;
            return;
        }
    }
}

enum wait_call call_of_kernel_function(const char *name)
{
    /* Parts of names, since kernels rename and inline these freely. */
    static const struct {
        enum wait_call call;
        const char *parts[11];
    } functions[] = {
        {CALL_FUTEX, {"futex"}},
        {CALL_SLEEP, {"nanosleep"}},
        {CALL_EVENT, {"ep_poll", "epoll_", "accept"}},
        {CALL_POLL, {"sys_poll", "sys_ppoll", "do_poll"}},
        {CALL_SELECT, {"do_select", "sys_select"}},
        {CALL_LOCK, {"locks_lock_", "_setlk", "semtimedop"}},
        {CALL_CHILD_OR_SIGNAL, {"kernel_wait", "sigtimedwait", "sigsuspend", "sys_pause"}},
        {CALL_NET, {"sock_", "sk_wait", "sk_stream_", "tcp_", "inet_", "unix_", "skb_wait"}},
        {CALL_IO,
         {"pipe_", "io_schedule", "folio_wait", "wait_on_page", "vfs_", "fsync", "jbd2_", "tty_",
          "eventfd_", "io_cqring"}},
    };
    if (g_str_equal(name, "do_wait"))
        return CALL_CHILD_OR_SIGNAL;
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
        for (const char *const *part = functions[i].parts; *part; part++)
            if (strstr(name, *part))
                return functions[i].call;
    return CALL_UNKNOWN;
}
