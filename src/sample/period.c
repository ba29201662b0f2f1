#include <errbar/sample.h>

#include <math.h>

uint64_t period_draw(uint64_t nominal)
{
    const double offset = g_random_double_range(0.01, 0.05);
    return (uint64_t)llround((double)nominal * (g_random_boolean() ? 1 + offset : 1 - offset));
}
