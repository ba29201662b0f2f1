/* Finds cycles that are too fast for the samples to follow, and the bias that they allow.
 *
 * That grows with a cycle's frequency, and as the frequency nears a multiple of the sampling rate.
 * The samples show how near it is, but not to which multiple. Probes, which fall between them, do.
 * All times here are in sampling periods. */
#pragma once

#include <errbar/profile.h>

constexpr unsigned STRETCH = 1024;
constexpr unsigned CYCLE_LAGS = 16;
constexpr unsigned CYCLE_BINS_PER_LAG = 32;

/* Which way a sample or a probe went at one branch of the call tree. */
struct sighting {
    uint32_t way; /* NO_ID if it did not come to that branch */
    double share; /* of the branch's samples, that went the same way */
    bool spins;
};

/* Consecutive samples, some of which came to the branch, and the probes between them. */
struct sightings {
    struct sighting samples[STRETCH], probes[STRETCH];
    unsigned sample_count, probe_count;
    const double *probe_positions; /* 2.5 is halfway between the samples 2 and 3 */
};

/* The samples within CYCLE_LAGS of a probe. */
struct around {
    unsigned first, end;
};
struct around around_probe(const struct sightings *sightings, unsigned probe);

/* Sums of how alike two sightings are, by the time between them. Start with zeros. */
struct cycles {
    double samples, probes;
    double between_samples[CYCLE_LAGS + 1];
    double to_probes[CYCLE_LAGS * CYCLE_BINS_PER_LAG];
};

void cycles_add(struct cycles *cycles, const struct sightings *sightings);
/* The chance that any two samples went different ways. */
double cycles_variety(const struct cycles *cycles);
/* Whether the samples follow a marked pattern that repeats within eight of them. */
bool cycles_alternate(const struct cycles *cycles);
/* How far all the shares may be from their true values, as a distance, if a sample costs `delay`.
 * 0 if there is no such cycle. */
double cycles_bias(const struct cycles *cycles, double delay);
