/* There are two ways to add up a process tree, and each can miss time. The tree totals of the
 * processes still there hold every child that was waited for, but under no name. The processes'
 * own times have names, but miss what each did after its last reading. So the names get their own
 * times, and what the tree totals have beyond those goes to the processes that ended. */
#include "ledger.h"

#include "accounts.h"
#include "balance.h"

enum { MOST_HISTORY = 1024 };

struct name_total {
    int64_t own_ns, sampled_ns;
};

struct ledger {
    const struct scope *scope;
    uint64_t period;
    struct accounts accounts;
    struct cpu_time cgroup_last;
    struct balance balance;
    uint64_t applied_ns; /* every event up to then has come */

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

static int64_t elapsed_ns(uint64_t from_ns, uint64_t to_ns)
{
    return from_ns && to_ns > from_ns ? (int64_t)(to_ns - from_ns) : 0;
}

static void add_to_bequest(struct ledger *ledger, const struct account *account, int64_t unread_ns)
{
    struct bequest *bequest = &ledger->sums.bequest;
    const int64_t lived_ns =
        elapsed_ns(MAX(account->known_at_ns, account->read_at_ns), account->last_exit_ns);
    bequest->estimated += total_of(account->last.tree) + unread_ns;
    bequest->unread += unread_ns;
    bequest->between_samples += ledger->period ? MIN(lived_ns, (int64_t)ledger->period) : lived_ns;
    bequest->with_children |= !account->has_heir;
    /* One that was never read is too young to hold much memory of its own. Another may be found
     * gone long after, but freeing its memory took a fraction of the time that filling it did. */
    const uint64_t gone_by_ns = MIN(account->gone_by_ns, ledger->applied_ns);
    if (account->read_at_ns)
        bequest->exiting += MIN(elapsed_ns(last_known_ns(account), gone_by_ns),
                                (account->last.own_ns + unread_ns) / 3);
}

static void add_tree_total(struct ledger *ledger, const struct account *account)
{
    ledger->tree.user_ns -= account->first.tree.user_ns;
    ledger->tree.system_ns -= account->first.tree.system_ns;
    const struct account *root = nullptr;
    if (account->gone && accounts_have_read(&ledger->accounts, account, &root))
        return;
    const int64_t unread_ns =
        account->gone ? account->first.own_ns + own_ns(ledger, account) - account->last.own_ns : 0;
    ledger->tree.user_ns += account->last.tree.user_ns + unread_ns;
    ledger->tree.system_ns += account->last.tree.system_ns;
    if (root && root->has_heir)
        add_to_bequest(ledger, account, unread_ns);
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

static void add_to_sums(void *opaque, const struct account *account)
{
    struct ledger *ledger = opaque;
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
    ledger->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    ledger->history = g_array_new(false, false, sizeof(struct shortfall_point));
    read_cgroup(ledger, &(struct cpu_time){});
    accounts_open(&ledger->accounts, scope, processes, add_to_sums, ledger);
    for (guint i = 0; i < processes->len; i++) {
        g_autoptr(GArray) threads = proc_threads(g_array_index(processes, pid_t, i));
        ledger->tasks += threads->len;
    }
    return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
    accounts_clear(&ledger->accounts);
    g_hash_table_unref(ledger->by_name);
    g_array_unref(ledger->history);
    g_free(ledger);
}

void ledger_apply(struct ledger *ledger, const struct event *event)
{
    ledger->samples += event->type == EVENT_SAMPLE;
    ledger->tasks += event->type == EVENT_FORK;
    if (follows_processes(ledger))
        accounts_apply(&ledger->accounts, event);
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
    ledger->applied_ns = time_ns;
    accounts_poll(&ledger->accounts, time_ns);
    int64_t open_ns = 0;
    GHashTableIter accounts;
    g_hash_table_iter_init(&accounts, ledger->accounts.by_pid);
    for (void *account = nullptr; g_hash_table_iter_next(&accounts, nullptr, &account);)
        open_ns += own_ns(ledger, account);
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
    accounts_read_fully(&ledger->accounts);
    g_autoptr(GList) accounts = g_hash_table_get_values(ledger->accounts.by_pid);
    bool named_run = false;
    for (size_t i = 0; i < ledger->scope->pid_count; i++)
        named_run |= is_running(ledger->scope->pids[i]);
    unsigned left_running = 0;
    for (const GList *link = accounts; link; link = link->next) {
        struct account *account = link->data;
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
        const struct account *account = accounts_find(&ledger->accounts, ledger->scope->pids[i]);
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
    sums.some_ended = *ledger->ended_name || ledger->accounts.missed_events;
    sums.bequest.inherited = ledger->accounts.inherited_ns;
    sums.timed = (int64_t)timed_ns;
    if (ledger->accounts.missed_events) {
        sums.bequest.between_samples += sums.timed;
        sums.bequest.with_children = true;
    }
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
    ledger->tasks_from_before = ledger->tasks = g_hash_table_size(ledger->accounts.by_pid);
    ledger->accounts.inherited_ns = 0;
    ledger->sums = (struct window_sums){};
    *ledger->ended_name = '\0';
    return settlement;
}
