#include "limits.h"

#include <unistd.h>

enum { STALL_KINDS = 3 };
static const char *const stall_kinds[STALL_KINDS] = {"cpu", "io", "memory"};

struct limits {
    int64_t allowed_cpus, quota_millicpus;
    char *quota_folder; /* the cgroup whose quota is the tightest */
    char *stall_paths[STALL_KINDS];
    int64_t throttled_ns, stall_ns[STALL_KINDS];
};

static int64_t count_allowed_cpus(const struct scope *scope)
{
    g_autofree char *text = scope->pid_count ? proc_read("/proc/%d/status", scope->pids[0])
                            : scope->cgroup  ? proc_read("%s/cpuset.cpus.effective", scope->cgroup)
                                             : nullptr;
    const char *list = proc_field(text, scope->pid_count ? "Cpus_allowed_list:\t" : "");
    g_autoptr(GArray) cpus = list ? proc_parse_cpus(list) : nullptr;
    const int64_t online = sysconf(_SC_NPROCESSORS_ONLN);
    return cpus ? MIN(cpus->len, online) : online;
}

/* 0 if the cgroup sets none. */
static int64_t quota_of(const char *folder)
{
    g_autofree char *quota = proc_read("%s/cpu.max", folder);
    g_autofree char *period = quota ? g_strdup(strchr(quota, ' ')) : nullptr;
    if (!quota) {
        quota = proc_read("%s/cpu.cfs_quota_us", folder);
        period = proc_read("%s/cpu.cfs_period_us", folder);
    }
    return MAX(proc_field_number(quota, "", 0), 0) * 1000 /
           MAX(proc_field_number(period, "", 1), 1);
}

static void find_quota(struct limits *limits, const char *cgroup)
{
    g_autofree char *folder = g_canonicalize_filename(cgroup, nullptr);
    for (char *slash = nullptr; (slash = strrchr(folder, '/')); *slash = '\0') {
        const int64_t quota = quota_of(folder);
        if (quota && (!limits->quota_millicpus || quota < limits->quota_millicpus)) {
            limits->quota_millicpus = quota;
            g_free(limits->quota_folder);
            limits->quota_folder = g_strdup(folder);
        }
    }
}

static int64_t read_throttled_ns(const char *folder)
{
    g_autofree char *text = folder ? proc_read("%s/cpu.stat", folder) : nullptr;
    const int64_t us = proc_field_number(text, "throttled_usec ", UNKNOWN);
    return us >= 0 ? us * (int64_t)NS_PER_US : proc_field_number(text, "throttled_time ", UNKNOWN);
}

static int64_t read_stall_ns(const char *path)
{
    g_autofree char *text = proc_read("%s", path);
    const int64_t us =
        proc_field_number(text ? strstr(text, "total=") : nullptr, "total=", UNKNOWN);
    return us >= 0 ? us * (int64_t)NS_PER_US : UNKNOWN;
}

/* Stores the new reading and returns the growth. */
static int64_t advance(int64_t *reading, int64_t now)
{
    const int64_t before = *reading;
    *reading = now;
    return before < 0 || now < before ? UNKNOWN : now - before;
}

void limits_report(struct limits *limits, struct profile_run *run)
{
    int64_t *const stalls[STALL_KINDS] = {&run->cpu_stall_ns, &run->io_stall_ns,
                                          &run->memory_stall_ns};
    run->allowed_cpus = limits->allowed_cpus;
    run->quota_millicpus = limits->quota_millicpus;
    run->quota_throttled_ns =
        advance(&limits->throttled_ns, read_throttled_ns(limits->quota_folder));
    for (size_t i = 0; i < STALL_KINDS; i++)
        *stalls[i] = advance(&limits->stall_ns[i], read_stall_ns(limits->stall_paths[i]));
}

/* The cgroup folder for a controller, or nullptr for the whole machine. */
static char *folder_of(const struct scope *scope, const char *controller)
{
    return scope->pid_count ? proc_cgroup_folder(scope->pids[0], controller)
                            : g_strdup(scope->cgroup);
}

/* With version 1 the quota is in a hierarchy of its own, where only a member leads to it. */
static char *cpu_folder_of(const struct scope *scope)
{
    g_autofree char *mount =
        scope->cgroup && !scope->pid_count ? proc_cgroup_mount("cpu") : nullptr;
    if (!mount || g_str_has_prefix(scope->cgroup, mount))
        return folder_of(scope, "cpu");
    g_autoptr(GArray) members = proc_cgroup_processes(scope->cgroup);
    g_autofree char *shared = nullptr;
    for (guint i = 0; i < members->len; i++) {
        g_autofree char *folder = proc_cgroup_folder(g_array_index(members, pid_t, i), "cpu");
        if (folder && shared && !g_str_equal(folder, shared))
            return nullptr;
        shared = shared ?: g_steal_pointer(&folder);
    }
    return g_steal_pointer(&shared);
}

struct limits *limits_create(const struct scope *scope)
{
    struct limits *limits = g_new0(struct limits, 1);
    limits->allowed_cpus = count_allowed_cpus(scope);
    g_autofree char *cpu_folder = cpu_folder_of(scope);
    if (cpu_folder)
        find_quota(limits, cpu_folder);

    g_autofree char *unified = folder_of(scope, "pressure");
    for (size_t i = 0; i < STALL_KINDS; i++) {
        char *path = unified ? g_strdup_printf("%s/%s.pressure", unified, stall_kinds[i]) : nullptr;
        if (!path || access(path, R_OK) != 0) {
            g_free(path);
            path = g_strconcat("/proc/pressure/", stall_kinds[i], nullptr);
        }
        limits->stall_paths[i] = path;
    }
    limits_report(limits, &(struct profile_run){});
    return limits;
}

void limits_destroy(struct limits *limits)
{
    for (size_t i = 0; i < STALL_KINDS; i++)
        g_free(limits->stall_paths[i]);
    g_free(limits->quota_folder);
    g_free(limits);
}
