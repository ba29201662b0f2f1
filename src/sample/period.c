/* Work whose cycle is close to the period is sampled at nearly one phase, and gets wrong shares
 * with tight bounds. For any cycle the chance of that falls with the width of the range that the
 * period is drawn from, and with the root of the number of samples. Changing the period during a
 * run would only give it more chances. A cycle whose length wanders stays in step for a while in
 * many more runs, which no narrow range can cure: probe.c is for that. */
#include <errbar/sample.h>

#include <math.h>

/* Round cycles are by far the most common, so the nominal period itself is kept clear. */
#define LEAST_OFFSET 0.01
/* The range around a small count may hold no prime. */
#define MOST_DRAWS 1000

uint64_t period_draw(uint64_t nominal)
{
    const double offset = g_random_double_range(LEAST_OFFSET, PERIOD_SPREAD);
    return (uint64_t)llround((double)nominal * exp(g_random_boolean() ? offset : -offset));
}

static bool is_prime(uint64_t number)
{
    for (uint64_t factor = 2; factor * factor <= number; factor++)
        if (number % factor == 0)
            return false;
    return true;
}

/* Events come in cycles of an exact length, so any shared factor is lockstep: an even period sees
 * only one of two events that alternate. */
uint64_t period_draw_count(uint64_t nominal)
{
    uint64_t period = period_draw(nominal);
    for (int tries = 0; tries < MOST_DRAWS && !is_prime(period); tries++)
        period = period_draw(nominal);
    return period;
}
