/* Profiles as files and as text: the readers, the writers, and the wording that every view shares.
 * Any thread, no shared state. Returned strings belong to the caller. */
#pragma once

#include <errbar/stats.h>
#include <errbar/tree.h>

#include <stdio.h>

/* Reading. */

constexpr int FOLDED_MAX_LINE_MIB = 64;
constexpr int FOLDED_MAX_DEPTH = 100'000;

/* Reads pprof or folded stacks, told apart by content. Errors and notes begin with `name`.
 * `samples`, unless 0, is the number of samples behind a folded file's counts. */
struct profile *profile_read(FILE *file, const char *name, uint64_t samples, struct notes *notes,
                             GError **error);

/* Writing. All zeros is plain text of any width, with every row. */
struct format_options {
    bool bounds; /* folded: names end in their share and standard error */
    bool colour;
    bool brief;         /* for a screen: leaves out small rows, unless `rows` says how many */
    unsigned width;     /* in columns */
    unsigned rows;      /* the most rows of a table or a tree */
    const char *source; /* text: show this function's source; the view must have `lines` */
    const char *const *source_folders; /* searched for source that has moved; ends in nullptr */
};

/* A failed write is left for the caller to find with ferror. */
typedef bool format_writer(const struct tree *tree, const struct format_options *options,
                           FILE *file, GError **error);
format_writer folded_write, text_write, tree_text_write, json_write;

/* The few lines that follow a recording: the remarks and the top functions. */
void summary_write(const struct tree *tree, const struct format_options *options, FILE *file);

/* Wording. */

/* What a reader must know before the numbers, in whole sentences. */
enum remark_topic {
    REMARK_HEADLINE, /* what was measured, and how much */
    REMARK_SCOPE,    /* what the shares are shares of */
    REMARK_CLOCKS,
    REMARK_VERDICT,
    REMARK_GAP, /* what the profile misses, why, and the way to see it */
};

struct remark {
    enum remark_topic topic;
    enum note_level level;
    char *text;
};

/* An array of struct remark, in the order of their topics. g_array_unref frees the texts too. */
GArray *describe_tree(const struct tree *tree);

/* Writes what the shares are of, a sentence a line, if that is not all that was recorded. */
void write_narrowing(const struct tree *tree, const char *indent, FILE *file);

/* All the runs as one: counts and times add up, and a setting is kept if they all share it.
 * Whatever one of them cannot tell is UNKNOWN. */
struct profile_run combine_runs(const struct profile *profile);

/* Whether the profile is known to measure time, in nanoseconds. */
static inline bool measures_time(const struct profile *profile)
{
    return profile->mode != MODE_ALLOC && !*profile->event && profile->runs.count &&
           profile->runs.rows[0].period != UNKNOWN;
}

/* The rows of the flat table that a report lists, as uint32_t ids, by self and then cumulative
 * weight: functions, and other frames only if they have self time. Heeds `min_share`. */
GArray *rank_functions(const struct tree *tree);

/* The columns that clean text takes on a terminal. */
unsigned text_width(const char *text);
/* The start of the text, ending in an ellipsis if it is wider than `width`. */
char *clip_text(const char *text, unsigned width);
/* Makes each name fit its width, template arguments going first. Names that differ stay
 * different. Free the result with g_strfreev. */
char **shorten_names(const char *const *names, const unsigned *widths, size_t count);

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
/* As JSON spells enum frame_role and enum code_kind. */
extern const char *const frame_role_names[], *const code_kind_names[];
/* "_[k]", "_[j]", "_[i]" or "". */
const char *frame_suffix(enum code_kind kind, bool inlined);
