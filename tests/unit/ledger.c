/* Invented events, held against this process's own clock. */
#include "support/test.h"

#include "record/ledger.h"

#include <unistd.h>

static double settle_seconds(struct ledger *ledger)
{
    const struct settlement settlement = ledger_settle(ledger, 0);
    g_array_unref(settlement.shortfalls);
    g_array_unref(settlement.history);
    return (double)(settlement.charged.user_ns + settlement.charged.system_ns) / 1e9;
}

TEST(what_ended_threads_ran_over_their_clock_counts_in_one_window_only)
{
    const pid_t pid = getpid();
    const struct scope scope = {.kind = SCOPE_LAUNCH, .pids = &pid, .pid_count = 1};
    g_autoptr(GArray) processes = g_array_new(false, false, sizeof pid);
    g_array_append_val(processes, pid);
    struct ledger *ledger = ledger_create(&scope, processes, NS_PER_MS);
    ledger_apply(ledger, &(struct event){.type = EVENT_THREAD_TOTAL,
                                         .pid = pid,
                                         .tid = pid + 1,
                                         .amount = 100 * NS_PER_S});
    ck_assert_double_eq_tol(settle_seconds(ledger), 100, 5);
    ck_assert_double_lt(settle_seconds(ledger), 5);
    ledger_destroy(ledger);
}
