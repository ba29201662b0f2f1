/* The tables and paragraphs of the text reports and the live view. Any thread, no shared state,
 * and nothing is kept after a call. */
#pragma once

#include <errbar/format.h>

enum column {
    COLUMN_SELF,
    COLUMN_SELF_ERROR,
    COLUMN_INTERVAL, /* this and the next three are of the layout's leading tally */
    COLUMN_SAMPLES,
    COLUMN_WEIGHT,
    COLUMN_CALLS,
    COLUMN_TOTAL,
    COLUMN_TOTAL_ERROR,
    COLUMN_COUNT
};

struct text_row {
    const struct tally *self, *total; /* nullptr for a row with no numbers */
    uint64_t calls;
    unsigned depth;
    const char *name, *suffix, *module; /* the last two may be nullptr */
};

struct layout {
    const char *heading; /* of the names */
    bool by_total;       /* the total leads, and not the self share */
    bool flat;           /* only the leading share is shown */
    bool verbatim;       /* names are source text: clip them, and do not shorten them */
};

/* Leaves out the least useful columns until the names have room. Returns whether it marked a
 * share as noise. */
bool write_rows(const struct tree *tree, const struct format_options *options,
                const struct layout *layout, const GArray *rows, FILE *file);
void write_legend(const struct format_options *options, bool noise, FILE *file);

/* Wrapped to the width. `style` is an SGR parameter such as "1", or nullptr. */
void write_paragraph(const struct format_options *options, const char *style, const char *text,
                     FILE *file);
/* The remarks, and in the waiting modes the table of states. */
void write_opening(const struct tree *tree, const struct format_options *options, FILE *file);

bool source_write(const struct tree *tree, const struct format_options *options, FILE *file,
                  GError **error);
