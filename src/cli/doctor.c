/* errbar doctor: what this machine allows, found by trying, and the smallest fix for the rest. */
#include "cli.h"

#include <errbar/sample.h>
#include <errbar/symbol.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

static void report(bool allowed, const char *what, const char *detail)
{
    g_auto(GStrv) lines = g_strsplit(detail, "\n", -1);
    for (size_t i = 0; lines[i]; i++)
        printf("%-4s%-22s%s\n", i ? "" : allowed ? "ok" : "no", i ? "" : what, lines[i]);
}

static void check_kernel_frames(const struct sampler_grant *grant)
{
    if (!grant->kernel) {
        report(false, "kernel frames",
               "time in the kernel is counted, but as [unsampled].\n"
               "Use sudo, or run: sudo sysctl kernel.perf_event_paranoid=1");
        return;
    }
    report(true, "kernel frames", "time in the kernel gets stacks");
    const char *source = kernel_names_source();
    report(source, "kernel names",
           source ? source
                  : "/proc/kallsyms hides its addresses.\n"
                    "Use sudo, or run: sudo sysctl kernel.kptr_restrict=0");
}

static void check_rings(const struct sampler_grant *grant)
{
    const bool roomy = grant->ring_size >= 512 << 10;
    g_autofree char *detail = g_strdup_printf(
        "%zu KiB on each of %u CPUs, for stacks of up to %zu KiB%s", grant->ring_size >> 10,
        grant->cpus, (grant->stack_size + 512) >> 10,
        roomy ? "" : ".\nLocked memory is short: end other profilers, or raise 'ulimit -l'.");
    report(roomy, "sample rings", detail);

    struct rlimit limit = {};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlim_t threads = limit.rlim_max / grant->cpus;
    g_autofree char *reach = g_strdup_printf(
        "descriptors are enough for about %llu threads%s", (unsigned long long)threads,
        threads >= 256 ? "" : ".\nFor more, raise 'ulimit -Hn'.");
    report(threads >= 256, "attaching with -p", reach);
}

static void check_cpu_wide(void)
{
    g_autoptr(GError) error = nullptr;
    const bool allowed = sampler_may_sample_cpus(&error);
    report(allowed, "-a and cgroups", allowed ? "-a and --cgroup" : error->message);
    if (!allowed)
        return;
    g_autofree char *ours = proc_cgroup_folder(getpid(), "perf_event");
    const bool writable = ours && faccessat(AT_FDCWD, ours, W_OK, AT_EACCESS) == 0;
    const int code = errno;
    g_autofree char *detail =
        !ours      ? g_strdup("no cgroup2 or perf_event hierarchy is mounted")
        : writable ? g_strdup_printf("below %s", ours)
                   : g_strdup_printf("cannot make a cgroup in %s: %s.\nUse sudo%s.", ours,
                                     g_strerror(code), code == EROFS ? " on the host" : "");
    report(writable, "--own-cgroup", detail);
}

static void check_counters(void)
{
    g_autoptr(GError) error = nullptr;
    const struct sampler_options options = {
        .counter = &counters[0], .period = counters[0].default_period, .ring_size = 64 << 10};
    g_autoptr(Sampler) sampler = sampler_create(&options, nullptr, &error);
    report(sampler, "hardware counters", sampler ? "-e cycles and the like" : error->message);
}

int doctor_main(int argc, char **argv)
{
    static const struct argp argp = {
        .doc = "Show what this machine allows you to profile, and the smallest fix for the rest."};
    argp_parse(&argp, argc, argv, 0, nullptr, nullptr);

    g_autoptr(GError) error = nullptr;
    struct sampler *sampler =
        sampler_create(&(struct sampler_options){.period = NS_PER_MS}, nullptr, &error);
    if (!sampler) {
        report(false, "sampling", error->message);
        return EXIT_OWN_FAILURE;
    }
    const struct sampler_grant grant = *sampler_grant(sampler);
    sampler_destroy(sampler);
    g_autofree char *detail =
        g_strdup_printf("%s (kernel.perf_event_paranoid is %d)",
                        geteuid() == 0 ? "any process" : "your own processes",
                        (int)proc_number("/proc/sys/kernel/perf_event_paranoid", 2));
    report(true, "sampling", detail);
    check_rings(&grant);
    check_kernel_frames(&grant);
    check_cpu_wide();
    check_counters();
    return 0;
}
