/* Where a profile goes and how it is viewed: the options that record, report and top share. */
#pragma once

#include "cli.h"

#include <errbar/outputs.h>
#include <errbar/symbol.h>

/* Argp children whose input is a zeroed struct view: all of its options, or only those that choose
 * samples and name frames. */
extern const struct argp view_argp, narrowing_argp;
/* Frees the regular expressions that view_argp made. */
void view_deinit(struct view *view);

/* Filled by output_argp, as an argp child whose input is this struct, zeroed. */
struct output {
    struct view view;
    struct symbol_options symbols; /* --symbols, --debuginfod, --signatures */
    const struct format *format;   /* -f, or nullptr */
    const char *source;            /* the function whose source the text report shows, or nullptr */
    unsigned rows;                 /* --rows, or 0 for the default */
    bool bounds;
    bool quiet;
    bool secondary;   /* a run's other profile is the one that is kept after a terminal shows it */
    GPtrArray *paths; /* each -o; empty when the profile goes to stdout */
    GArray *folders;  /* behind symbols.folders */
};

extern const struct argp output_argp;
void output_deinit(struct output *output);

/* Refuses a destination that cannot be written. Leaves nothing behind, and no open descriptor. */
bool output_check(const struct output *output, GError **error);
/* Whether the profile goes to stdout, and that is not a terminal. */
bool output_is_piped(const struct output *output);
/* What some destination shows or stores, and so a recording has to keep. */
struct output_needs {
    bool lines;
    bool origins; /* the thread and the time of each sample */
};
struct output_needs output_needs(const struct output *output);

/* Writes every destination, trying all even if one fails, and closes a piped stdout. A file is
 * replaced only by a whole one. A `fresh` profile, one just recorded, also gets its summary on
 * stderr, and is kept in the cache folder if it only went to a terminal or could not be written. */
bool output_write(const struct output *output, const struct profile *profile, bool fresh,
                  GError **error);
/* Writes the destination with that index, and prints nothing. */
bool output_write_one(const struct output *output, size_t i, const struct tree *tree,
                      GError **error);
/* Prints the warnings among the remarks on a tree. */
void output_warn(const struct tree *tree);
