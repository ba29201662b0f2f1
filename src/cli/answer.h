/* What plan, whatif, diff and dump share: -f and -o for a result that is not a profile, and reading
 * the profiles behind it. */
#pragma once

#include "load.h"
#include "output.h"

#include <errbar/answers.h>

struct answer_format {
    const char *name, *ending;
    answer_writer *write;
};

/* Filled by answer_argp, as an argp child whose input is this struct with only `formats` set. */
struct answer {
    const struct answer_format *formats; /* the default first; ends in a nullptr name */
    const struct answer_format *chosen;  /* -f, or nullptr */
    GPtrArray *paths;                    /* each -o */
};

extern const struct argp answer_argp;
void answer_deinit(struct answer *answer);
bool answer_write(const struct answer *answer, const void *result, GError **error);

/* Filled by inputs_argp, as an argp child whose input is this struct, zeroed. */
struct inputs {
    struct view view; /* needs view_deinit */
    uint64_t samples;
};

extern const struct argp inputs_argp;
/* Reads and merges the files, and prints the notes on them. */
struct profile *inputs_load(const struct inputs *inputs, char *const *paths, size_t count,
                            GError **error);
