/* Invented events, held against real processes' clocks. */
#include "support/test.h"

#include "record/ledger.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* Above any pid_max, so it reads as a process that has been waited for. */
constexpr pid_t ENDED = 1 << 23;

static struct ledger *follow(pid_t pid)
{
    static pid_t named;
    static const struct scope scope = {.kind = SCOPE_LAUNCH, .pids = &named, .pid_count = 1};
    named = pid;
    g_autoptr(GArray) processes = g_array_new(false, false, sizeof pid);
    g_array_append_val(processes, pid);
    return ledger_create(&scope, processes, NS_PER_MS);
}

static void burn_ms(int64_t ms)
{
    int64_t start = 0, now = 0;
    charge_of_own_threads(getpid(), &start);
    while (charge_of_own_threads(getpid(), &now) && now - start < ms * (int64_t)NS_PER_MS) {
    }
}

static void add_samples(struct ledger *ledger, pid_t pid, int count)
{
    while (count--)
        ledger_apply(ledger, &(struct event){.type = EVENT_SAMPLE, .pid = pid, .tid = pid});
}

static void end_thread(struct ledger *ledger, pid_t pid, uint64_t timed_ms)
{
    ledger_apply(ledger, &(struct event){.type = EVENT_THREAD_TOTAL,
                                         .pid = pid,
                                         .tid = pid + 1,
                                         .amount = timed_ms * NS_PER_MS});
}

struct settled_ms {
    double charged, unsampled, stolen;
};

static struct settled_ms settle(struct ledger *ledger, double stolen_share)
{
    ledger_poll(ledger, now_ns());
    const struct settlement settlement = ledger_settle(ledger, 0, stolen_share);
    struct settled_ms settled = {
        .charged = (double)(settlement.charged.user_ns + settlement.charged.system_ns) / 1e6,
        .stolen = (double)settlement.stolen_ns / 1e6};
    for (guint i = 0; i < settlement.shortfalls->len; i++)
        settled.unsampled +=
            (double)g_array_index(settlement.shortfalls, struct shortfall, i).weight / 1e6;
    g_array_unref(settlement.shortfalls);
    g_array_unref(settlement.history);
    return settled;
}

TEST_LOOP(a_sample_of_a_task_with_no_id_charges_none_of_our_own_time, 2)
{
    struct ledger *ledger = follow(start("sleep 60"));
    burn_ms(200);
    add_samples(ledger, -_i, 1);
    ck_assert_double_lt(settle(ledger, 0).charged, 100);
    ledger_destroy(ledger);
}

TEST(the_clock_of_a_live_process_outweighs_its_threads_timers)
{
    struct ledger *ledger = follow(getpid());
    burn_ms(100);
    end_thread(ledger, getpid(), 100'000);
    ck_assert_double_eq_tol(settle(ledger, 0).charged, 100, 50);
    ledger_destroy(ledger);
}

TEST(what_ended_threads_ran_over_their_clock_counts_in_no_later_window)
{
    const pid_t child = start("sleep 60");
    struct ledger *ledger = follow(child);
    end_thread(ledger, child, 100'000);
    settle(ledger, 0);
    kill(child, SIGKILL);
    finish(child);
    ck_assert_double_lt(settle(ledger, 0).charged, 100);
    ledger_destroy(ledger);
}

/* Runs a child that is waited for, and returns what the kernel charged for it. */
static double wait_for_a_child(struct ledger *ledger)
{
    const pid_t child = fork();
    if (!child) {
        burn_ms(400);
        _exit(0);
    }
    struct rusage usage;
    wait4(child, nullptr, 0, &usage);
    ledger_apply(ledger,
                 &(struct event){
                     .type = EVENT_FORK, .pid = ENDED, .tid = ENDED, .parent = {.pid = getpid()}});
    timeradd(&usage.ru_utime, &usage.ru_stime, &usage.ru_utime);
    return (double)usage.ru_utime.tv_sec * 1e3 + (double)usage.ru_utime.tv_usec / 1e3;
}

TEST_LOOP(stolen_time_is_told_from_that_of_a_child_that_nobody_waited_for, 3)
{
    static const struct theft {
        double over_ms, stolen_share;
        bool is_charged;
    } rows[] = {{100, 0.1, false}, {100, 0, true}, {1000, 0.1, true}};
    const struct theft row = rows[_i];
    struct ledger *ledger = follow(getpid());
    const double child_ms = wait_for_a_child(ledger);
    end_thread(ledger, ENDED, (uint64_t)(child_ms + row.over_ms));
    ck_assert_double_eq_tol(settle(ledger, row.stolen_share).charged,
                            child_ms + (row.is_charged ? row.over_ms : 0), 50);
    ledger_destroy(ledger);
}

TEST_LOOP(samples_beyond_the_charge_are_put_down_to_theft_only_where_there_was_some, 2)
{
    struct ledger *ledger = follow(getpid());
    burn_ms(200);
    add_samples(ledger, getpid(), 300);
    const struct settled_ms settled = settle(ledger, _i ? 0.3 : 0);
    ck_assert_double_eq_tol(settled.charged, 200, 50);
    ck_assert_double_eq_tol(settled.stolen, _i ? 300 - settled.charged : 0, 0.001);
    ck_assert_double_eq(settled.unsampled, 0);
    ledger_destroy(ledger);
}
