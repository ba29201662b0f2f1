/* Processes and threads, through fork, exec and exit. */
#include "space.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

/* Under sustained loss, reading /proc after every gap would cause the next one. */
constexpr uint64_t REREAD_INTERVAL_NS = 50 * NS_PER_MS;

struct process {
    pid_t pid, parent; /* the parent is 0 unless the fork was seen */
    char name[TASK_NAME_SIZE];
    GHashTable *thread_names; /* by thread id, of those alive */
    struct space *space;
    uint64_t space_version;
    struct code_file *jit;
    uint64_t program_started_ns; /* CLOCK_MONOTONIC; 0 if it was found running */
    uint64_t read_at_ns;         /* when /proc was last read for it */
    uint64_t losses_seen;
    bool jit_is_inherited; /* it is still that of the process that it was forked from */
    bool needs_reading, in_exec, ended, swept_once;
};

struct target {
    GHashTable *processes;
    struct file_set *files;
    uint64_t space_versions, losses;
};

static void set_space(struct target *target, struct process *process, struct space *space)
{
    process->space = space;
    process->space_version = ++target->space_versions;
}

static void free_process(void *opaque)
{
    struct process *process = opaque;
    space_release(process->space);
    code_file_release(process->jit);
    g_hash_table_unref(process->thread_names);
    g_free(process);
}

struct target *target_create(module_retirer *retire, void *context)
{
    struct target *target = g_new0(struct target, 1);
    target->processes = g_hash_table_new_full(nullptr, nullptr, nullptr, free_process);
    target->files = file_set_create(retire, context);
    return target;
}

void target_destroy(struct target *target)
{
    g_hash_table_unref(target->processes);
    file_set_destroy(target->files);
    g_free(target);
}

static struct process *find_process(const struct target *target, pid_t pid)
{
    return g_hash_table_lookup(target->processes, GINT_TO_POINTER(pid));
}

/* Replaces any earlier process that had the id. */
static struct process *add_process(struct target *target, pid_t pid, const char *name)
{
    struct process *process = g_new0(struct process, 1);
    process->pid = pid;
    g_strlcpy(process->name, name, sizeof process->name);
    process->thread_names = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    process->losses_seen = target->losses;
    set_space(target, process, nullptr);
    g_hash_table_insert(target->processes, GINT_TO_POINTER(pid), process);
    return process;
}

static const char *thread_name(const struct process *process, pid_t tid)
{
    const char *name = g_hash_table_lookup(process->thread_names, GINT_TO_POINTER(tid));
    return name ? name : process->name;
}

static void name_thread(struct process *process, pid_t tid, const char name[TASK_NAME_SIZE])
{
    if (tid == process->pid)
        memmove(process->name, name, TASK_NAME_SIZE);
    g_hash_table_insert(process->thread_names, GINT_TO_POINTER(tid),
                        g_memdup2(name, TASK_NAME_SIZE));
    process->ended = process->swept_once = false;
}

static uint64_t program_start_since_epoch(const struct process *process)
{
    uint64_t age_ns = now_ns() - process->program_started_ns;
    if (!process->program_started_ns) {
        struct proc_stat stat;
        if (!proc_stat(process->pid, &stat))
            return 0;
        age_ns = proc_age_ns(&stat);
    }
    return clock_ns(CLOCK_REALTIME) - age_ns;
}

/* Slow. A forked child goes on to write other code than its parent does, at the same addresses. */
static void make_own_jit(struct target *target, struct process *process)
{
    struct code_file *inherited = process->jit;
    process->jit = file_set_add_jit(
        target->files, module_create_jit(process->pid, program_start_since_epoch(process),
                                         inherited ? inherited->module : nullptr));
    process->jit_is_inherited = false;
    if (inherited)
        set_space(target, process, space_replace_jit(process->space, process->jit));
    code_file_release(inherited);
}

static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"[heap]",    "[stack", "[anon",
                                           "/dev/zero", "/SYSV",  "/anon_hugepage"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(path, prefixes[i]))
            return true;
    return !*path;
}

/* A runtime announces its jitdump file by mapping it as code. */
static bool is_jitdump(const char *path)
{
    const char *name = strrchr(path, '/');
    return name && g_str_has_prefix(name, "/jit-") && strstr(name, ".dump");
}

static bool has_root_folder(pid_t tid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/root", tid);
    return access(path, F_OK) == 0;
}

/* A short process is gone before its records are read, and with it the way into its container.
 * Its ancestors likely share that, and whatever is found there must prove its identity anyway. */
static enum file_search find_file(struct target *target, const struct process *process, pid_t tid,
                                  const struct mapping *mapping, bool may_block,
                                  struct code_file **file)
{
    enum { MOST_ANCESTORS = 16 };
    enum file_search search = file_set_find(target->files, tid, mapping, may_block, file);
    for (int i = 0; i < MOST_ANCESTORS && search == FILE_FOUND && !(*file)->table &&
                    *mapping->path == '/' && process && process->parent && !has_root_folder(tid);
         i++) {
        tid = process->parent;
        process = find_process(target, tid);
        *file = nullptr;
        search = file_set_find(target->files, tid, mapping, may_block, file);
    }
    return search;
}

static bool apply_mapping(struct target *target, struct process *process, pid_t tid,
                          const struct mapping *mapping, bool may_block)
{
    const bool jitdump = is_jitdump(mapping->path);
    struct code_file *file = nullptr;
    if (!jitdump && !is_anonymous(mapping->path) &&
        find_file(target, process, tid, mapping, may_block, &file) == FILE_WOULD_BLOCK)
        return false;
    if (!file) {
        const bool has_own_jit = process->jit && !process->jit_is_inherited;
        if ((!has_own_jit || jitdump) && !may_block)
            return false;
        if (!has_own_jit)
            make_own_jit(target, process);
        file = process->jit;
    }
    if (jitdump)
        module_set_jitdump(file->module, tid, mapping);
    else
        set_space(target, process, space_map(process->space, mapping, file));
    return true;
}

struct maps_reading {
    struct target *target;
    struct process *process;
    pid_t tid;
};

static void read_mapping(void *context, const struct mapping *mapping)
{
    const struct maps_reading *reading = context;
    /* Nothing can run there: the kernel emulates the calls. */
    if (!g_str_equal(mapping->path, "[vsyscall]"))
        apply_mapping(reading->target, reading->process, reading->tid, mapping, true);
}

static void forget_mappings(struct target *target, struct process *process)
{
    space_release(process->space);
    set_space(target, process, nullptr);
}

static void read_process(struct target *target, struct process *process)
{
    /* After a loss, what we knew may be of a program that has since been replaced. But a process
     * that has ended, or is non-dumpable, shows no mappings, and then only its name can tell. */
    const bool after_loss = process->losses_seen != target->losses;
    char old_name[TASK_NAME_SIZE];
    memcpy(old_name, process->name, sizeof old_name);
    const bool same_name = proc_thread_name(process->pid, process->pid, process->name) &&
                           g_str_equal(old_name, process->name);
    if (after_loss && !same_name)
        forget_mappings(target, process);
    process->losses_seen = target->losses;
    process->needs_reading = false;
    process->read_at_ns = now_ns();
    g_hash_table_remove_all(process->thread_names);

    g_autoptr(GArray) tids = proc_threads(process->pid);
    bool has_maps = false;
    for (guint i = 0; i < tids->len; i++) {
        struct maps_reading reading = {target, process, g_array_index(tids, pid_t, i)};
        /* A main thread that has ended is still listed, with no mappings. */
        g_autofree char *maps =
            has_maps ? nullptr : proc_read("/proc/%d/task/%d/maps", process->pid, reading.tid);
        const bool hidden = !has_maps && !maps && errno == EACCES;
        if (maps && *maps) {
            has_maps = true;
            if (after_loss)
                forget_mappings(target, process);
            proc_parse_maps(maps, read_mapping, &reading);
        }
        char name[TASK_NAME_SIZE];
        if ((has_maps || hidden) && proc_thread_name(process->pid, reading.tid, name))
            name_thread(process, reading.tid, name);
    }
}

void target_discover(struct target *target, pid_t pid)
{
    read_process(target, add_process(target, pid, "[unknown]"));
}

/* nullptr if /proc must be read and that is not allowed now. */
static struct process *current_process(struct target *target, pid_t pid, bool may_block)
{
    struct process *process = find_process(target, pid);
    const bool stale = process && !process->ended &&
                       (process->needs_reading || process->losses_seen != target->losses) &&
                       now_ns() - process->read_at_ns > REREAD_INTERVAL_NS;
    if (process && !stale)
        return process;
    if (!may_block)
        return nullptr;
    if (!process)
        process = add_process(target, pid, "[unknown]");
    read_process(target, process);
    return process;
}

static bool apply_fork(struct target *target, const struct event *event, bool may_block)
{
    const struct process *known = find_process(target, event->pid);
    if (known && known->read_at_ns > event->time_ns && event->pid == event->tid)
        return true; /* /proc has told of it already */
    struct process *parent = current_process(target, event->parent.pid, may_block);
    if (!parent)
        return false;
    const char *name = thread_name(parent, event->parent.tid);
    struct process *process = parent;
    if (event->pid != parent->pid) {
        process = add_process(target, event->pid, name);
        set_space(target, process, space_share(parent->space));
        process->program_started_ns = event->time_ns;
        process->losses_seen = parent->losses_seen;
        process->parent = parent->pid;
        process->jit = parent->jit ? code_file_hold(parent->jit) : nullptr;
        process->jit_is_inherited = parent->jit;
    }
    name_thread(process, event->tid, name);
    return true;
}

static void apply_exec(struct target *target, const struct event *event)
{
    const struct process *before = find_process(target, event->pid);
    const pid_t parent = before ? before->parent : 0;
    struct process *process = add_process(target, event->pid, event->name);
    process->parent = parent;
    name_thread(process, event->pid, event->name);
    process->program_started_ns = event->time_ns;
    process->in_exec = true;
}

bool target_apply(struct target *target, const struct event *event, bool may_block)
{
    /* A process that we do not know is read whole when it is first sampled. */
    struct process *process = find_process(target, event->pid);
    switch (event->type) {
    case EVENT_MAP:
        return !process || apply_mapping(target, process, event->tid, &event->mapping, may_block);
    case EVENT_FORK:
        return apply_fork(target, event, may_block);
    case EVENT_EXEC:
        apply_exec(target, event);
        break;
    case EVENT_RENAME:
        if (process)
            name_thread(process, event->tid, event->name);
        break;
    case EVENT_EXIT:
        if (process) {
            g_hash_table_remove(process->thread_names, GINT_TO_POINTER(event->tid));
            process->ended = g_hash_table_size(process->thread_names) == 0;
        }
        break;
    case EVENT_LOST:
        target->losses++;
        break;
    default:
        break;
    }
    return true;
}

/* A process is kept a little past its end, since a CPU-wide event still samples its teardown. */
static gboolean is_over(void *, void *value, void *context)
{
    const struct target *target = context;
    struct process *process = value;
    const bool end_may_be_missed =
        process->losses_seen != target->losses || g_hash_table_size(process->thread_names) == 0;
    if (!process->ended &&
        !(end_may_be_missed && process->pid > 0 && kill(process->pid, 0) != 0 && errno == ESRCH))
        return false;
    const bool over = process->swept_once;
    process->swept_once = true;
    return over;
}

void target_sweep(struct target *target, bool files)
{
    g_hash_table_foreach_remove(target->processes, is_over, target);
    file_set_sweep(target->files, files);
}

bool target_task(struct target *target, pid_t pid, pid_t tid, bool may_block, struct task *task)
{
    struct process *process = current_process(target, pid, may_block);
    if (!process || (process->jit_is_inherited && !may_block))
        return false;
    /* Most children exec before they are ever looked up. */
    if (process->jit_is_inherited)
        make_own_jit(target, process);
    *task = (struct task){.names = {.pid = pid, .tid = tid},
                          .space = process->space,
                          .space_version = process->space_version,
                          .in_exec = process->in_exec,
                          .ended = process->ended};
    memcpy(task->names.process, process->name, TASK_NAME_SIZE);
    memcpy(task->names.thread, thread_name(process, tid), TASK_NAME_SIZE);
    return true;
}

void target_saw_pc(struct target *target, pid_t pid, uint64_t pc)
{
    struct process *process = find_process(target, pid);
    process->in_exec = false;
    process->needs_reading |= !target_find_code(process->space, pc);
}
