#include "bias.h"

#include "rows.h"

#include <errbar/stats.h>

#include <math.h>

/* Of the probes' binomial variance: what covers a bias that they miss by chance. */
constexpr double UNSEEN_BIAS = 0.6;
/* The square of the probes' distance from the samples, over what chance gives. */
constexpr double DISSENT = 20;
constexpr double DISSENT_IN_A_CYCLE = 4;
/* The least correlation of spins that is a wait, and in standard errors. */
constexpr double WAIT_LIKENESS = 0.1;
constexpr double WAIT_SHOWS = 3.5;
constexpr unsigned SPIN_LAGS = 4;

/* Sums over all that was added. */
struct bias {
    struct cycles cycles;
    double samples_in_step;
    double spin_likeness[SPIN_LAGS + 1]; /* of two samples so far apart, in whether they spin */
    GHashTable *surplus; /* by way: of probes that took it, over what the samples foretold */
    double squares;      /* of those */
};

struct bias *bias_create(void)
{
    struct bias *bias = g_new0(struct bias, 1);
    bias->surplus = rows_create(g_free);
    return bias;
}

void bias_destroy(struct bias *bias)
{
    g_hash_table_unref(bias->surplus);
    g_free(bias);
}

static void add_surplus(struct bias *bias, uint32_t way, double more)
{
    if (way == NO_ID)
        return;
    double *surplus = row_for(bias->surplus, way, sizeof *surplus);
    bias->squares += more * (2 * *surplus + more);
    *surplus += more;
}

/* Probes are more frequent early on, and programs change, so each is held against the samples
 * around it. */
static void compare_probe(struct bias *bias, const struct sightings *sightings, unsigned probe)
{
    const struct around around = around_probe(sightings, probe);
    unsigned seen = 0;
    for (unsigned i = around.first; i < around.end; i++)
        seen += sightings->samples[i].way != NO_ID;
    if (!seen || sightings->probes[probe].way == NO_ID)
        return;
    add_surplus(bias, sightings->probes[probe].way, 1);
    for (unsigned i = around.first; i < around.end; i++)
        add_surplus(bias, sightings->samples[i].way, -1.0 / seen);
}

static void count_spins(struct bias *bias, const struct sightings *sightings)
{
    const struct sighting *samples = sightings->samples;
    double seen = 0, spins = 0;
    for (unsigned i = 0; i < sightings->sample_count; i++) {
        seen += samples[i].way != NO_ID;
        spins += samples[i].way != NO_ID && samples[i].spins;
    }
    for (unsigned i = 0; i < sightings->sample_count; i++)
        for (unsigned lag = 0; lag <= MIN(SPIN_LAGS, i); lag++)
            if (samples[i].way != NO_ID && samples[i - lag].way != NO_ID)
                bias->spin_likeness[lag] +=
                    (samples[i].spins - spins / seen) * (samples[i - lag].spins - spins / seen);
}

/* Spins come and go with a wait. They fall at random in work that reads the clock here and there,
 * and in work that does nothing else. */
static bool waits_and_works(const struct bias *bias)
{
    const double least = fmax(WAIT_LIKENESS, WAIT_SHOWS / sqrt(bias->cycles.samples));
    for (unsigned lag = 1; lag <= SPIN_LAGS; lag++)
        if (fabs(bias->spin_likeness[lag]) > least * bias->spin_likeness[0])
            return true;
    return false;
}

void bias_add(struct bias *bias, const struct sightings *sightings, bool in_step)
{
    const double earlier_samples = bias->cycles.samples;
    cycles_add(&bias->cycles, sightings);
    bias->samples_in_step += in_step ? bias->cycles.samples - earlier_samples : 0;
    count_spins(bias, sightings);
    for (unsigned probe = 0; probe < sightings->probe_count; probe++)
        compare_probe(bias, sightings, probe);
}

/* Samples can be held at the end of a wait, falling now just before it and now just after. */
bool bias_hides_ways(const struct bias *bias)
{
    const struct cycles *cycles = &bias->cycles;
    const bool is_cycle = bias->samples_in_step > cycles->samples / 2 || cycles_alternate(cycles);
    const double limit = is_cycle ? DISSENT_IN_A_CYCLE : DISSENT;
    return bias->squares > limit * cycles->probes * cycles_variety(cycles);
}

/* The shares are known no better than the probes confirm, and those have a bias of their own, for
 * which the cycle's stands in. */
double bias_allowance(const struct bias *bias, uint64_t samples, double delay)
{
    const struct cycles *cycles = &bias->cycles;
    const double variety = cycles_variety(cycles);
    const bool hides_ways = bias_hides_ways(bias);
    if (cycles->probes < 1 || variety <= 0 || !(waits_and_works(bias) || hides_ways))
        return 0;
    const double of_cycles = cycles_bias(cycles, delay);
    const double affected =
        of_cycles > 0 || hides_ways ? 1 : bias->samples_in_step / cycles->samples;
    const double of_probes = fmax(bias->squares, UNSEEN_BIAS * cycles->probes * variety) *
                             pow(affected / cycles->probes, 2);
    return (double)samples * (of_probes + pow(of_cycles / Z_95, 2)) / variety;
}
