#include "charges.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

bool charge_of_own_threads(pid_t pid, int64_t *own_ns)
{
    clockid_t clock = 0;
    struct timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0)
        return false;
    *own_ns = time.tv_sec * (int64_t)NS_PER_S + time.tv_nsec;
    return true;
}

static int64_t timeval_ns(struct timeval time)
{
    return time.tv_sec * (int64_t)NS_PER_S + time.tv_usec * (int64_t)NS_PER_US;
}

/* Finer than /proc's clock ticks. It leaves the child for its launcher to wait for. */
static bool charge_of_ended_child(pid_t pid, struct cpu_time *tree)
{
    siginfo_t child = {};
    struct rusage usage;
    if (syscall(SYS_waitid, P_PID, pid, &child, WEXITED | WNOHANG | WNOWAIT, &usage) != 0 ||
        !child.si_pid)
        return false;
    *tree = (struct cpu_time){timeval_ns(usage.ru_utime), timeval_ns(usage.ru_stime)};
    return true;
}

/* The kernel rounds down, so the middle of the tick is the nearest guess. */
static int64_t unrounded(uint64_t whole_ticks_ns)
{
    return whole_ticks_ns ? (int64_t)(whole_ticks_ns + proc_tick_ns() / 2) : 0;
}

bool charge_of_process(pid_t pid, struct process_charge *charge)
{
    struct proc_stat stat;
    if (charge_of_ended_child(pid, &charge->tree))
        return charge_of_own_threads(pid, &charge->own_ns);
    if (!proc_stat(pid, &stat) || !charge_of_own_threads(pid, &charge->own_ns))
        return false;
    charge->tree.user_ns =
        charge->own_ns - (int64_t)stat.system_ns + unrounded(stat.children_user_ns);
    charge->tree.system_ns = (int64_t)stat.system_ns + unrounded(stat.children_system_ns);
    return true;
}

bool process_is_gone(pid_t pid)
{
    return !charge_of_own_threads(pid, &(int64_t){});
}

bool process_started_after(pid_t pid, uint64_t time_ns)
{
    struct proc_stat stat;
    const uint64_t since_ns = now_ns() - time_ns; /* read first, so that a delay cannot mislead */
    return proc_stat(pid, &stat) && proc_age_ns(&stat) < since_ns;
}

static bool charge_of_machine(struct machine_charge *charge)
{
    g_autofree char *text = proc_read("/proc/stat");
    int64_t user = 0, nice = 0, system = 0, irq = 0, softirq = 0, steal = 0;
    if (!text ||
        // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote it
        sscanf(text,
               "cpu %" SCNd64 " %" SCNd64 " %" SCNd64 " %*s %*s %" SCNd64 " %" SCNd64 " %" SCNd64,
               &user, &nice, &system, &irq, &softirq, &steal) != 6)
        return false;
    const int64_t tick_ns = (int64_t)proc_tick_ns();
    charge->busy = (struct cpu_time){(user + nice) * tick_ns, (system + irq + softirq) * tick_ns};
    charge->stolen_ns = steal * tick_ns;
    return true;
}

double stolen_share_since(struct machine_charge *reading)
{
    const struct machine_charge before = *reading;
    if (!charge_of_machine(reading) || reading->stolen_ns <= before.stolen_ns)
        return 0;
    const int64_t stolen = reading->stolen_ns - before.stolen_ns;
    const int64_t busy = total_of(reading->busy) - total_of(before.busy);
    return (double)stolen / (double)(stolen + MAX(busy, 0));
}

bool charge_of_cgroup(const char *folder, struct cpu_time *time)
{
    if (!folder) {
        struct machine_charge machine = {};
        const bool is_known = charge_of_machine(&machine);
        *time = machine.busy;
        return is_known;
    }
    g_autofree char *text = proc_read("%s/cpu.stat", folder);
    time->user_ns = proc_field_number(text, "user_usec ", -1) * (int64_t)NS_PER_US;
    time->system_ns = proc_field_number(text, "system_usec ", -1) * (int64_t)NS_PER_US;
    return time->user_ns >= 0;
}
