/* Reads elapsed and CPU time together: more work, more waiting, or more parallelism. */
#include "compare.h"

#include <math.h>

/* The least change that is named, with runs to judge it by and without. */
#define CLEAR_CHANGE 0.02
#define CLEAR_SINGLE_RUN_CHANGE 0.10
/* CPU time this far above elapsed time shows that threads ran at once. */
#define PARALLEL 1.1

enum reading { READ_ELAPSED, READ_CPU, READ_PARALLELISM, READ_WAITING, READINGS };

static bool clocks_are_known(const struct profile *profile)
{
    for (uint32_t id = 0; id < profile->runs.count; id++)
        if (!run_has_clocks(&profile->runs.rows[id]))
            return false;
    return true;
}

static double read_run(const struct profile_run *run, enum reading reading)
{
    const double elapsed = (double)run->wall_ns;
    const double cpu = fmax((double)run->user_ns + (double)run->system_ns, 1);
    return (double[READINGS]){elapsed, cpu, cpu / elapsed, fmax(elapsed - cpu, 1)}[reading];
}

static struct clock_change compare_reading(const struct table *table, enum reading reading)
{
    struct clock_change result = {};
    double *by_run[SIDES];
    for (enum side side = BEFORE; side < SIDES; side++) {
        by_run[side] = g_new(double, table->runs[side]);
        for (uint32_t run = 0; run < table->runs[side]; run++) {
            const double value = read_run(&table->trees[side]->profile->runs.rows[run], reading);
            const bool scaled = side == AFTER && reading != READ_PARALLELISM;
            result.ns[side] += value / table->runs[side];
            by_run[side][run] = value * (scaled ? table->ops_scale : 1);
        }
    }
    result.change = compare_means(by_run, table->runs, 0);
    g_free(by_run[BEFORE]);
    g_free(by_run[AFTER]);
    return result;
}

/* `importance` turns the change into a fraction of the figure that it is judged against. */
static int trend(const struct table *table, struct change *change, double importance)
{
    const bool repeated = table->runs[BEFORE] + table->runs[AFTER] > 2;
    change->significant &=
        fabs(change->delta) * importance >= (repeated ? CLEAR_CHANGE : CLEAR_SINGLE_RUN_CHANGE);
    if (!change->significant)
        return 0;
    return change->delta > 0 ? 1 : -1;
}

struct clocks_change compare_clocks(const struct table *table)
{
    struct clocks_change clocks = {.known = clocks_are_known(table->trees[BEFORE]->profile) &&
                                            clocks_are_known(table->trees[AFTER]->profile)};
    if (!clocks.known)
        return clocks;
    clocks.elapsed = compare_reading(table, READ_ELAPSED);
    clocks.cpu = compare_reading(table, READ_CPU);
    clocks.work = trend(table, &clocks.cpu.change, 1);
    trend(table, &clocks.elapsed.change, 1);

    struct clock_change parallelism = compare_reading(table, READ_PARALLELISM);
    if (fmax(parallelism.ns[BEFORE], parallelism.ns[AFTER]) > PARALLEL) {
        clocks.parallelism = trend(table, &parallelism.change, 1);
    } else {
        struct clock_change waiting = compare_reading(table, READ_WAITING);
        clocks.waiting =
            trend(table, &waiting.change, waiting.ns[BEFORE] / clocks.elapsed.ns[BEFORE]);
    }
    return clocks;
}
