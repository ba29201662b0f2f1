#include "lockstep.h"

#include <math.h>

enum { STRETCH = 1024, FEWEST_SAMPLES = 64, FEWEST_PROBES = 8, LAGS = 4, WAVES = 6 };
/* Logarithms of odds. The limits let a program come into step, and leave it. */
#define CONVINCING 3.0
#define SUGGESTIVE 0.7
#define LEAST_EVIDENCE (-6.0)
#define MOST_EVIDENCE 20.0
/* A variance from so few waves is itself unsure: Student's 95% point over Gauss's, squared. */
#define MARGIN 1.56
#define LEAST_FACTOR 2.0
/* In a cycle of several periods only the short parts are exposed, and no probe confirms it. */
#define UNCONFIRMED_FACTOR 4.0
/* What a cycle costs whose turns vary so much that it keeps step for only a sample or two. */
#define LOOSE_FACTOR 3.0

/* Of a count of samples: as measured, and if they were independent. */
struct variances {
    double measured, binomial;
};

/* A stack is a fork if its samples part ways there, and a way of the fork that called it. */
struct node {
    unsigned probes, odd_probes; /* that parted here, and have not been judged */
    double evidence;
    double stuck_samples;
    bool is_confirmed, is_loose;
    struct variances of_all_ways, as_way;
};

/* The ways that a stretch's samples took from one fork. */
struct series {
    uint32_t ways[STRETCH];
    unsigned count;
    /* How often two samples differ: any two, and those so many apart. */
    double variety, change[LAGS + 1];
};

struct way {
    double samples, waves[WAVES];
};

struct lockstep {
    const struct profile *profile;
    GHashTable *nodes; /* by stack */
    uint32_t stretch[STRETCH];
    unsigned length;
    uint32_t probe;
    bool has_probe;
};

static GHashTable *create_table(void)
{
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

/* The row for a stack, zeroed at first. */
static void *row_for(GHashTable *table, uint32_t stack, size_t size)
{
    void *row = g_hash_table_lookup(table, GUINT_TO_POINTER(stack));
    if (!row)
        g_hash_table_insert(table, GUINT_TO_POINTER(stack), row = g_malloc0(size));
    return row;
}

struct lockstep *lockstep_create(const struct profile *profile)
{
    struct lockstep *lockstep = g_new0(struct lockstep, 1);
    lockstep->profile = profile;
    lockstep->nodes = create_table();
    return lockstep;
}

void lockstep_destroy(struct lockstep *lockstep)
{
    g_hash_table_unref(lockstep->nodes);
    g_free(lockstep);
}

/* True of a stack and any of its callers, down to the empty stack, NO_ID. */
static bool is_later(uint32_t stack, uint32_t other)
{
    return stack + 1 > other + 1;
}

static uint32_t shared_callers(const struct profile *profile, uint32_t a, uint32_t b)
{
    while (a != b) {
        uint32_t *later = is_later(a, b) ? &a : &b;
        *later = profile->stacks.rows[*later].caller;
    }
    return a;
}

/* The stack just past `fork` on the way to `stack`, or NO_ID if it does not go that way. */
static uint32_t way_from(const struct profile *profile, uint32_t fork, uint32_t stack)
{
    for (; is_later(stack, fork); stack = profile->stacks.rows[stack].caller)
        if (profile->stacks.rows[stack].caller == fork)
            return stack;
    return NO_ID;
}

/* It counts at the fork where one of the three leaves the other two. */
static void count_probe(struct lockstep *lockstep, uint32_t before, uint32_t probe, uint32_t after)
{
    const struct profile *profile = lockstep->profile;
    const uint32_t of_samples = shared_callers(profile, before, after);
    const uint32_t of_all = shared_callers(profile, of_samples, probe);
    const bool is_odd = of_samples != of_all;
    if (!is_odd && shared_callers(profile, before, probe) == shared_callers(profile, probe, after))
        return;
    struct node *fork = row_for(lockstep->nodes, of_all, sizeof *fork);
    fork->probes++;
    fork->odd_probes += is_odd;
}

/* Fills the series, and returns a table of struct way. */
static GHashTable *follow_fork(const struct lockstep *lockstep, uint32_t fork,
                               struct series *series)
{
    GHashTable *ways = create_table();
    double alike = 0;
    for (unsigned i = 0; i < lockstep->length; i++) {
        const uint32_t stack = way_from(lockstep->profile, fork, lockstep->stretch[i]);
        if (stack == NO_ID)
            continue;
        for (unsigned lag = 1; lag <= MIN(LAGS, series->count); lag++)
            series->change[lag] += stack != series->ways[series->count - lag];
        series->ways[series->count++] = stack;
        struct way *way = row_for(ways, stack, sizeof *way);
        alike += 2 * way->samples++;
    }
    const double count = MAX(series->count, LAGS + 1);
    series->variety = 1 - alike / (count * (count - 1));
    for (unsigned lag = 1; lag <= LAGS; lag++)
        series->change[lag] = (series->change[lag] + 1) / (count - lag);
    return ways;
}

/* That the probe is the odd one of three, if it differs from a sample with the given chance. */
static double chance_of_odd(const struct series *series, double difference)
{
    const double half = series->change[1] / 2;
    return CLAMP((difference - half) / (difference + half), 0.2, 0.8);
}

/* In lockstep a probe is as unlike its neighbours as any two samples are. Otherwise it is more like
 * them than they are like each other, by what the trend of the changes says. */
static double evidence_of(const struct node *fork, const struct series *series)
{
    const double trend = fmax(series->change[2] - series->change[1], 0);
    const double by_chance = chance_of_odd(series, series->change[1] - trend / 2);
    const double in_step = fmax(chance_of_odd(series, series->variety), by_chance);
    return fork->odd_probes * log(in_step / by_chance) +
           (fork->probes - fork->odd_probes) * log((1 - in_step) / (1 - by_chance));
}

/* A cycle of several periods needs no probe: samples a turn apart agree more than neighbours. */
static bool shows_cycle(const struct series *series)
{
    for (unsigned lag = 2; lag <= LAGS; lag++)
        if (series->change[1] - series->change[lag] > 5 / sqrt(series->count))
            return true;
    return false;
}

/* Whether neighbours are a little alike, and samples further apart no longer. */
static bool likeness_fades(const struct series *series)
{
    const double near = series->variety - series->change[1];
    return near > 1.5 / sqrt(series->count) && near < 0.3 * series->variety &&
           fabs(series->variety - series->change[LAGS]) < near / 2;
}

/* The slowest waves in a series vary as much as its sum does. Faster ones, such as a steady drift
 * through the cycle, cancel out. */
static void measure_ways(struct lockstep *lockstep, const struct series *series, GHashTable *ways,
                         struct node *whole_fork)
{
    for (unsigned i = 0; i < series->count; i++) {
        struct way *way = row_for(ways, series->ways[i], sizeof *way);
        for (int wave = 0; wave < WAVES; wave++)
            way->waves[wave] += G_SQRT2 * cos(G_PI * (wave + 1) * (i + 0.5) / series->count);
    }
    GHashTableIter rows;
    g_hash_table_iter_init(&rows, ways);
    void *stack = NULL;
    for (struct way *way = NULL; g_hash_table_iter_next(&rows, &stack, (void **)&way);) {
        struct node *node = row_for(lockstep->nodes, GPOINTER_TO_UINT(stack), sizeof *node);
        struct variances *sums = whole_fork ? &whole_fork->of_all_ways : &node->as_way;
        sums->binomial += way->samples * (1 - way->samples / series->count);
        for (int wave = 0; wave < WAVES; wave++)
            sums->measured += way->waves[wave] * way->waves[wave] / WAVES;
    }
}

static void judge_fork(struct lockstep *lockstep, uint32_t stack, struct node *fork)
{
    struct series series = {0};
    g_autoptr(GHashTable) ways = follow_fork(lockstep, stack, &series);
    if (series.count < FEWEST_SAMPLES)
        return;
    fork->evidence += evidence_of(fork, &series);
    fork->evidence = CLAMP(fork->evidence, LEAST_EVIDENCE, MOST_EVIDENCE);
    const bool is_confirmed = fork->evidence >= CONVINCING;
    const bool is_loose = fork->evidence >= SUGGESTIVE && likeness_fades(&series);
    fork->is_confirmed |= is_confirmed;
    fork->is_loose |= is_loose;
    /* If a few probes find more variety than all the samples, those all say the same. */
    if (fork->odd_probes >= FEWEST_PROBES && fork->odd_probes > series.variety * series.count)
        fork->stuck_samples += series.count;
    else if (is_confirmed || is_loose)
        measure_ways(lockstep, &series, ways, fork);
    else if (shows_cycle(&series))
        measure_ways(lockstep, &series, ways, NULL);
}

static void end_stretch(struct lockstep *lockstep)
{
    g_autoptr(GList) stacks = g_hash_table_get_keys(lockstep->nodes);
    for (const GList *link = stacks; link; link = link->next) {
        struct node *fork = g_hash_table_lookup(lockstep->nodes, link->data);
        if (fork->probes >= FEWEST_PROBES) {
            judge_fork(lockstep, GPOINTER_TO_UINT(link->data), fork);
            fork->probes = fork->odd_probes = 0;
        }
    }
    lockstep->length = 0;
}

void lockstep_add_sample(struct lockstep *lockstep, uint32_t stack)
{
    if (lockstep->has_probe && lockstep->length)
        count_probe(lockstep, lockstep->stretch[lockstep->length - 1], lockstep->probe, stack);
    lockstep->has_probe = false;
    if (lockstep->length == STRETCH)
        end_stretch(lockstep);
    lockstep->stretch[lockstep->length++] = stack;
}

void lockstep_add_probe(struct lockstep *lockstep, uint32_t stack)
{
    lockstep->probe = stack;
    lockstep->has_probe = true;
}

static double factor_of(struct variances variances)
{
    const double factor = MARGIN * variances.measured / fmax(variances.binomial, 1);
    return factor < LEAST_FACTOR ? 1 : factor;
}

static double factor_as_fork(const struct node *node)
{
    if (!node)
        return 1;
    const struct variances all = node->of_all_ways;
    const bool drifts = all.measured < all.binomial / 2;
    return fmax(fmax(node->is_confirmed ? factor_of(all) : 1, node->stuck_samples),
                node->is_loose && !drifts ? LOOSE_FACTOR : 1);
}

static double factor_as_way(const struct node *node)
{
    return node && factor_of(node->as_way) >= UNCONFIRMED_FACTOR ? UNCONFIRMED_FACTOR : 1;
}

static gboolean has_factor(G_GNUC_UNUSED void *stack, void *node, G_GNUC_UNUSED void *context)
{
    return factor_as_fork(node) > 1 || factor_as_way(node) > 1;
}

double *lockstep_factors(struct lockstep *lockstep)
{
    end_stretch(lockstep);
    if (!g_hash_table_find(lockstep->nodes, has_factor, NULL))
        return NULL;
    const struct profile *profile = lockstep->profile;
    double *factors = g_new(double, profile->stacks.count);
    for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
        const uint32_t caller = profile->stacks.rows[stack].caller;
        const struct node *way = g_hash_table_lookup(lockstep->nodes, GUINT_TO_POINTER(stack));
        const struct node *fork = g_hash_table_lookup(lockstep->nodes, GUINT_TO_POINTER(caller));
        factors[stack] = fmax(fmax(factor_as_fork(fork), factor_as_way(way)),
                              caller == NO_ID ? 1 : factors[caller]);
    }
    return factors;
}
