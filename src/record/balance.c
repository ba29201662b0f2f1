#include "balance.h"

/* For which a busy host can keep one virtual CPU waiting. */
constexpr double LONG_PAUSE_NS = 100e6;
/* A clock tick for each of several processes. A larger difference is not just lateness. */
constexpr int64_t MOST_CARRIED_NS = 100 * NS_PER_MS;
/* Of user and system time in clock ticks, in two processes' totals. */
constexpr int64_t MOST_ROUNDING_NS = 40 * NS_PER_MS;

/* Timers run on while a hypervisor has the CPU, and the kernel charges none of that. This is how
 * much of `timed` that can be. It comes in bursts, so a short run can get far over its share. */
static int64_t most_stolen(const struct window_sums *sums, int64_t timed)
{
    const double even = sums->stolen_share * (double)timed;
    return MIN((int64_t)MIN(4 * even, 1.5 * even + LONG_PAUSE_NS), timed / 2);
}

/* A child can take over its parent's timer, so the samples of those that ended may be others' time.
 * The timers' own count holds nothing twice. */
static int64_t within_timers(const struct window_sums *sums, int64_t time)
{
    return sums->timed ? MIN(time, sums->timed) : time;
}

/* The timers stop before a process gives back its memory, so only its heir knows what that cost.
 * For a young one it is less than the setting up. False if the heir got much more, which is the
 * time of a sibling, or much less. */
static bool mend_from_heirs(const struct bequest *bequest, int64_t *tree)
{
    const int64_t beyond = bequest->inherited - bequest->estimated;
    const int64_t doubt =
        bequest->between_samples +
        (bequest->with_children ? (bequest->unread + bequest->between_samples) / 2 : 0);
    const int64_t possible = CLAMP(beyond, -doubt, doubt + bequest->exiting);
    if (bequest->inherited <= 0 || ABS(beyond - possible) > MOST_ROUNDING_NS)
        return false;
    *tree += possible;
    return true;
}

static int64_t charge_without_cgroup(const struct balance *balance, const struct window_sums *sums)
{
    /* The timers see every child, but also time that is charged to no process, as in interrupts. */
    const int64_t timed = sums->some_ended ? MAX(sums->timed - balance->ahead_of_timers, 0) : 0;
    const int64_t fullest =
        MAX(within_timers(sums, sums->own), (int64_t)((double)timed * (1 - sums->stolen_share)));
    const int64_t surely =
        MAX(within_timers(sums, sums->clocked) - most_stolen(sums, sums->clocked_by_timers),
            timed - most_stolen(sums, timed));
    int64_t tree = sums->tree;
    const bool is_mended = mend_from_heirs(&sums->bequest, &tree);
    const bool tree_misses_some =
        (sums->tree_lost_its_root && !is_mended) || surely - tree > tree / 32;
    return MAX(tree, tree_misses_some ? MAX(fullest, surely) : 0);
}

/* Taking the largest of several sums in each window would count twice every tick that the tree is
 * late. So what was charged beyond the tree is given back when that catches up. */
static int64_t given_back(const struct balance *balance, const struct window_sums *sums)
{
    return CLAMP(sums->tree - MAX(sums->timed ?: sums->own, 0), 0, balance->ahead_of_tree);
}

/* One window's lead goes whole to the next, where a process whose birth was lost turns up. */
static void carry(int64_t *ahead, int64_t more)
{
    *ahead = CLAMP(*ahead + MIN(more, 0), 0, MOST_CARRIED_NS) + MAX(more, 0);
}

/* A tree that has more, and not just from catching up, has a child that left the cgroup. */
static bool cgroup_is_whole(const struct balance *balance, const struct window_sums *sums)
{
    const int64_t tree = sums->tree - balance->ahead_of_tree;
    return sums->cgroup != UNKNOWN && sums->cgroup >= tree - tree / 32;
}

static int64_t stolen_from_samples(const struct window_sums *sums, int64_t charged)
{
    const int64_t over = sums->sampled - charged;
    /* A small difference comes from where in their periods the timers stood. */
    const bool is_small = over <= MAX(sums->sampled / 64, 2 * sums->period);
    return is_small ? 0 : MIN(over, most_stolen(sums, sums->sampled));
}

/* What rounding leaves over goes to the next window, as do a few samples too many. */
static int64_t whole_periods_behind(struct balance *balance, int64_t period, int64_t sampled_over)
{
    const int64_t ahead = balance->sampled_ahead + sampled_over;
    const int64_t behind = period && ahead < 0 ? (period / 2 - ahead) / period * period : 0;
    balance->sampled_ahead = period ? MIN(ahead + behind, MOST_CARRIED_NS + period) : 0;
    return behind;
}

struct window_account balance_settle(struct balance *balance, const struct window_sums *sums)
{
    struct window_account account = {.is_of_cgroup = cgroup_is_whole(balance, sums)};
    account.charged = account.is_of_cgroup
                          ? sums->cgroup
                          : charge_without_cgroup(balance, sums) - given_back(balance, sums);
    carry(&balance->ahead_of_tree, account.charged - sums->tree);
    carry(&balance->ahead_of_timers, account.charged - sums->timed);
    account.stolen = stolen_from_samples(sums, account.charged);
    account.unsampled = whole_periods_behind(balance, sums->period,
                                             sums->sampled - account.stolen - account.charged);
    return account;
}
