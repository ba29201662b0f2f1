/* Profiles as files and as text: the readers, the writers, and the wording that every view shares.
 * Any thread, no shared state. Returned strings belong to the caller. */
#pragma once

#include <errbar/stats.h>
#include <errbar/tree.h>

#include <stdio.h>

/* Reading. */

#define FOLDED_MAX_LINE_MIB 64
#define FOLDED_MAX_DEPTH 100000

/* Reads pprof or folded stacks, told apart by content. Errors and notes begin with `name`.
 * `samples`, unless 0, is the number of samples behind a folded file's counts. */
struct profile *profile_read(FILE *file, const char *name, uint64_t samples, struct notes *notes,
                             GError **error);

/* Writing. All zeros is plain text of any width, with every row. */
struct format_options {
    bool bounds; /* folded: names end in their share and standard error */
    bool colour;
    unsigned width;
    unsigned rows;      /* the most rows of a table, and lines of a tree */
    const char *source; /* text: show this function's source; the view must have `lines` */
};

/* A failed write is left for the caller to find with ferror. */
typedef bool format_writer(const struct tree *tree, const struct format_options *options,
                           FILE *file, GError **error);
format_writer folded_write, text_write, tree_text_write, json_write;

struct format {
    const char *name;   /* for -f */
    const char *ending; /* of a file, for -o */
    format_writer *write;
    bool binary;
    bool whole;       /* stores the profile itself, so the view's narrowing does not apply */
    bool needs_lines; /* shows or stores source lines, whatever the view */
};

/* Ends in a row whose name is NULL. */
extern const struct format formats[];
/* Both give NULL if there is none. */
const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);

/* Wording. */

/* Short text that needs no freeing: printf("%s", spell_share(0.744).text). */
struct spelled {
    char text[32];
};
struct spelled spell_share(double share);   /* "74.40%"; only 0 and 1 are "0%" and "100%" */
struct spelled spell_error(double se);      /* in points, to two significant digits: "0.89" */
struct spelled spell_count(uint64_t count); /* "12,345" */
struct spelled spell_time(double ns);       /* "2.41 s", "13.0 ms" */
/* A weight in the profile's unit: a time, a size or a count. */
struct spelled spell_weight(const struct profile *profile, uint64_t weight);
/* What a profile's weights add up to: "CPU time", "bytes allocated", "page-faults". */
const char *quantity_name(const struct profile *profile);
/* "_[k]", "_[j]", "_[i]" or "". */
const char *frame_suffix(enum code_kind kind, bool inlined);
