#include "lockstep.h"

#include "bias.h"
#include "leaves.h"
#include "rows.h"

#include <math.h>

enum { FEWEST_SAMPLES = 64, FEWEST_PROBES = 8, LAGS = 4, WAVES = 6 };
/* Logarithms of odds. The limits let a program come into step, and leave it. */
constexpr double CONVINCING = 5.0;
constexpr double LIKELY = 2.5;
constexpr double SUGGESTIVE = 0.7;
constexpr double LEAST_EVIDENCE = -6.0;
constexpr double MOST_EVIDENCE = 20.0;
constexpr double WEAK_EVIDENCE_KEPT = 0.75;
/* A variance from so few waves is itself unsure: Student's 95% point over Gauss's, squared. */
constexpr double MARGIN = 1.56;
/* Keeps any one probe from deciding. */
constexpr double LEAST_CHANCE = 0.2;
/* What a sample takes from its thread in a virtual machine, where that is dearest. */
constexpr double SAMPLE_COST_NS = 20'000;
/* For a cycle whose turns vary so much that it keeps step for only a few samples, and for the short
 * parts of one that takes several periods. Neither can be confirmed well enough to be measured. */
enum { LOOSE_FACTOR = 3, LONG_CYCLE_FACTOR = 4 };
/* Below one spin in so many samples, a branch has no busy wait to speak of. */
enum { FEWEST_SPINS = 3, SAMPLES_PER_SPIN = 100 };

/* Of a count of samples: as allowed for, and if they were independent. */
struct variances {
    double allowed, binomial;
};

/* A stack is a branch if its samples part ways there, and a way of the branch that called it. */
struct node {
    unsigned probes, odd_probes; /* that parted here, and have not been judged */
    double evidence, evidence_of_one_point;
    unsigned stuck_samples;
    struct variances as_branch, as_way; /* sums over the stretches judged */
    struct bias *bias;                  /* once a busy wait has been seen below it */
    double allowance;                   /* for that, as of the last call of lockstep_factors */
};

/* The ways that a stretch's samples took from one branch. */
struct series {
    uint32_t ways[STRETCH];
    unsigned count, thread_changes, spins;
    /* How often two samples differ: any two, and those so many apart. */
    double variety, change[LAGS + 1];
};

struct way {
    double samples, waves[WAVES];
};

struct lockstep {
    const struct profile *profile;
    double delay;      /* of the work by one sample, in periods */
    GHashTable *nodes; /* by stack */
    struct leaves *leaves;
    uint32_t stretch[STRETCH];
    pid_t tids[STRETCH];
    unsigned length;
    uint32_t probes[STRETCH]; /* between those samples */
    double probe_positions[STRETCH];
    unsigned probe_count;
    uint64_t sample_ns, probe_ns; /* of the last of each */
    uint32_t probe;
};

static void free_node(void *opaque)
{
    struct node *node = opaque;
    g_clear_pointer(&node->bias, bias_destroy);
    g_free(node);
}

struct lockstep *lockstep_create(const struct profile *profile, uint64_t period_ns)
{
    struct lockstep *lockstep = g_new0(struct lockstep, 1);
    lockstep->profile = profile;
    lockstep->delay = SAMPLE_COST_NS / (double)period_ns;
    lockstep->nodes = rows_create(free_node);
    lockstep->leaves = leaves_create();
    return lockstep;
}

void lockstep_destroy(struct lockstep *lockstep)
{
    g_hash_table_unref(lockstep->nodes);
    leaves_destroy(lockstep->leaves);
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

/* The stack just past `branch` on the way to `stack`, or NO_ID if it does not go that way. */
static uint32_t way_from(const struct profile *profile, uint32_t branch, uint32_t stack)
{
    for (; is_later(stack, branch); stack = profile->stacks.rows[stack].caller)
        if (profile->stacks.rows[stack].caller == branch)
            return stack;
    return NO_ID;
}

/* It counts at the branch where one of the three leaves the other two. */
static void count_probe(struct lockstep *lockstep, uint32_t before, uint32_t probe, uint32_t after)
{
    const struct profile *profile = lockstep->profile;
    const uint32_t of_samples = shared_callers(profile, before, after);
    const uint32_t of_all = shared_callers(profile, of_samples, probe);
    const bool is_odd = of_samples != of_all;
    if (!is_odd && shared_callers(profile, before, probe) == shared_callers(profile, probe, after))
        return;
    struct node *branch = row_for(lockstep->nodes, of_all, sizeof *branch);
    branch->probes++;
    branch->odd_probes += is_odd;
}

/* Fills the series, and returns a table of struct way. */
static GHashTable *follow_branch(const struct lockstep *lockstep, uint32_t branch,
                                 struct series *series)
{
    GHashTable *ways = rows_create(g_free);
    double alike = 0;
    for (unsigned i = 0; i < lockstep->length; i++) {
        const uint32_t stack = way_from(lockstep->profile, branch, lockstep->stretch[i]);
        if (stack == NO_ID)
            continue;
        for (unsigned lag = 1; lag <= MIN(LAGS, series->count); lag++)
            series->change[lag] += stack != series->ways[series->count - lag];
        series->thread_changes += i && lockstep->tids[i] != lockstep->tids[i - 1];
        series->ways[series->count++] = stack;
        struct way *way = row_for(ways, stack, sizeof *way);
        alike += 2 * way->samples++;
        series->spins += leaves_spin(lockstep->leaves, lockstep->stretch[i]);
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
    return CLAMP((difference - half) / (difference + half), LEAST_CHANCE, 1 - LEAST_CHANCE);
}

static double log_odds(const struct node *branch, double chance, double other_chance)
{
    return branch->odd_probes * log(chance / other_chance) +
           (branch->probes - branch->odd_probes) * log((1 - chance) / (1 - other_chance));
}

/* In lockstep a probe is as unlike its neighbours as any two samples are. Otherwise it is more like
 * them than they are like each other, by what the trend of the changes says. */
static double evidence_of(const struct node *branch, const struct series *series)
{
    const double trend = fmax(series->change[2] - series->change[1], 0);
    const double by_chance = chance_of_odd(series, series->change[1] - trend / 2);
    return log_odds(branch, fmax(chance_of_odd(series, series->variety), by_chance), by_chance);
}

/* A generous standard error for a difference between two chances of change. */
static double chance_error(const struct series *series)
{
    return 0.75 / sqrt(series->count);
}

/* Weak evidence fades, or in a long run chance alone would at times add up to enough. */
static void add_evidence(double *evidence, double more)
{
    const double kept = *evidence > 0 && *evidence < CONVINCING ? WEAK_EVIDENCE_KEPT : 1;
    *evidence = CLAMP(kept * *evidence + more, LEAST_EVIDENCE, MOST_EVIDENCE);
}

/* That the probes stand out from the samples more than the samples do from each other. */
static double evidence_of_one_point(const struct node *branch, const struct series *series)
{
    const double difference = fmax(series->variety, series->change[1]);
    return log_odds(branch, 1 - LEAST_CHANCE, chance_of_odd(series, difference));
}

/* The samples are all of one point in the cycle if more probes than samples strayed from one way,
 * or if they differ only at random and the probes still stand out. */
static bool is_stuck(const struct node *branch, const struct series *series)
{
    return branch->odd_probes >= FEWEST_PROBES &&
           (branch->odd_probes > series->variety * series->count ||
            (series->variety - series->change[1] < 3 * chance_error(series) &&
             branch->evidence_of_one_point >= CONVINCING));
}

/* In a cycle of several periods, samples a turn apart agree more than neighbours do. So do those of
 * threads that take turns, which is harmless. */
static bool shows_long_cycle(const struct series *series)
{
    for (unsigned lag = 2; lag <= LAGS && series->thread_changes < series->count / 16; lag++)
        if (series->change[1] - series->change[lag] > 7 * chance_error(series))
            return true;
    return false;
}

/* Whether neighbours are a little alike, and samples further apart no longer. */
static bool likeness_fades(const struct series *series)
{
    const double near = series->variety - series->change[1];
    return near > 2 * chance_error(series) && near < 0.3 * series->variety &&
           fabs(series->variety - series->change[LAGS]) < near / 2;
}

/* The slowest waves in a series vary as much as its sum does. Faster ones, such as a steady drift
 * through the cycle, cancel out. Returns the sum of the variances of the ways' counts. */
static double measure_ways(struct lockstep *lockstep, const struct series *series, GHashTable *ways,
                           bool for_each_way)
{
    for (unsigned i = 0; i < series->count; i++) {
        struct way *way = row_for(ways, series->ways[i], sizeof *way);
        for (int wave = 0; wave < WAVES; wave++)
            way->waves[wave] += G_SQRT2 * cos(G_PI * (wave + 1) * (i + 0.5) / series->count);
    }
    double sum = 0;
    GHashTableIter rows;
    g_hash_table_iter_init(&rows, ways);
    void *stack = nullptr;
    for (struct way *way = nullptr; g_hash_table_iter_next(&rows, &stack, (void **)&way);) {
        double variance = 0;
        for (int wave = 0; wave < WAVES; wave++)
            variance += way->waves[wave] * way->waves[wave] / (double)WAVES;
        sum += variance;
        if (!for_each_way)
            continue;
        struct node *node = row_for(lockstep->nodes, GPOINTER_TO_UINT(stack), sizeof *node);
        node->as_way.allowed += MARGIN * variance;
        node->as_way.binomial += way->samples * (1 - way->samples / series->count);
    }
    return sum;
}

static struct sighting sight(const struct lockstep *lockstep, uint32_t branch, uint32_t stack,
                             const struct series *series, GHashTable *ways)
{
    const uint32_t way = way_from(lockstep->profile, branch, stack);
    const struct way *row = g_hash_table_lookup(ways, GUINT_TO_POINTER(way));
    return (struct sighting){way, row ? row->samples / series->count : 0,
                             leaves_spin(lockstep->leaves, stack)};
}

static void look_for_bias(const struct lockstep *lockstep, uint32_t stack, struct node *branch,
                          const struct series *series, GHashTable *ways, bool in_step)
{
    if (!branch->bias && series->spins >= MAX(FEWEST_SPINS, series->count / SAMPLES_PER_SPIN))
        branch->bias = bias_create();
    if (!branch->bias)
        return;
    struct sightings sightings = {.sample_count = lockstep->length,
                                  .probe_count = lockstep->probe_count,
                                  .probe_positions = lockstep->probe_positions};
    for (unsigned i = 0; i < lockstep->length; i++)
        sightings.samples[i] = sight(lockstep, stack, lockstep->stretch[i], series, ways);
    for (unsigned i = 0; i < lockstep->probe_count; i++)
        sightings.probes[i] = sight(lockstep, stack, lockstep->probes[i], series, ways);
    bias_add(branch->bias, &sightings, in_step);
}

static void judge_branch(struct lockstep *lockstep, uint32_t stack, struct node *branch)
{
    struct series series = {};
    g_autoptr(GHashTable) ways = follow_branch(lockstep, stack, &series);
    if (series.count < FEWEST_SAMPLES)
        return;
    /* Comparing only the stretches with enough probes that parted would favour the rare ways. */
    if (branch->probes < FEWEST_PROBES) {
        look_for_bias(lockstep, stack, branch, &series, ways, branch->evidence >= LIKELY);
        return;
    }
    add_evidence(&branch->evidence, evidence_of(branch, &series));
    add_evidence(&branch->evidence_of_one_point, evidence_of_one_point(branch, &series));
    const double binomial = series.variety * series.count;
    if (is_stuck(branch, &series)) {
        branch->stuck_samples += series.count;
        return;
    }
    const bool fades = likeness_fades(&series);
    const bool in_step = branch->evidence >= (fades ? SUGGESTIVE : LIKELY);
    look_for_bias(lockstep, stack, branch, &series, ways, in_step);
    double factor = 1;
    if (in_step) {
        const double measured = measure_ways(lockstep, &series, ways, false) / fmax(binomial, 1);
        const bool is_sure = branch->evidence >= CONVINCING, drifts = measured < 0.5;
        factor = fmax(is_sure ? MARGIN * measured : 1,
                      !drifts && (fades || !is_sure) ? LOOSE_FACTOR : 1);
    } else if (shows_long_cycle(&series)) {
        measure_ways(lockstep, &series, ways, true);
    }
    branch->as_branch.allowed += factor * binomial;
    branch->as_branch.binomial += binomial;
}

static void end_stretch(struct lockstep *lockstep)
{
    g_autoptr(GList) stacks = g_hash_table_get_keys(lockstep->nodes);
    for (const GList *link = stacks; link; link = link->next) {
        struct node *branch = g_hash_table_lookup(lockstep->nodes, link->data);
        if (branch->probes >= FEWEST_PROBES || branch->bias)
            judge_branch(lockstep, GPOINTER_TO_UINT(link->data), branch);
        if (branch->probes >= FEWEST_PROBES)
            branch->probes = branch->odd_probes = 0;
    }
    lockstep->length = lockstep->probe_count = 0;
}

/* Takes in the probe that fell between the last sample and this one, if any did. */
static void place_probe(struct lockstep *lockstep, struct lockstep_hit next)
{
    const uint64_t before_ns = lockstep->sample_ns, probe_ns = lockstep->probe_ns;
    if (!lockstep->length || probe_ns <= before_ns || probe_ns >= next.time_ns)
        return;
    count_probe(lockstep, lockstep->stretch[lockstep->length - 1], lockstep->probe, next.stack);
    lockstep->probes[lockstep->probe_count] = lockstep->probe;
    lockstep->probe_positions[lockstep->probe_count++] =
        lockstep->length - 1 + (double)(probe_ns - before_ns) / (double)(next.time_ns - before_ns);
}

void lockstep_add_sample(struct lockstep *lockstep, struct lockstep_hit sample, bool is_probed)
{
    leaves_add(lockstep->leaves, sample.stack, sample.leaf);
    if (!is_probed)
        return;
    place_probe(lockstep, sample);
    if (lockstep->length == STRETCH)
        end_stretch(lockstep);
    lockstep->sample_ns = sample.time_ns;
    lockstep->tids[lockstep->length] = sample.tid;
    lockstep->stretch[lockstep->length++] = sample.stack;
}

void lockstep_add_probe(struct lockstep *lockstep, struct lockstep_hit probe)
{
    lockstep->probe = probe.stack;
    lockstep->probe_ns = probe.time_ns;
}

static unsigned factor_of(struct variances variances)
{
    const double factor = variances.allowed / fmax(variances.binomial, 1);
    return (unsigned)lround(CLAMP(factor, 1, INT_MAX));
}

/* Of the samples that go from `branch` by `way`. Either may be nullptr. */
static struct lockstep_factors factors_at(const struct node *branch, const struct node *way)
{
    struct lockstep_factors factors = {1, 1};
    if (way && factor_of(way->as_way) >= LONG_CYCLE_FACTOR)
        factors.any = LONG_CYCLE_FACTOR;
    if (branch) {
        struct variances variances = branch->as_branch;
        variances.allowed += branch->allowance * variances.binomial;
        factors.split = factor_of(variances);
        factors.any = MAX(factors.any, branch->stuck_samples);
        if (branch->bias && bias_hides_ways(branch->bias))
            factors.any = MAX(factors.any, factors.split);
    }
    return factors;
}

static gboolean has_bias(void *, void *node, void *)
{
    return ((const struct node *)node)->bias != nullptr;
}

static void weigh_biases(const struct lockstep *lockstep)
{
    g_autofree uint64_t *below = leaves_below(lockstep->leaves, lockstep->profile);
    GHashTableIter rows;
    g_hash_table_iter_init(&rows, lockstep->nodes);
    void *stack = nullptr;
    for (struct node *node = nullptr; g_hash_table_iter_next(&rows, &stack, (void **)&node);)
        if (node->bias)
            node->allowance =
                bias_allowance(node->bias, below[GPOINTER_TO_UINT(stack) + 1], lockstep->delay);
}

static gboolean has_factor(void *, void *node, void *)
{
    const struct lockstep_factors factors = factors_at(node, node);
    return factors.split > 1 || factors.any > 1;
}

struct lockstep_factors *lockstep_factors(struct lockstep *lockstep)
{
    end_stretch(lockstep);
    if (g_hash_table_find(lockstep->nodes, has_bias, nullptr))
        weigh_biases(lockstep);
    if (!g_hash_table_find(lockstep->nodes, has_factor, nullptr))
        return nullptr;
    const struct profile *profile = lockstep->profile;
    struct lockstep_factors *factors = g_new0(struct lockstep_factors, profile->stacks.count);
    for (uint32_t stack = 0; stack < profile->stacks.count; stack++) {
        const uint32_t caller = profile->stacks.rows[stack].caller;
        factors[stack] = factors_at(g_hash_table_lookup(lockstep->nodes, GUINT_TO_POINTER(caller)),
                                    g_hash_table_lookup(lockstep->nodes, GUINT_TO_POINTER(stack)));
        if (caller != NO_ID) {
            factors[stack].split = MAX(factors[stack].split, factors[caller].split);
            factors[stack].any = MAX(factors[stack].any, factors[caller].any);
        }
    }
    return factors;
}

void lockstep_widen(struct tally *tally, uint64_t period, struct lockstep_factors factors)
{
    tally->variance = factors.any * tally_at_period(tally->hits, period).variance;
    tally->excess =
        factors.any < factors.split ? tally->hits * (factors.split / factors.any - 1) : 0;
}
