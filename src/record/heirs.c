#include "heirs.h"

#include <unistd.h>

struct heir {
    pid_t pid;
    struct heir *parent;
    struct process_charge before, charge; /* at the last two polls; zeros once it is gone */
};

struct heirs {
    GHashTable *by_pid;
};

struct heirs *heirs_create(void)
{
    struct heirs *heirs = g_new(struct heirs, 1);
    heirs->by_pid = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    return heirs;
}

void heirs_destroy(struct heirs *heirs)
{
    g_hash_table_unref(heirs->by_pid);
    g_free(heirs);
}

static struct heir *find_heir(const struct heirs *heirs, pid_t pid)
{
    return g_hash_table_lookup(heirs->by_pid, GINT_TO_POINTER(pid));
}

void heirs_add(struct heirs *heirs, pid_t parent)
{
    struct heir *child = nullptr;
    struct proc_stat stat;
    struct process_charge charge;
    /* Our own children wait for us to read them. */
    for (pid_t pid = parent; pid != getpid() && !find_heir(heirs, pid) && proc_stat(pid, &stat) &&
                             charge_of_process(pid, &charge);
         pid = stat.parent) {
        struct heir *heir = g_new(struct heir, 1);
        *heir = (struct heir){pid, find_heir(heirs, stat.parent), charge, charge};
        g_hash_table_insert(heirs->by_pid, GINT_TO_POINTER(pid), heir);
        if (child)
            child->parent = heir;
        child = heir;
    }
}

static void poll_heir(void *, void *opaque, void *)
{
    struct heir *heir = opaque;
    heir->before = heir->charge;
    int64_t own_ns = 0;
    /* A process has to run to wait for a child. */
    if (!charge_of_own_threads(heir->pid, &own_ns) ||
        (own_ns != heir->charge.own_ns && !charge_of_process(heir->pid, &heir->charge)))
        heir->charge = (struct process_charge){};
}

void heirs_poll(struct heirs *heirs)
{
    g_hash_table_foreach(heirs->by_pid, poll_heir, nullptr);
}

static int64_t inherited_ns(struct process_charge charge)
{
    return total_of(charge.tree) - charge.own_ns;
}

int64_t heirs_claim(struct heirs *heirs, pid_t parent)
{
    int64_t passed_on_ns = 0; /* by the ancestors that have ended, and no part of the bequest */
    for (struct heir *heir = find_heir(heirs, parent); heir; heir = heir->parent) {
        const struct process_charge before = heir->before;
        const bool is_there = charge_of_process(heir->pid, &heir->charge);
        heir->before = heir->charge = is_there ? heir->charge : (struct process_charge){};
        if (is_there)
            return inherited_ns(heir->charge) - inherited_ns(before) - passed_on_ns;
        passed_on_ns += total_of(before.tree);
    }
    return 0;
}
