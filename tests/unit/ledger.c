/* Invented events, held against real processes' clocks. */
#include "support/test.h"

#include "record/ledger.h"

#include <signal.h>
#include <sys/socket.h>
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
        ledger_apply(
            ledger,
            &(struct event){.type = EVENT_SAMPLE, .pid = pid, .tid = pid, .time_ns = now_ns()});
}

static void end_thread(struct ledger *ledger, pid_t pid, uint64_t timed_ms)
{
    ledger_apply(ledger, &(struct event){.type = EVENT_THREAD_TOTAL,
                                         .pid = pid,
                                         .tid = pid + 1,
                                         .amount = timed_ms * NS_PER_MS});
}

static void add_birth(struct ledger *ledger, pid_t child, pid_t parent)
{
    ledger_apply(ledger, &(struct event){.type = EVENT_FORK,
                                         .pid = child,
                                         .tid = child,
                                         .time_ns = now_ns(),
                                         .parent = {.pid = parent}});
}

/* Returns the milliseconds charged. */
static double settle(struct ledger *ledger, double stolen_share)
{
    ledger_poll(ledger, now_ns());
    const struct settlement settlement = ledger_settle(ledger, 0, stolen_share);
    g_array_unref(settlement.shortfalls);
    g_array_unref(settlement.history);
    return (double)(settlement.charged.user_ns + settlement.charged.system_ns) / 1e6;
}

TEST_LOOP(a_sample_of_a_task_with_no_id_charges_none_of_our_own_time, 2)
{
    struct ledger *ledger = follow(start("sleep 60"));
    burn_ms(200);
    add_samples(ledger, -_i, 1);
    ck_assert_double_lt(settle(ledger, 0), 100);
    ledger_destroy(ledger);
}

TEST(the_clock_of_a_live_process_outweighs_its_threads_timers)
{
    struct ledger *ledger = follow(getpid());
    burn_ms(100);
    end_thread(ledger, getpid(), 100'000);
    ck_assert_double_eq_tol(settle(ledger, 0), 100, 50);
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
    ck_assert_double_lt(settle(ledger, 0), 100);
    ledger_destroy(ledger);
}

/* Leaves it unreaped. */
static pid_t run_child(int64_t ms)
{
    const pid_t child = fork();
    if (!child) {
        burn_ms(ms);
        _exit(0);
    }
    waitid(P_PID, (id_t)child, &(siginfo_t){}, WEXITED | WNOWAIT);
    return child;
}

TEST_LOOP(stolen_time_is_told_from_that_of_a_child_that_nobody_waited_for, 3)
{
    static const struct {
        uint64_t timed_ms;
        double stolen_share, charged_ms;
    } rows[] = {{550, 0.1, 400}, {550, 0, 550}, {1400, 0.1, 1400}};
    struct ledger *ledger = follow(getpid());
    waitpid(run_child(400), nullptr, 0);
    add_birth(ledger, ENDED, getpid());
    end_thread(ledger, ENDED, rows[_i].timed_ms);
    ck_assert_double_eq_tol(settle(ledger, rows[_i].stolen_share), rows[_i].charged_ms, 70);
    ledger_destroy(ledger);
}

TEST(a_child_whose_clock_was_read_leaves_no_room_for_theft_to_hide_another)
{
    struct ledger *ledger = follow(getpid());
    const pid_t child = run_child(400);
    add_birth(ledger, child, getpid());
    ledger_poll(ledger, now_ns());
    waitpid(child, nullptr, 0);
    end_thread(ledger, child, 400);
    add_birth(ledger, ENDED, getpid());
    end_thread(ledger, ENDED, 150);
    ck_assert_double_eq_tol(settle(ledger, 0.1), 550, 70);
    ledger_destroy(ledger);
}

/* The events lag by no poll, by one, or by two. */
TEST_LOOP(a_child_counts_once_when_its_parent_is_found_gone_before_its_birth_is_known, 3)
{
    struct ledger *ledger = follow(getpid());
    waitpid(run_child(300), nullptr, 0);
    add_birth(ledger, ENDED, getpid());
    const uint64_t events_until_ns = now_ns() - 1;
    for (int poll = 0; poll < _i; poll++)
        ledger_poll(ledger, events_until_ns);
    add_birth(ledger, ENDED + 2, ENDED);
    add_samples(ledger, ENDED + 2, 300);
    ck_assert_double_eq_tol(settle(ledger, 0), 300, 70);
    ledger_destroy(ledger);
}

TEST(samples_from_before_a_reading_are_not_added_to_it)
{
    struct ledger *ledger = follow(getpid());
    const pid_t child = run_child(200);
    add_birth(ledger, child, getpid());
    const struct event late = {
        .type = EVENT_SAMPLE, .pid = child, .tid = child, .time_ns = now_ns() - 1};
    ledger_poll(ledger, late.time_ns);
    waitpid(child, nullptr, 0);
    for (int i = 0; i < 200; i++)
        ledger_apply(ledger, &late);
    ck_assert_double_eq_tol(settle(ledger, 0), 200, 70);
    ledger_destroy(ledger);
}

TEST(the_account_of_an_ended_child_is_forgotten)
{
    struct ledger *ledger = follow(getpid());
    add_birth(ledger, ENDED, getpid());
    ledger_poll(ledger, now_ns());
    settle(ledger, 0);
    const struct settlement next = ledger_settle(ledger, 0, 0);
    ck_assert_uint_eq(next.tasks_from_before, 1);
    g_array_unref(next.shortfalls);
    g_array_unref(next.history);
    ledger_destroy(ledger);
}

TEST(a_child_counts_once_when_the_birth_of_its_live_parent_was_lost)
{
    struct ledger *ledger = follow(getpid());
    g_usleep(20'000); /* a process's start is known to a clock tick */
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    pid_t child = 0;
    const pid_t parent = fork();
    if (!parent) {
        child = run_child(300);
        const bool was_told =
            write(ends[1], &child, sizeof child) > 0 && read(ends[1], &child, 1) > 0;
        _exit(!was_told || wait(nullptr) < 0);
    }
    ck_assert_int_eq(read(ends[0], &child, sizeof child), sizeof child);
    add_samples(ledger, child, 1);
    ledger_poll(ledger, now_ns());
    ck_assert_int_eq(write(ends[0], "", 1), 1);
    waitpid(parent, nullptr, 0);
    ck_assert_double_eq_tol(settle(ledger, 0), 300, 100);
    ledger_destroy(ledger);
}

TEST(a_child_counts_once_when_the_whole_life_of_its_parent_was_lost)
{
    struct ledger *ledger = follow(getpid());
    waitpid(run_child(300), nullptr, 0);
    add_birth(ledger, ENDED + 2, ENDED);
    add_samples(ledger, ENDED + 2, 300);
    ck_assert_double_eq_tol(settle(ledger, 0), 300, 70);
    ledger_destroy(ledger);
}
