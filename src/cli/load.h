/* Profiles that the command line names, and the one that errbar keeps for itself. */
#pragma once

#include "cli.h"

#include <errbar/profile.h>

/* --samples, as an argp child whose input is a uint64_t. */
extern const struct argp samples_argp;

/* Reads and merges at least one file, pprof or folded; "-" is stdin. `samples`, unless 0, is the
 * number of samples behind each folded file. */
struct profile *load_profiles(char *const *paths, size_t count, uint64_t samples,
                              struct notes *notes, GError **error);

bool save_profile(const struct profile *profile, const char *path, GError **error);

/* The file, in the user's cache folder, of the last recording that went nowhere else. */
char *last_profile_path(void);
bool keep_last_profile(const struct profile *profile, GError **error);
