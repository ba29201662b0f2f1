#include "accounts.h"

#include "heirs.h"

struct account *accounts_find(const struct accounts *accounts, pid_t pid)
{
    return g_hash_table_lookup(accounts->by_pid, GINT_TO_POINTER(pid));
}

bool accounts_have_read(const struct accounts *accounts, const struct account *account,
                        const struct account **root)
{
    bool is_read = false;
    guint steps = g_hash_table_size(accounts->by_pid); /* ids can be reused */
    *root = account;
    for (const struct account *parent = nullptr;
         !is_read && steps-- && (parent = accounts_find(accounts, (*root)->parent)); *root = parent)
        is_read = !parent->gone || parent->read_at_ns >= last_known_ns(account);
    return is_read;
}

static struct account *open_account(struct accounts *accounts, pid_t pid, pid_t parent,
                                    const char *name)
{
    struct account *account = g_new0(struct account, 1);
    *account = (struct account){.pid = pid, .parent = parent, .known_at_ns = now_ns()};
    g_strlcpy(account->name, name, sizeof account->name);
    struct account *earlier = accounts_find(accounts, pid);
    if (earlier) {
        earlier->gone = true;
        accounts->closer(accounts->context, earlier);
    }
    g_hash_table_insert(accounts->by_pid, GINT_TO_POINTER(pid), account);
    return account;
}

static void watch_heir(void *, void *opaque, void *accounts)
{
    struct account *account = opaque;
    account->has_heir = !accounts_find(accounts, account->parent);
    if (account->has_heir)
        heirs_add(((struct accounts *)accounts)->heirs, account->pid, account->parent);
}

void accounts_open(struct accounts *accounts, const struct scope *scope, const GArray *processes,
                   account_closer *closer, void *context)
{
    *accounts =
        (struct accounts){.by_pid = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                          .scope = scope,
                          .heirs = heirs_create(),
                          .closer = closer,
                          .context = context};
    for (guint i = 0; i < processes->len; i++) {
        const pid_t pid = g_array_index(processes, pid_t, i);
        struct proc_stat stat;
        struct process_charge charge;
        if (!proc_stat(pid, &stat) || !charge_of_process(pid, &charge))
            continue;
        struct account *account = open_account(accounts, pid, stat.parent, stat.name);
        account->first = account->last = charge;
        account->read_at_ns = now_ns();
    }
    g_hash_table_foreach(accounts->by_pid, watch_heir, accounts);
    accounts->start_ns = now_ns();
}

void accounts_clear(struct accounts *accounts)
{
    g_hash_table_unref(accounts->by_pid);
    heirs_destroy(accounts->heirs);
}

/* For a process whose record of birth was lost. */
static struct account *open_late(struct accounts *accounts, pid_t pid)
{
    struct proc_stat stat = {.name = "[unknown]", .parent = accounts->scope->pids[0]};
    proc_stat(pid, &stat);
    return open_account(accounts, pid, stat.parent, stat.name);
}

/* An orphan's new parent is older than the recording and lives on, though /proc may hide it. */
static bool parent_was_missed(const struct accounts *accounts, const struct account *account)
{
    const pid_t parent = account->parent;
    return account->known_at_ns > accounts->start_ns && parent > 0 &&
           !accounts_find(accounts, parent) &&
           (process_is_gone(parent) || process_started_after(parent, accounts->start_ns));
}

static void tell_parent(const struct accounts *accounts, const struct account *account)
{
    struct account *parent = accounts_find(accounts, account->parent);
    if (parent)
        parent->lost_a_child = true;
}

void accounts_apply(struct accounts *accounts, const struct event *event)
{
    accounts->missed_events |= event->type == EVENT_LOST;
    /* A task's last samples can have no id, and the clock of -1 or 0 would be our own. */
    if (event->pid <= 0)
        return;
    if (event->type == EVENT_FORK && event->pid == event->tid) {
        const struct account *parent = accounts_find(accounts, event->parent.pid);
        const char *name = parent ? parent->name : "[unknown]";
        open_account(accounts, event->pid, event->parent.pid, name)->known_at_ns = event->time_ns;
    }
    struct account *account = accounts_find(accounts, event->pid);
    const bool names_parent = !account || event->type == EVENT_FORK || event->type == EVENT_EXIT;
    if (!account && event->type == EVENT_SAMPLE)
        account = open_late(accounts, event->pid);
    if (!account)
        return;
    account->samples += event->type == EVENT_SAMPLE;
    account->samples_since_read +=
        event->type == EVENT_SAMPLE && event->time_ns >= account->read_at_ns;
    account->exited |= event->type == EVENT_EXIT && event->pid == event->tid;
    if (event->type == EVENT_EXIT)
        account->last_exit_ns = event->time_ns;
    if (event->type == EVENT_THREAD_TOTAL)
        account->ended_threads_ns += (int64_t)event->amount;
    else if (event->type == EVENT_EXIT && event->parent.pid)
        account->parent = event->parent.pid;
    else if ((event->type == EVENT_EXEC || event->type == EVENT_RENAME) && event->pid == event->tid)
        memcpy(account->name, event->name, sizeof account->name);
    if (event->type == EVENT_EXIT && event->pid == event->tid)
        tell_parent(accounts, account);
    /* Without its ancestors it would count as a root, and again in the total of the first one. */
    while (names_parent && parent_was_missed(accounts, account))
        account = open_late(accounts, account->parent);
}

static bool lost_its_id(const struct accounts *accounts, const struct account *account)
{
    return (account->exited || accounts->missed_events) &&
           process_started_after(account->pid, account->known_at_ns);
}

static void keep_reading(struct account *account, struct process_charge charge)
{
    account->last = charge;
    account->samples_since_read = 0;
    account->read_at_ns = now_ns();
}

static void mark_gone(struct accounts *accounts, struct account *account)
{
    account->gone = true;
    account->gone_by_ns = now_ns();
    tell_parent(accounts, account);
    if (account->has_heir)
        accounts->inherited_ns += heirs_claim(accounts->heirs, account->parent);
}

static void read_account(struct accounts *accounts, struct account *account)
{
    const bool whole = account->lost_a_child || !accounts_find(accounts, account->parent);
    struct process_charge charge = account->last;
    if (!charge_of_own_threads(account->pid, &charge.own_ns) ||
        charge.own_ns < account->last.own_ns ||
        (charge.own_ns > account->last.own_ns && lost_its_id(accounts, account))) {
        mark_gone(accounts, account);
        return;
    }
    const bool has_run = charge.own_ns != account->last.own_ns;
    charge.tree.user_ns += charge.own_ns - account->last.own_ns;
    account->lost_a_child &= !has_run;
    if (!(whole && has_run) || charge_of_process(account->pid, &charge))
        keep_reading(account, charge);
}

/* The time of a child that ended before its parent has gone on to that parent's own. */
static void pass_to_ancestor(void *, void *opaque, void *accounts)
{
    struct account *account = opaque;
    guint steps = g_hash_table_size(((struct accounts *)accounts)->by_pid); /* ids can be reused */
    for (const struct account *parent = nullptr;
         account->gone && steps-- && (parent = accounts_find(accounts, account->parent)) &&
         parent->closed;)
        account->parent = parent->parent;
}

/* A long exit ends in no record. This tells that it was not over when the parent was read. */
static void reread_if_exiting(void *, void *opaque, void *accounts)
{
    struct account *account = opaque;
    if (account->exited && !account->gone)
        read_account(accounts, account);
}

static gboolean is_closed(void *, void *account, void *)
{
    return ((const struct account *)account)->closed;
}

static void close_if_due(void *, void *account, void *opaque)
{
    const struct accounts *accounts = opaque;
    if (((const struct account *)account)->closed)
        accounts->closer(accounts->context, account);
}

void accounts_poll(struct accounts *accounts, uint64_t time_ns)
{
    heirs_poll(accounts->heirs);
    GHashTableIter all;
    g_hash_table_iter_init(&all, accounts->by_pid);
    for (struct account *account = nullptr;
         g_hash_table_iter_next(&all, nullptr, (void **)&account);) {
        /* The clocks are read later than `time_ns`, up to which the events have come. */
        account->closed = account->gone && account->gone_by_ns <= time_ns;
        if (!account->gone)
            read_account(accounts, account);
    }
    g_hash_table_foreach(accounts->by_pid, reread_if_exiting, accounts);
    g_hash_table_foreach(accounts->by_pid, close_if_due, accounts);
    g_hash_table_foreach(accounts->by_pid, pass_to_ancestor, accounts);
    g_hash_table_foreach_remove(accounts->by_pid, is_closed, nullptr);
}

void accounts_read_fully(struct accounts *accounts)
{
    g_autoptr(GList) all = g_hash_table_get_values(accounts->by_pid);
    for (const GList *link = all; link; link = link->next) {
        struct account *account = link->data;
        struct process_charge charge;
        if (!account->gone && lost_its_id(accounts, account))
            mark_gone(accounts, account);
        if (!account->gone && charge_of_process(account->pid, &charge))
            keep_reading(account, charge);
    }
    /* A child that was waited for after its own reading may be in its parent's. */
    for (const GList *link = all; link; link = link->next) {
        struct account *account = link->data;
        if (!account->gone && process_is_gone(account->pid))
            mark_gone(accounts, account);
    }
}
