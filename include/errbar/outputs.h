/* The formats that a profile can be written in, by name and by ending. Any thread. */
#pragma once

#include <errbar/format.h>

struct format {
    const char *name;   /* for -f */
    const char *ending; /* of a file, for -o */
    format_writer *write;
    bool binary;
    bool needs_lines;   /* shows or stores source lines, whatever the view */
    bool needs_origins; /* the same for the thread and the time of each sample */
};

/* Ends in a row whose name is nullptr. */
extern const struct format formats[];
/* Both give nullptr if there is none. */
const struct format *format_named(const char *name);
const struct format *format_of_path(const char *path);
/* How much of a path comes before the ending of its format, if it has one. */
size_t path_stem_size(const char *path);
