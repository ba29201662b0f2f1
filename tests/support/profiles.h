/* Seeded profiles for property tests, and a form in which to compare them. */
#pragma once

#include <errbar/profile.h>

/* Uses every table and field that `mode` has. The caller frees it. */
struct profile *random_profile(uint32_t seed, enum profile_mode mode, uint32_t samples);
/* All that the samples say, in an order that no id affects. It lasts until the test ends. */
char *describe_profile(const struct profile *profile);
/* Saves a profile in the scratch folder and returns its path. */
char *save_profile(const struct profile *profile, const char *name);
