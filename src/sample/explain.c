/* The kernel gives one error number for many causes. These find the real one. */
#include "sampler.h"

#include <errno.h>
#include <pwd.h>
#include <sys/resource.h>
#include <unistd.h>

static int paranoid_level(void)
{
    return (int)proc_number("/proc/sys/kernel/perf_event_paranoid", 2);
}

/* The kernel's first check is of the flags, so any other answer came from before the kernel. */
static bool call_is_filtered(void)
{
    g_autofree char *status = proc_read("/proc/self/status");
    return proc_field_number(status, "Seccomp:", 0) != 0 &&
           perf_open(nullptr, 0, -1, ULONG_MAX) < 0 && errno != EINVAL;
}

bool explain_refusal(GError **error, int code, const struct counter *counter)
{
    if (code == EMFILE || code == ENFILE)
        return explain_descriptors(error, 2 * (size_t)g_get_num_processors());
    if (call_is_filtered())
        return fail(error, "a seccomp filter blocks perf_event_open, as containers do by default.\n"
                           "Start the container with --cap-add PERFMON, or attach from the host.");
    if (code == ENOSYS)
        return fail(error, "this kernel has no perf_event_open.\n"
                           "It needs to be built with CONFIG_PERF_EVENTS.");
    const bool denied = code == EACCES || code == EPERM;
    const int level = paranoid_level();
    if (denied && counter && counter->only_in_kernel && level > 1)
        return fail(error,
                    "%s happen in the kernel, which kernel.perf_event_paranoid=%d hides.\n"
                    "Use sudo, or run: sudo sysctl kernel.perf_event_paranoid=1",
                    counter->name, level);
    if (denied && level > 2)
        return fail(error,
                    "kernel.perf_event_paranoid is %d, which keeps ordinary users from profiling.\n"
                    "Use sudo, or run: sudo sysctl kernel.perf_event_paranoid=2",
                    level);
    if (denied)
        return fail(error,
                    "perf_event_open was refused although kernel.perf_event_paranoid is %d.\n"
                    "A security module such as SELinux is the likely cause; see its log.",
                    level);
    if (counter && (code == ENOENT || code == EOPNOTSUPP || code == ENODEV || code == EINVAL))
        return fail(error,
                    "this machine has no hardware counter for %s; most VMs have none.\n"
                    "Leave out -e to sample CPU time, or use a software event such as page-faults.",
                    counter->name);
    return fail_errno(error, code, "perf_event_open failed");
}

bool explain_locked_memory(GError **error, unsigned cpus, size_t ring_size)
{
    struct rlimit limit = {};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return fail(error,
                "no locked memory is left for %u sample rings of %zu KiB: other profilers of yours "
                "hold the %d KiB a CPU of kernel.perf_event_mlock_kb, and the memlock limit is "
                "%llu KiB.\nEnd those, or run: ulimit -l %u",
                cpus, ring_size >> 10, (int)proc_number("/proc/sys/kernel/perf_event_mlock_kb", 0),
                (unsigned long long)limit.rlim_cur >> 10, cpus * 1024);
}

bool explain_descriptors(GError **error, size_t needed)
{
    enum { FOR_OTHER_FILES = SPARE_DESCRIPTORS + 32 };
    struct rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    return fail(error,
                "out of file descriptors: one is needed for each thread on each CPU, about %zu in "
                "all, and the limit is %llu.\nRaise it, as root if need be: ulimit -n %zu",
                needed + FOR_OTHER_FILES, (unsigned long long)limit.rlim_cur,
                needed + FOR_OTHER_FILES);
}

bool explain_process_refusal(GError **error, int code, pid_t pid)
{
    g_autofree char *status = proc_read("/proc/%d/status", pid);
    if (code == ESRCH || !status)
        return fail(error, "there is no process %d", pid);
    if (code != EACCES && code != EPERM)
        return fail_errno(error, code, "cannot sample process %d", pid);
    const uid_t owner = (uid_t)proc_field_number(status, "Uid:", 0);
    if (owner != getuid()) {
        const struct passwd *user = getpwuid(owner);
        return fail(error, "process %d belongs to another user, %s (uid %u).\nUse sudo.", pid,
                    user ? user->pw_name : "unnamed", owner);
    }
    return fail(error,
                "process %d is protected from its own user: it is setuid, has capabilities, or "
                "made itself non-dumpable.\nUse sudo.",
                pid);
}

bool explain_cpu_wide_refusal(GError **error, int code, const char *folder)
{
    const char *what = folder ? "a cgroup" : "the whole machine";
    if (code == EACCES || code == EPERM)
        return fail(error,
                    "sampling %s needs privilege while kernel.perf_event_paranoid is %d.\n"
                    "Use sudo, or run: sudo sysctl kernel.perf_event_paranoid=0",
                    what, paranoid_level());
    g_autofree char *mount = proc_cgroup_mount("perf_event");
    if (folder && (code == EBADF || code == ENOENT))
        return fail(error, "%s is not a cgroup that can be sampled; those are under %s", folder,
                    mount ? mount : "a cgroup2 mount, and there is none");
    return fail_errno(error, code, "cannot sample %s", what);
}
