/* There are two ways to add up a process tree, and each can miss time. The tree totals of the
 * processes still there hold every child that was waited for, but under no name. The processes'
 * own times have names, but miss what each did after its last reading. So the names get their own
 * times, and what the tree totals have beyond those goes to the processes that ended. */
#include "ledger.h"

#include "balance.h"

enum { MOST_HISTORY = 1024 };

struct account {
    pid_t pid, parent;
    char name[TASK_NAME_SIZE];
    struct process_charge first, last; /* in this window */
    int64_t ended_threads_ns;
    uint64_t samples, samples_since_read;
    uint64_t known_at_ns; /* it had started by then */
    uint64_t read_at_ns, gone_by_ns;
    bool exited;  /* its main thread has, so its id may soon be another's */
    bool gone;    /* it has been waited for */
    bool settled; /* and an earlier window has counted that */
    bool closed;  /* in this window's sums, and about to be forgotten */
};

struct name_total {
    int64_t own_ns, sampled_ns;
};

struct ledger {
    const struct scope *scope;
    uint64_t period;
    GHashTable *accounts;
    struct cpu_time cgroup_last;
    struct balance balance;
    uint64_t start_ns;
    bool missed_events;

    /* This window's sums, over the accounts that are closed. */
    GHashTable *by_name;
    struct cpu_time tree;
    struct window_sums sums;
    char ended_name[2 * TASK_NAME_SIZE];

    uint64_t samples, tasks, tasks_from_before;
    GArray *history;
    uint64_t history_step_ns;
};

static bool follows_processes(const struct ledger *ledger)
{
    return ledger->scope->pid_count > 0;
}

static struct account *find_account(const struct ledger *ledger, pid_t pid)
{
    return g_hash_table_lookup(ledger->accounts, GINT_TO_POINTER(pid));
}

static int64_t sampled_ns(const struct ledger *ledger, uint64_t samples)
{
    return (int64_t)(samples * ledger->period);
}

static int64_t clock_and_samples_ns(const struct ledger *ledger, const struct account *account)
{
    const int64_t unread = account->gone ? sampled_ns(ledger, account->samples_since_read) : 0;
    return account->last.own_ns + unread - account->first.own_ns;
}

/* Once a process's clock is gone, the timers have to tell the rest. */
static int64_t own_ns(const struct ledger *ledger, const struct account *account)
{
    return MAX(clock_and_samples_ns(ledger, account),
               account->gone ? account->ended_threads_ns - account->first.own_ns : 0);
}

static void add_tree_total(struct ledger *ledger, const struct account *account)
{
    ledger->tree.user_ns -= account->first.tree.user_ns;
    ledger->tree.system_ns -= account->first.tree.system_ns;
    if (account->gone && find_account(ledger, account->parent))
        return; /* its whole life is now in its parent's total */
    const int64_t since_read =
        account->first.own_ns + own_ns(ledger, account) - account->last.own_ns;
    ledger->tree.user_ns += account->last.tree.user_ns + (account->gone ? since_read : 0);
    ledger->tree.system_ns += account->last.tree.system_ns;
}

static struct name_total *name_total(struct ledger *ledger, const char *name)
{
    struct name_total *total = g_hash_table_lookup(ledger->by_name, name);
    if (!total) {
        total = g_new0(struct name_total, 1);
        g_hash_table_insert(ledger->by_name, g_strdup(name), total);
    }
    return total;
}

static void add_to_sums(struct ledger *ledger, const struct account *account)
{
    if (account->settled)
        return;
    struct name_total *total = name_total(ledger, account->name);
    const int64_t own = own_ns(ledger, account);
    total->own_ns += own;
    total->sampled_ns += sampled_ns(ledger, account->samples);
    const int64_t clocked = account->read_at_ns ? clock_and_samples_ns(ledger, account) : own;
    ledger->sums.own += own;
    ledger->sums.clocked += clocked;
    ledger->sums.clocked_by_timers += clocked - (account->last.own_ns - account->first.own_ns);
    add_tree_total(ledger, account);
    if (account->gone) {
        const bool alike = !*ledger->ended_name || g_str_equal(ledger->ended_name, account->name);
        g_strlcpy(ledger->ended_name, alike ? account->name : "[ended processes]",
                  sizeof ledger->ended_name);
    }
}

static struct account *open_account(struct ledger *ledger, pid_t pid, pid_t parent,
                                    const char *name)
{
    struct account *account = g_new0(struct account, 1);
    *account = (struct account){.pid = pid, .parent = parent, .known_at_ns = now_ns()};
    g_strlcpy(account->name, name, sizeof account->name);
    struct account *earlier = find_account(ledger, pid);
    if (earlier) {
        earlier->gone = true;
        add_to_sums(ledger, earlier);
    }
    g_hash_table_insert(ledger->accounts, GINT_TO_POINTER(pid), account);
    return account;
}

/* False if there is no cgroup's account to read. */
static bool read_cgroup(struct ledger *ledger, struct cpu_time *charged)
{
    struct cpu_time now;
    if ((follows_processes(ledger) && !ledger->scope->cgroup) ||
        !charge_of_cgroup(ledger->scope->cgroup, &now))
        return false;
    *charged = (struct cpu_time){now.user_ns - ledger->cgroup_last.user_ns,
                                 now.system_ns - ledger->cgroup_last.system_ns};
    ledger->cgroup_last = now;
    return true;
}

struct ledger *ledger_create(const struct scope *scope, const GArray *processes, uint64_t period)
{
    struct ledger *ledger = g_new0(struct ledger, 1);
    ledger->scope = scope;
    ledger->period = period;
    ledger->accounts = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    ledger->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    ledger->history = g_array_new(false, false, sizeof(struct shortfall_point));
    read_cgroup(ledger, &(struct cpu_time){});
    for (guint i = 0; i < processes->len; i++) {
        const pid_t pid = g_array_index(processes, pid_t, i);
        struct proc_stat stat;
        struct process_charge charge;
        if (!proc_stat(pid, &stat) || !charge_of_process(pid, &charge))
            continue;
        struct account *account = open_account(ledger, pid, stat.parent, stat.name);
        account->first = account->last = charge;
        g_autoptr(GArray) threads = proc_threads(pid);
        ledger->tasks += threads->len;
    }
    ledger->start_ns = now_ns();
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    g_hash_table_unref(ledger->accounts);
    g_hash_table_unref(ledger->by_name);
    g_array_unref(ledger->history);
    g_free(ledger);
}

/* For a process whose record of birth was lost. */
static struct account *open_late(struct ledger *ledger, pid_t pid)
{
    struct proc_stat stat = {.name = "[unknown]", .parent = ledger->scope->pids[0]};
    proc_stat(pid, &stat);
    return open_account(ledger, pid, stat.parent, stat.name);
}

/* An orphan's new parent is older than the recording and lives on, though /proc may hide it. */
static bool parent_was_missed(const struct ledger *ledger, const struct account *account)
{
    const pid_t parent = account->parent;
    return account->known_at_ns > ledger->start_ns && parent > 0 && !find_account(ledger, parent) &&
           (!charge_of_own_threads(parent, &(int64_t){}) ||
            process_started_after(parent, ledger->start_ns));
}

void ledger_apply(struct ledger *ledger, const struct event *event)
{
    ledger->samples += event->type == EVENT_SAMPLE;
    ledger->tasks += event->type == EVENT_FORK;
    ledger->missed_events |= event->type == EVENT_LOST;
    /* A task's last samples can have no id, and the clock of -1 or 0 would be our own. */
    if (!follows_processes(ledger) || event->pid <= 0)
        return;
    if (event->type == EVENT_FORK && event->pid == event->tid) {
        const struct account *parent = find_account(ledger, event->parent.pid);
        const char *name = parent ? parent->name : "[unknown]";
        open_account(ledger, event->pid, event->parent.pid, name)->known_at_ns = event->time_ns;
    }
    struct account *account = find_account(ledger, event->pid);
    const bool names_parent = !account || event->type == EVENT_FORK || event->type == EVENT_EXIT;
    if (!account && event->type == EVENT_SAMPLE)
        account = open_late(ledger, event->pid);
    if (!account)
        return;
    account->samples += event->type == EVENT_SAMPLE;
    account->samples_since_read +=
        event->type == EVENT_SAMPLE && event->time_ns >= account->read_at_ns;
    account->exited |= event->type == EVENT_EXIT && event->pid == event->tid;
    if (event->type == EVENT_THREAD_TOTAL)
        account->ended_threads_ns += (int64_t)event->amount;
    else if (event->type == EVENT_EXIT && event->parent.pid)
        account->parent = event->parent.pid;
    else if ((event->type == EVENT_EXEC || event->type == EVENT_RENAME) && event->pid == event->tid)
        memcpy(account->name, event->name, sizeof account->name);
    /* Without its ancestors it would count as a root, and again in the total of the first one. */
    while (names_parent && parent_was_missed(ledger, account))
        account = open_late(ledger, account->parent);
}

static bool lost_its_id(const struct ledger *ledger, const struct account *account)
{
    return (account->exited || ledger->missed_events) &&
           process_started_after(account->pid, account->known_at_ns);
}

static void read_account(const struct ledger *ledger, struct account *account, bool whole)
{
    struct process_charge charge = account->last;
    if (!charge_of_own_threads(account->pid, &charge.own_ns) ||
        charge.own_ns < account->last.own_ns ||
        (charge.own_ns > account->last.own_ns && lost_its_id(ledger, account))) {
        account->gone = true;
        account->gone_by_ns = now_ns();
        return;
    }
    const bool has_run = charge.own_ns != account->last.own_ns;
    charge.tree.user_ns += charge.own_ns - account->last.own_ns;
    if (!(whole && has_run) || charge_of_process(account->pid, &charge)) {
        account->last = charge;
        account->samples_since_read = 0;
        account->read_at_ns = now_ns();
    }
}

static void add_history(struct ledger *ledger, uint64_t time_ns, int64_t charged_ns)
{
    GArray *history = ledger->history;
    struct shortfall_point *points = (void *)history->data;
    if (history->len == MOST_HISTORY) {
        for (guint i = 0; i < MOST_HISTORY / 2; i++)
            points[i] = points[2 * i + 1];
        g_array_set_size(history, MOST_HISTORY / 2);
        ledger->history_step_ns = (time_ns - points[0].time_ns) / history->len;
    }
    const int64_t unsampled = charged_ns - sampled_ns(ledger, ledger->samples);
    const struct shortfall_point point = {time_ns, (uint64_t)MAX(unsampled, 0)};
    if (!history->len || time_ns - points[history->len - 1].time_ns >= ledger->history_step_ns)
        g_array_append_val(history, point);
}

/* The time of a child that ended before its parent has gone on to that parent's own. */
static void pass_to_ancestor(void *, void *opaque, void *ledger)
{
    struct account *account = opaque;
    guint steps = g_hash_table_size(((struct ledger *)ledger)->accounts); /* ids can be reused */
    for (const struct account *parent = nullptr; account->gone && steps-- &&
                                                 (parent = find_account(ledger, account->parent)) &&
                                                 parent->closed;)
        account->parent = parent->parent;
}

static gboolean is_closed(void *, void *account, void *)
{
    return ((const struct account *)account)->closed;
}

void ledger_poll(struct ledger *ledger, uint64_t time_ns)
{
    int64_t open_ns = 0;
    GHashTableIter accounts;
    g_hash_table_iter_init(&accounts, ledger->accounts);
    for (struct account *account = nullptr;
         g_hash_table_iter_next(&accounts, nullptr, (void **)&account);) {
        /* The clocks are read later than `time_ns`, up to which the events have come. */
        account->closed = account->gone && account->gone_by_ns <= time_ns;
        if (!account->gone)
            read_account(ledger, account, !find_account(ledger, account->parent));
        if (account->closed)
            add_to_sums(ledger, account);
        else
            open_ns += own_ns(ledger, account);
    }
    g_hash_table_foreach(ledger->accounts, pass_to_ancestor, ledger);
    g_hash_table_foreach_remove(ledger->accounts, is_closed, nullptr);
    add_history(ledger, time_ns, ledger->sums.own + open_ns);
}

static bool is_running(pid_t pid)
{
    struct proc_stat stat;
    return proc_stat(pid, &stat) && stat.state != 'Z';
}

/* Sums every account, and returns how many processes run on after all the named ones ended. */
static unsigned sum_accounts(struct ledger *ledger)
{
    g_autoptr(GList) accounts = g_hash_table_get_values(ledger->accounts);
    for (const GList *link = accounts; link; link = link->next) {
        struct account *account = link->data;
        struct process_charge charge;
        account->gone = account->gone || lost_its_id(ledger, account);
        if (!account->gone && charge_of_process(account->pid, &charge))
            account->last = charge;
    }
    bool named_run = false;
    for (size_t i = 0; i < ledger->scope->pid_count; i++)
        named_run |= is_running(ledger->scope->pids[i]);
    unsigned left_running = 0;
    for (const GList *link = accounts; link; link = link->next) {
        struct account *account = link->data;
        /* A child that was waited for after its own reading may be in its parent's. */
        int64_t unused = 0;
        account->gone |= !charge_of_own_threads(account->pid, &unused);
        left_running += !named_run && !account->gone && is_running(account->pid);
        add_to_sums(ledger, account);
        account->first = account->last;
        /* What the timers ran over so far is no time of a later window. */
        account->ended_threads_ns = MIN(account->ended_threads_ns, account->last.own_ns);
        account->samples = 0;
        account->settled = account->gone;
    }
    return left_running;
}

/* A named process that its own parent has waited for took its last reading with it. */
static bool lost_a_named_process(const struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->scope->pid_count; i++) {
        const struct account *account = find_account(ledger, ledger->scope->pids[i]);
        if (account && account->gone)
            return true;
    }
    return false;
}

static struct cpu_time split_like(struct cpu_time model, int64_t total_ns)
{
    model = (struct cpu_time){MAX(model.user_ns, 0), MAX(model.system_ns, 0)};
    const double system_share = (double)model.system_ns / (double)MAX(total_of(model), 1);
    const int64_t system_ns = (int64_t)((double)total_ns * system_share);
    return (struct cpu_time){total_ns - system_ns, system_ns};
}

static struct window_sums complete_sums(const struct ledger *ledger, uint64_t timed_ns,
                                        double stolen_share)
{
    struct window_sums sums = ledger->sums;
    sums.tree = total_of(ledger->tree);
    sums.tree_lost_its_root = lost_a_named_process(ledger);
    sums.some_ended = *ledger->ended_name || ledger->missed_events;
    sums.timed = (int64_t)timed_ns;
    sums.sampled = sampled_ns(ledger, ledger->samples);
    sums.period = (int64_t)ledger->period;
    sums.stolen_share = stolen_share;
    /* A cgroup's tasks share a timer, so only the sum of their samples means anything. */
    if (ledger->scope->cgroup && ledger->period)
        sums.own = sums.clocked = sums.clocked_by_timers = sums.sampled;
    return sums;
}

/* Shares out what is missing in all among the names that miss some. The two differ because a
 * child can end up with its parent's timer, and so with a sample too many. */
static GArray *list_shortfalls(const struct ledger *ledger, int64_t missing)
{
    GArray *shortfalls = g_array_new(false, false, sizeof(struct shortfall));
    double listed = 0;
    GHashTableIter names;
    g_hash_table_iter_init(&names, ledger->by_name);
    const char *name = nullptr;
    for (struct name_total *total = nullptr;
         g_hash_table_iter_next(&names, (void **)&name, (void **)&total);) {
        if (!missing || total->own_ns <= total->sampled_ns)
            continue;
        struct shortfall shortfall = {.weight = (uint64_t)(total->own_ns - total->sampled_ns)};
        g_strlcpy(shortfall.process, name, sizeof shortfall.process);
        g_array_append_val(shortfalls, shortfall);
        listed += (double)shortfall.weight;
    }
    for (guint i = 0; i < shortfalls->len; i++) {
        uint64_t *weight = &g_array_index(shortfalls, struct shortfall, i).weight;
        *weight = (uint64_t)((double)*weight * (double)missing / listed);
    }
    return shortfalls;
}

static void fill_settlement(struct ledger *ledger, struct window_sums sums,
                            struct settlement *settlement)
{
    struct cpu_time inside = {};
    sums.cgroup = read_cgroup(ledger, &inside) ? total_of(inside) : UNKNOWN;
    if (!follows_processes(ledger) && sums.cgroup == UNKNOWN) {
        settlement->charged = (struct cpu_time){UNKNOWN, UNKNOWN};
        settlement->shortfalls = list_shortfalls(ledger, 0);
        return;
    }
    const struct window_account account = balance_settle(&ledger->balance, &sums);
    if (!follows_processes(ledger))
        *name_total(ledger, "[unknown]") = (struct name_total){account.charged, sums.sampled};
    else if (account.charged > ledger->sums.own && *ledger->ended_name)
        name_total(ledger, ledger->ended_name)->own_ns += account.charged - ledger->sums.own;
    settlement->charged = split_like(account.is_of_cgroup ? inside : ledger->tree, account.charged);
    settlement->stolen_ns = account.stolen;
    settlement->shortfalls = list_shortfalls(ledger, account.unsampled);
}

struct settlement ledger_settle(struct ledger *ledger, uint64_t timed_ns, double stolen_share)
{
    struct settlement settlement = {.left_running = sum_accounts(ledger),
                                    .tasks = ledger->tasks,
                                    .tasks_from_before = ledger->tasks_from_before,
                                    .history = ledger->history};
    fill_settlement(ledger, complete_sums(ledger, timed_ns, stolen_share), &settlement);

    g_hash_table_remove_all(ledger->by_name);
    ledger->history = g_array_new(false, false, sizeof(struct shortfall_point));
    ledger->tree = (struct cpu_time){};
    ledger->samples = ledger->history_step_ns = 0;
    ledger->tasks_from_before = ledger->tasks = g_hash_table_size(ledger->accounts);
    ledger->sums = (struct window_sums){};
    *ledger->ended_name = '\0';
    return settlement;
}
