/* What changed between two profiles by more than the noise.
 *
 * Amounts are weights in a mean run: nanoseconds, events or bytes, or samples where
 * `in_samples` is set. All the intervals of one diff hold together 95% of the time.
 * A diff owns its tables and borrows the trees, which must outlive it. */
#pragma once

#include <errbar/stats.h>
#include <errbar/tree.h>

enum side { BEFORE, AFTER, SIDES };

constexpr double DIFF_DEFAULT_MIN_SHARE = 0.005;
constexpr int DIFF_MAX_CALLERS = 4;

struct diff_options {
    double min_share;  /* functions below this on both sides are judged only together */
    double ops[SIDES]; /* operations that a run completed, or 0; AFTER is scaled to BEFORE's */
};

/* After less before, as a fraction of the figure before or, for a function, of the total before. */
struct change {
    double delta, lo, hi;
    bool significant; /* the interval leaves out 0 */
};

struct function_change {
    const char *name;     /* a wait is its function and its state: "read [io]" */
    double amount[SIDES]; /* self weight, as measured */
    struct change change; /* with the common change taken out */
    bool doubtful;        /* significant in what was seen, but [unsampled] time could explain it */
    /* For a significant change: the callers, nearest first, that most of it came through. */
    const char *callers[DIFF_MAX_CALLERS + 1]; /* ends in nullptr */
};

struct clock_change {
    double ns[SIDES]; /* of a mean run, as measured */
    struct change change;
};

/* Each trend is -1 for less, 0 for no clear change and 1 for more. */
struct clocks_change {
    bool known;
    struct clock_change elapsed, cpu;
    int work, waiting, parallelism;
};

struct diff {
    const struct tree *trees[SIDES];
    struct diff_options options;
    uint32_t runs[SIDES];
    bool between_runs; /* the variation between runs is known, and not just the sampling noise */
    bool in_samples;   /* an input does not tell its period */
    double run_noise;  /* a function's relative standard deviation between runs, beyond sampling */

    double amount[SIDES];
    struct change total;  /* of `amount` */
    struct change common; /* of everything at once */
    /* An amount after, times this, is on the scale of the amounts before. */
    double after_scale;
    /* The fractions of the total before by which unsampled time lowers each `lo` and raises each
     * `hi`. */
    double unseen[SIDES];

    struct function_change *functions; /* significant ones first, then by the size of the change */
    uint32_t function_count;
    struct function_change small; /* all the functions that are too small to judge alone */
    uint32_t small_count;

    struct clocks_change clocks;
    GStringChunk *names;
};

/* Fails if the profiles measure different things, or the one before is empty. */
struct diff *diff_create(const struct tree *before, const struct tree *after,
                         const struct diff_options *options, GError **error);
void diff_destroy(struct diff *diff);
typedef struct diff Diff;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Diff, diff_destroy)

/* Whether anything is significant: a function, the whole or a clock. */
bool diff_found_change(const struct diff *diff);

/* The lower end for what was added, as a fraction of the total before: that of the total, or of the
 * functions that grew, whichever is higher. Work that only moved into a new function, or out of
 * one that is gone, is not added, nor is growth that larger savings in other functions pay for, if
 * the total surely fell. */
double diff_added_at_least(const struct diff *diff);
