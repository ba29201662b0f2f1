/* Windows of invented sums, in milliseconds, with a period of one. */
#include "support/test.h"

#include "record/balance.h"

#define MS ((int64_t)NS_PER_MS)

/* Processes whose clocks were all read to the end, and all sampled. */
static struct window_sums plain(int64_t tree_ms, int64_t own_ms)
{
    return (struct window_sums){.cgroup = UNKNOWN,
                                .tree = tree_ms * MS,
                                .own = own_ms * MS,
                                .clocked = own_ms * MS,
                                .sampled = own_ms * MS,
                                .period = MS};
}

static struct window_account settle_once(struct window_sums sums)
{
    return balance_settle(&(struct balance){}, &sums);
}

TEST_LOOP(samples_beyond_the_charge_are_put_down_to_theft_only_where_there_was_some, 2)
{
    struct window_sums sums = plain(200, 200);
    sums.sampled = 260 * MS;
    sums.stolen_share = _i ? 0.2 : 0;
    const struct window_account account = settle_once(sums);
    ck_assert_int_eq(account.charged, 200 * MS);
    ck_assert_int_eq(account.stolen, _i ? 60 * MS : 0);
    ck_assert_int_eq(account.unsampled, 0);
}

TEST(a_sample_or_two_too_many_leave_the_period_alone)
{
    struct window_sums sums = plain(20, 20);
    sums.sampled = 22 * MS;
    sums.stolen_share = 0.2;
    ck_assert_int_eq(settle_once(sums).stolen, 0);
}

TEST(a_target_that_ends_unread_is_not_charged_for_theft)
{
    struct window_sums sums = plain(380, 380);
    sums.tree_lost_its_root = sums.some_ended = true;
    sums.timed = sums.sampled = 500 * MS;
    ck_assert_int_eq(settle_once(sums).charged, 500 * MS);
    sums.stolen_share = 0.2;
    ck_assert_double_eq_tol((double)settle_once(sums).charged, 400e6, 1e3);
    ck_assert_double_eq_tol((double)settle_once(sums).stolen, 100e6, 1e3);
}

/* The samples leave room for 50 ms less, or for 100 more. The timers ran for 1,010. */
TEST_LOOP(an_heir_is_believed_only_as_far_as_the_samples_leave_room, 6)
{
    static const struct {
        int64_t inherited_ms, charged_ms;
    } rows[] = {{1080, 1080}, {990, 990}, {1120, 1100}, {1300, 1010}, {500, 1010}, {0, 1010}};
    struct window_sums sums = plain(1000, 1000);
    sums.tree_lost_its_root = sums.some_ended = true;
    sums.timed = 1010 * MS;
    sums.bequest = (struct bequest){.inherited = rows[_i].inherited_ms * MS,
                                    .estimated = 1000 * MS,
                                    .unread = 40 * MS,
                                    .between_samples = 20 * MS,
                                    .exiting = 50 * MS,
                                    .with_children = true};
    ck_assert_int_eq(settle_once(sums).charged, rows[_i].charged_ms * MS);
}

/* The truth is 25 ms a window, and the tree shows it in ticks of 10. */
TEST_LOOP(clock_ticks_add_nothing_over_many_windows, 2)
{
    struct balance balance = {};
    int64_t charged = 0, weight = 0;
    for (int window = 0; window < 100; window++) {
        struct window_sums sums = plain(window % 2 ? 30 : 20, 25);
        sums.cgroup = _i ? 25 * MS : UNKNOWN;
        const struct window_account account = balance_settle(&balance, &sums);
        charged += account.charged;
        weight += sums.sampled + account.unsampled;
    }
    ck_assert_double_eq_tol((double)charged, 2500e6, 10e6);
    ck_assert_double_eq_tol((double)weight, 2500e6, 10e6);
}

static struct window_sums timed(int64_t tree_ms, int64_t timed_ms)
{
    struct window_sums sums = plain(tree_ms, 0);
    sums.timed = timed_ms * MS;
    sums.some_ended = true;
    return sums;
}

static int64_t charged_ms(struct balance *balance, struct window_sums sums)
{
    return balance_settle(balance, &sums).charged / MS;
}

TEST(the_timers_tell_of_unseen_children_only_where_a_process_ended)
{
    struct window_sums sums = timed(20, 300);
    ck_assert_int_eq(settle_once(sums).unsampled, 300 * MS);
    sums.some_ended = false;
    ck_assert_int_eq(settle_once(sums).charged, 20 * MS);
}

TEST(samples_that_children_took_from_their_parent_add_no_time)
{
    struct window_sums sums = plain(500, 600);
    sums.timed = 500 * MS;
    ck_assert_int_eq(settle_once(sums).charged, 500 * MS);
}

TEST(a_process_that_turns_up_a_window_late_counts_once)
{
    struct balance balance = {};
    ck_assert_int_eq(charged_ms(&balance, timed(100, 1000)), 1000);
    ck_assert_int_eq(charged_ms(&balance, timed(1200, 300)), 300);
}

TEST(children_that_nobody_waited_for_hide_little_of_later_windows)
{
    struct balance balance = {};
    ck_assert_int_eq(charged_ms(&balance, timed(1000, 9000)), 9000);
    ck_assert_int_eq(charged_ms(&balance, timed(1000, 1000)), 1000);
    ck_assert_int_ge(charged_ms(&balance, timed(9000, 8000)), 8900);
}

TEST(samples_beyond_the_charge_hide_little_of_later_windows)
{
    struct balance balance = {};
    struct window_sums sums = plain(1000, 1000);
    sums.sampled = 2000 * MS;
    balance_settle(&balance, &sums);
    sums.sampled = 0;
    ck_assert_int_ge(balance_settle(&balance, &sums).unsampled, 890 * MS);
}

TEST(parts_of_a_period_add_up_over_windows)
{
    struct balance balance = {};
    struct window_sums sums = plain(13, 13);
    sums.sampled = sums.period = 10 * MS;
    int64_t unsampled = 0;
    for (int window = 0; window < 100; window++)
        unsampled += balance_settle(&balance, &sums).unsampled;
    ck_assert_int_eq(unsampled, 300 * MS);
}

TEST(a_tree_that_catches_up_at_the_end_is_no_child_that_left_the_cgroup)
{
    struct balance balance = {};
    struct window_sums first = plain(60, 100), last = plain(140, 100);
    first.cgroup = last.cgroup = 100 * MS;
    ck_assert_int_eq(balance_settle(&balance, &first).charged, 100 * MS);
    ck_assert_int_eq(balance_settle(&balance, &last).charged, 100 * MS);
    ck_assert_int_eq(balance_settle(&balance, &last).charged, 140 * MS);
}
