/* Continuous profiling: record's --every, which writes or pushes a profile for each window. */
#pragma once

#include "output.h"
#include "session.h"

#include <errbar/push.h>

/* Filled by every_argp, as an argp child whose input is this struct with only the first two set.
 * --every itself sets the session's record.window_ns. */
struct every_options {
    struct session_options *session;
    const struct output *output;
    unsigned keep;            /* 0 for all */
    struct push_options push; /* its URL is nullptr without --push */
    GArray *labels;           /* behind push.labels */
    char *service, *token;    /* behind those of `push` */
};

extern const struct argp every_argp;
void every_options_deinit(struct every_options *options);

/* Does the whole recording, and returns the exit status. */
int every_record(const struct every_options *options);
