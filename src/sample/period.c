/* Work whose cycle is close to the period is sampled at nearly one phase, and gets wrong shares
 * with tight bounds. For any cycle the chance of that falls with the width of the range that the
 * period is drawn from, and with the root of the number of samples. Changing the period during a
 * run would only give it more chances. */
#include <errbar/sample.h>

#include <math.h>

/* Round cycles are by far the most common, so the nominal period itself is kept clear. */
#define LEAST_OFFSET 0.01

uint64_t period_draw(uint64_t nominal)
{
    const double offset = g_random_double_range(LEAST_OFFSET, PERIOD_SPREAD);
    return (uint64_t)llround((double)nominal * exp(g_random_boolean() ? offset : -offset));
}
