#include "heirs.h"

#include <unistd.h>

/* Each thread has a list of children to read at every poll. */
enum { MOST_THREADS = 32 };

/* All zeros once the process has been waited for. */
struct reading {
    struct process_charge charge;
    GArray *children;
};

struct heir {
    pid_t pid;
    struct heir *parent;
    struct reading before, latest; /* at the last two polls */
};

struct heirs {
    GHashTable *by_pid;
    GHashTable *followed; /* the ids of their children in the recording */
};

static void replace_reading(struct reading *reading, struct reading with)
{
    g_clear_pointer(&reading->children, g_array_unref);
    *reading = with;
}

static void free_heir(void *opaque)
{
    struct heir *heir = opaque;
    replace_reading(&heir->before, (struct reading){});
    replace_reading(&heir->latest, (struct reading){});
    g_free(heir);
}

struct heirs *heirs_create(void)
{
    struct heirs *heirs = g_new(struct heirs, 1);
    heirs->by_pid = g_hash_table_new_full(nullptr, nullptr, nullptr, free_heir);
    heirs->followed = g_hash_table_new(nullptr, nullptr);
    return heirs;
}

void heirs_destroy(struct heirs *heirs)
{
    g_hash_table_unref(heirs->by_pid);
    g_hash_table_unref(heirs->followed);
    g_free(heirs);
}

static struct heir *find_heir(const struct heirs *heirs, pid_t pid)
{
    return g_hash_table_lookup(heirs->by_pid, GINT_TO_POINTER(pid));
}

static void keep_latest(struct heir *heir)
{
    if (heir->latest.children)
        g_array_ref(heir->latest.children);
    replace_reading(&heir->before, heir->latest);
}

/* The children come first, so that each is in the list or in the total. */
static bool read_heir(struct heir *heir)
{
    g_autoptr(GArray) children = proc_children(heir->pid);
    struct reading reading = {};
    if (children && charge_of_process(heir->pid, &reading.charge))
        reading.children = g_steal_pointer(&children);
    replace_reading(&heir->latest, reading.children ? reading : (struct reading){});
    return reading.children;
}

static bool is_worth_watching(pid_t pid)
{
    g_autoptr(GArray) threads = proc_threads(pid);
    return pid != getpid() && threads->len <= MOST_THREADS; /* our own children wait for us */
}

void heirs_add(struct heirs *heirs, pid_t child, pid_t parent)
{
    g_hash_table_add(heirs->followed, GINT_TO_POINTER(child));
    struct heir *below = nullptr;
    struct proc_stat stat;
    for (pid_t pid = parent;
         !find_heir(heirs, pid) && is_worth_watching(pid) && proc_stat(pid, &stat);
         pid = stat.parent) {
        struct heir *heir = g_new(struct heir, 1);
        *heir = (struct heir){.pid = pid, .parent = find_heir(heirs, stat.parent)};
        read_heir(heir);
        keep_latest(heir);
        g_hash_table_insert(heirs->by_pid, GINT_TO_POINTER(pid), heir);
        if (below)
            below->parent = heir;
        below = heir;
    }
}

static void poll_heir(void *, void *opaque, void *)
{
    struct heir *heir = opaque;
    keep_latest(heir);
    int64_t own_ns = 0;
    /* A process has to run to start a child or to wait for one. */
    if (heir->latest.children &&
        (!charge_of_own_threads(heir->pid, &own_ns) || own_ns != heir->latest.charge.own_ns))
        read_heir(heir);
}

void heirs_poll(struct heirs *heirs)
{
    g_hash_table_foreach(heirs->by_pid, poll_heir, nullptr);
}

static bool a_stranger_has_ended(const struct heirs *heirs, const GArray *children,
                                 pid_t ended_heir)
{
    for (guint i = 0; children && i < children->len; i++) {
        const pid_t pid = g_array_index(children, pid_t, i);
        if (pid != ended_heir && !g_hash_table_contains(heirs->followed, GINT_TO_POINTER(pid)) &&
            process_is_gone(pid))
            return true;
    }
    return false;
}

static int64_t inherited_ns(struct process_charge charge)
{
    return total_of(charge.tree) - charge.own_ns;
}

int64_t heirs_claim(struct heirs *heirs, pid_t parent)
{
    int64_t passed_on_ns = 0; /* by the ancestors that have ended, and no part of the bequest */
    bool is_mixed = false;
    pid_t ended_heir = 0;
    for (struct heir *heir = find_heir(heirs, parent); heir; heir = heir->parent) {
        const struct process_charge before = heir->before.charge;
        const bool is_there = read_heir(heir);
        is_mixed |= a_stranger_has_ended(heirs, heir->before.children, ended_heir);
        keep_latest(heir);
        if (is_there)
            return is_mixed
                       ? 0
                       : inherited_ns(heir->latest.charge) - inherited_ns(before) - passed_on_ns;
        passed_on_ns += total_of(before.tree);
        ended_heir = heir->pid;
    }
    return 0;
}
