/* Where the two profiles of -m cpu,alloc go. */
#pragma once

#include "output.h"

/* Refuses a pipe, whose reader could not tell them apart, and whatever output_check refuses. */
bool two_profiles_check(const struct output *output, GError **error);
/* A terminal gets one after the other. A file's name gets the mode before its ending. */
bool two_profiles_write(const struct output *output, const struct profile *cpu,
                        const struct profile *allocations, GError **error);
