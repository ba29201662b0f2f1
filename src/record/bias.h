/* How far the cost of sampling can bias the shares at one branch of the call tree.
 *
 * A sample delays plain work but not a busy wait. In a regular cycle of both, where one sample
 * falls therefore moves where the next ones do, so they linger in one part and slip past the other.
 * That is steady, so no swing shows it and more samples do not reduce it. */
#pragma once

#include "cycles.h"

struct bias;
struct bias *bias_create(void);
void bias_destroy(struct bias *bias);

void bias_add(struct bias *bias, const struct sightings *sightings, bool in_step);
/* Whether the probes are so unlike the samples that those may have missed whole ways. */
bool bias_hides_ways(const struct bias *bias);
/* What to add to the variance of the branch's shares, as a multiple of the binomial one, if it has
 * so many samples on all CPUs and each costs `delay` periods. */
double bias_allowance(const struct bias *bias, uint64_t samples, double delay);
