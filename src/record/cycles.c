#include "cycles.h"

#include <math.h>

constexpr unsigned FREQUENCY_STEPS = 32;
constexpr double FREQUENCY_STEP = 0.5 / FREQUENCY_STEPS;
constexpr unsigned MOST_TURNS_PER_PERIOD = 12;
/* In standard errors: of a cycle in the samples, and of the probes' choice of a faster one. */
constexpr double CYCLE_SHOWS = 3.25;
constexpr double FASTER_SHOWS = 1.75;
/* From a multiple of the rate. The lags cannot tell a nearer cycle from one at it, and a further
 * one has harmonics that are nearer. */
constexpr double NEAREST = 0.05;
constexpr double FURTHEST = 0.3;
/* A cycle's strength is spread over its ways, while its bias may all be in one. */
constexpr double MARGIN = 1.25;

/* Whether both went one way, less what their shares would give by chance. */
static double likeness(struct sighting a, struct sighting b, double chance)
{
    return a.way == NO_ID || b.way == NO_ID ? 0 : (a.way == b.way) - a.share - b.share + chance;
}

struct around around_probe(const struct sightings *sightings, unsigned probe)
{
    const unsigned next = (unsigned)sightings->probe_positions[probe] + 1;
    return (struct around){next - MIN(next, CYCLE_LAGS),
                           MIN(next + CYCLE_LAGS, sightings->sample_count)};
}

void cycles_add(struct cycles *cycles, const struct sightings *sightings)
{
    const struct sighting *samples = sightings->samples;
    const unsigned sample_count = sightings->sample_count;
    double seen = 0, chance = 0;
    for (unsigned i = 0; i < sample_count; i++) {
        seen += samples[i].way != NO_ID;
        chance += samples[i].share;
    }
    chance /= seen;
    cycles->samples += seen;
    for (unsigned i = 0; i < sample_count; i++)
        for (unsigned lag = 0; samples[i].way != NO_ID && lag <= MIN(CYCLE_LAGS, i); lag++)
            cycles->between_samples[lag] += likeness(samples[i], samples[i - lag], chance);
    for (unsigned probe = 0; probe < sightings->probe_count; probe++) {
        cycles->probes += sightings->probes[probe].way != NO_ID;
        const double position = sightings->probe_positions[probe];
        const struct around around = around_probe(sightings, probe);
        for (unsigned i = around.first; i < around.end; i++) {
            const size_t bin = (size_t)(fabs(position - i) * CYCLE_BINS_PER_LAG);
            cycles->to_probes[MIN(bin, G_N_ELEMENTS(cycles->to_probes) - 1)] +=
                likeness(sightings->probes[probe], samples[i], chance);
        }
    }
}

double cycles_variety(const struct cycles *cycles)
{
    return cycles->between_samples[0] / cycles->samples;
}

/* With Hann's window, whose weights add up to half of CYCLE_LAGS. */
static double wave(double frequency, double lag)
{
    return cos(2 * G_PI * frequency * lag) * (1 + cos(G_PI * lag / CYCLE_LAGS)) / 2;
}

/* The variance that a cycle of this frequency explains, by the samples. */
static double strength_in_samples(const struct cycles *cycles, double frequency)
{
    double sum = 0;
    for (unsigned lag = 1; lag <= CYCLE_LAGS; lag++)
        sum += cycles->between_samples[lag] * wave(frequency, lag);
    return sum / cycles->samples / (CYCLE_LAGS / 4.0);
}

static double strength_in_probes(const struct cycles *cycles, double frequency)
{
    double sum = 0;
    for (unsigned bin = 0; bin < G_N_ELEMENTS(cycles->to_probes); bin++)
        sum += cycles->to_probes[bin] * wave(frequency, (bin + 0.5) / CYCLE_BINS_PER_LAG);
    return sum / (2 * cycles->probes) / (CYCLE_LAGS / 4.0);
}

/* The standard error of a strength from so many pairs at each lag, were the work random. */
static double strength_error(double variety, double pairs, double frequency)
{
    const double edge = fmin(frequency, 0.5 - frequency) < 1.0 / CYCLE_LAGS ? 2 : 1;
    return variety * sqrt(edge * 3 / CYCLE_LAGS / pairs);
}

/* The frequency that the probes find for a cycle that the samples see at `seen`, or 0 if it is
 * as slow as it seems. */
static double true_frequency(const struct cycles *cycles, double seen, double variety)
{
    double best = strength_in_probes(cycles, seen) +
                  FASTER_SHOWS * strength_error(variety, cycles->probes, seen);
    double found = 0;
    for (unsigned turns = 1; turns <= MOST_TURNS_PER_PERIOD; turns++)
        for (int side = -1; side <= 1; side += 2) {
            const double strength = strength_in_probes(cycles, turns + side * seen);
            if (strength > best) {
                best = strength;
                found = turns + side * seen;
            }
        }
    return found;
}

/* The strength of a cycle that the samples show at this frequency, or 0. */
static double peak_at(const struct cycles *cycles, double seen)
{
    const double strength = strength_in_samples(cycles, seen);
    const double error = strength_error(cycles_variety(cycles), cycles->samples, seen);
    return strength > CYCLE_SHOWS * error &&
                   strength >= strength_in_samples(cycles, seen - FREQUENCY_STEP) &&
                   strength >= strength_in_samples(cycles, seen + FREQUENCY_STEP)
               ? strength
               : 0;
}

bool cycles_alternate(const struct cycles *cycles)
{
    for (unsigned i = FREQUENCY_STEPS / 4; i <= FREQUENCY_STEPS; i++)
        if (peak_at(cycles, i * FREQUENCY_STEP) > cycles_variety(cycles) / 10)
            return true;
    return false;
}

/* A cycle of strength V and frequency f gives a bias of up to pi * delay * f * V * cot(pi * f). */
double cycles_bias(const struct cycles *cycles, double delay)
{
    if (cycles->probes < 1)
        return 0;
    const double variety = cycles_variety(cycles);
    double bias = 0;
    for (unsigned i = 0; i <= FREQUENCY_STEPS; i++) {
        const double seen = i * FREQUENCY_STEP, strength = peak_at(cycles, seen);
        if (strength == 0)
            continue;
        const double nearness = 1 / tan(G_PI * CLAMP(seen, NEAREST, FURTHEST));
        bias += G_PI * delay * true_frequency(cycles, seen, variety) * fmin(strength, variety) *
                nearness;
    }
    return MARGIN * bias;
}
