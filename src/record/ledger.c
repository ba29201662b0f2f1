/* There are two ways to add up a process tree, and each can miss time. The tree totals of the
 * processes still there hold every child that was waited for, but under no name. The processes'
 * own times have names, but miss what each did after its last reading. So the names get their own
 * times, and what the tree totals have beyond those goes to the processes that ended. */
#include "ledger.h"

enum { MOST_HISTORY = 1024 };
/* For which a busy host can keep one virtual CPU waiting. */
constexpr double LONG_PAUSE_NS = 100e6;

struct account {
    pid_t pid, parent;
    char name[TASK_NAME_SIZE];
    struct process_charge first, last; /* in this window */
    int64_t ended_threads_ns;
    uint64_t samples, samples_since_read;
    uint64_t known_at_ns; /* it had started by then */
    bool exited;          /* its main thread has, so its id may soon be another's */
    bool gone;            /* it has been waited for */
    bool settled;         /* and an earlier window has counted that */
};

struct name_total {
    int64_t own_ns, sampled_ns;
};

struct ledger {
    const struct scope *scope;
    uint64_t period;
    GHashTable *accounts;
    struct cpu_time cgroup_last;
    bool missed_events;

    /* This window's sums, over the accounts that are closed. */
    GHashTable *by_name;
    struct cpu_time tree;
    char ended_name[2 * TASK_NAME_SIZE];

    uint64_t samples, tasks, tasks_from_before;
    int64_t closed_own_ns, closed_gone_ns;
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

/* Once a process's clock is gone, the timers have to tell the rest. */
static int64_t own_ns(const struct ledger *ledger, const struct account *account)
{
    const int64_t by_samples =
        account->last.own_ns + sampled_ns(ledger, account->samples_since_read);
    return (account->gone ? MAX(by_samples, account->ended_threads_ns) : account->last.own_ns) -
           account->first.own_ns;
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
    total->own_ns += own_ns(ledger, account);
    total->sampled_ns += sampled_ns(ledger, account->samples);
    ledger->closed_own_ns += own_ns(ledger, account);
    add_tree_total(ledger, account);
    if (account->gone) {
        ledger->closed_gone_ns += own_ns(ledger, account);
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
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    g_hash_table_unref(ledger->accounts);
    g_hash_table_unref(ledger->by_name);
    g_array_unref(ledger->history);
    g_free(ledger);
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
    if (!account && event->type == EVENT_SAMPLE) {
        /* The record of its birth was lost. */
        struct proc_stat stat = {.name = "[unknown]", .parent = ledger->scope->pids[0]};
        proc_stat(event->pid, &stat);
        account = open_account(ledger, event->pid, stat.parent, stat.name);
    }
    if (!account)
        return;
    account->samples += event->type == EVENT_SAMPLE;
    account->samples_since_read += event->type == EVENT_SAMPLE;
    account->exited |= event->type == EVENT_EXIT && event->pid == event->tid;
    if (event->type == EVENT_THREAD_TOTAL)
        account->ended_threads_ns += (int64_t)event->amount;
    else if (event->type == EVENT_EXIT && event->parent.pid)
        account->parent = event->parent.pid;
    else if ((event->type == EVENT_EXEC || event->type == EVENT_RENAME) && event->pid == event->tid)
        memcpy(account->name, event->name, sizeof account->name);
}

static bool lost_its_id(const struct ledger *ledger, const struct account *account)
{
    return (account->exited || ledger->missed_events) &&
           process_started_after(account->pid, account->known_at_ns);
}

static void read_account(const struct ledger *ledger, struct account *account, bool whole)
{
    struct process_charge charge = account->last;
    if (account->gone || !charge_of_own_threads(account->pid, &charge.own_ns) ||
        charge.own_ns < account->last.own_ns ||
        (charge.own_ns > account->last.own_ns && lost_its_id(ledger, account))) {
        account->gone = true;
        return;
    }
    const bool has_run = charge.own_ns != account->last.own_ns;
    charge.tree.user_ns += charge.own_ns - account->last.own_ns;
    if (!(whole && has_run) || charge_of_process(account->pid, &charge)) {
        account->last = charge;
        account->samples_since_read = 0;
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

void ledger_poll(struct ledger *ledger, uint64_t time_ns)
{
    g_autoptr(GPtrArray) closed = g_ptr_array_new();
    int64_t open_ns = 0;
    GHashTableIter accounts;
    g_hash_table_iter_init(&accounts, ledger->accounts);
    for (struct account *account = nullptr;
         g_hash_table_iter_next(&accounts, nullptr, (void **)&account);) {
        /* One that was gone at the last poll has no events left in the rings. */
        if (account->gone) {
            add_to_sums(ledger, account);
            g_ptr_array_add(closed, GINT_TO_POINTER(account->pid));
        } else {
            read_account(ledger, account, !find_account(ledger, account->parent));
            open_ns += own_ns(ledger, account);
        }
    }
    for (guint i = 0; i < closed->len; i++)
        g_hash_table_remove(ledger->accounts, closed->pdata[i]);
    add_history(ledger, time_ns, ledger->closed_own_ns + open_ns);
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

/* Timers run on while a hypervisor has the CPU, and the kernel charges none of that. This is how
 * much of `timed_ns` that can be. It comes in bursts, so a short run can get far over its share. */
static int64_t most_stolen_ns(int64_t timed_ns, double stolen_share)
{
    const double even = stolen_share * (double)timed_ns;
    return MIN((int64_t)MIN(4 * even, 1.5 * even + LONG_PAUSE_NS), timed_ns / 2);
}

static struct cpu_time charge_processes(struct ledger *ledger, int64_t timed_ns,
                                        double stolen_share)
{
    /* The cgroup's account is exact, unless a child has left it. */
    struct cpu_time inside = {};
    const int64_t waited_for = ledger->tree.user_ns + ledger->tree.system_ns;
    const bool is_whole = read_cgroup(ledger, &inside) &&
                          inside.user_ns + inside.system_ns >= waited_for - waited_for / 32;
    if (is_whole)
        ledger->tree = inside;
    const struct cpu_time tree = {MAX(ledger->tree.user_ns, 0), MAX(ledger->tree.system_ns, 0)};
    const int64_t total = MAX(ledger->tree.user_ns + ledger->tree.system_ns,
                              !is_whole && lost_a_named_process(ledger) ? timed_ns : 0);
    /* A cgroup's tasks share a timer, and a child can take over its parent's. So the samples of
     * those that ended may be others' time, but the timers' own count holds nothing twice. */
    const bool by_samples = ledger->scope->cgroup && ledger->period;
    const int64_t own = by_samples ? sampled_ns(ledger, ledger->samples)
                                   : MIN(ledger->closed_own_ns, timed_ns ?: INT64_MAX);
    /* Own times that run over by more than theft explains mean children that nobody waited for. */
    const int64_t stolen = most_stolen_ns(by_samples ? own : ledger->closed_gone_ns, stolen_share);
    const int64_t charged = !is_whole && own - total > total / 32 + stolen ? own : total;
    if (total > ledger->closed_own_ns && *ledger->ended_name)
        name_total(ledger, ledger->ended_name)->own_ns += total - ledger->closed_own_ns;
    const double system_share =
        (double)tree.system_ns / (double)MAX(tree.user_ns + tree.system_ns, 1);
    const int64_t system_ns = (int64_t)((double)charged * system_share);
    return (struct cpu_time){charged - system_ns, system_ns};
}

static struct cpu_time charge_cgroup(struct ledger *ledger)
{
    struct cpu_time charged;
    if (!read_cgroup(ledger, &charged))
        return (struct cpu_time){UNKNOWN, UNKNOWN};
    *name_total(ledger, "[unknown]") = (struct name_total){charged.user_ns + charged.system_ns,
                                                           sampled_ns(ledger, ledger->samples)};
    return charged;
}

/* Shares out what is missing in all among the names that miss some. The two differ because a
 * child can end up with its parent's timer, and so with a sample too many. */
static GArray *list_shortfalls(const struct ledger *ledger, struct cpu_time charged)
{
    GArray *shortfalls = g_array_new(false, false, sizeof(struct shortfall));
    const int64_t missing =
        charged.user_ns + charged.system_ns - sampled_ns(ledger, ledger->samples);
    double listed = 0;
    GHashTableIter names;
    g_hash_table_iter_init(&names, ledger->by_name);
    const char *name = nullptr;
    for (struct name_total *total = nullptr;
         g_hash_table_iter_next(&names, (void **)&name, (void **)&total);) {
        if (!ledger->period || missing <= 0 || total->own_ns <= total->sampled_ns)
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

static int64_t stolen_from_samples(const struct ledger *ledger, struct cpu_time charged,
                                   double stolen_share)
{
    const int64_t sampled = sampled_ns(ledger, ledger->samples);
    const int64_t over = sampled - charged.user_ns - charged.system_ns;
    /* A small difference comes from where in their periods the timers stood. */
    const bool is_small = over <= sampled / 64 + sampled_ns(ledger, 2);
    return charged.user_ns == UNKNOWN || is_small
               ? 0
               : MIN(over, most_stolen_ns(sampled, stolen_share));
}

struct settlement ledger_settle(struct ledger *ledger, uint64_t timed_ns, double stolen_share)
{
    struct settlement settlement = {.left_running = sum_accounts(ledger),
                                    .tasks = ledger->tasks,
                                    .tasks_from_before = ledger->tasks_from_before,
                                    .history = ledger->history};
    settlement.charged = follows_processes(ledger)
                             ? charge_processes(ledger, (int64_t)timed_ns, stolen_share)
                             : charge_cgroup(ledger);
    settlement.stolen_ns = stolen_from_samples(ledger, settlement.charged, stolen_share);
    settlement.shortfalls = list_shortfalls(ledger, settlement.charged);

    g_hash_table_remove_all(ledger->by_name);
    ledger->history = g_array_new(false, false, sizeof(struct shortfall_point));
    ledger->tree = (struct cpu_time){};
    ledger->samples = ledger->history_step_ns = 0;
    ledger->tasks_from_before = ledger->tasks = g_hash_table_size(ledger->accounts);
    ledger->closed_own_ns = ledger->closed_gone_ns = 0;
    *ledger->ended_name = '\0';
    return settlement;
}
