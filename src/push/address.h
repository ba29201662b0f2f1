/* Where a request goes: the URL, with the labels in its query. */
#pragma once

#include <errbar/push.h>

/* Lacks only the times. The options must have passed push_check. The caller frees it. */
char *ingest_url(const struct push_options *options);
bool is_on_this_machine(const struct push_options *options);
/* Whether others on a network could read the requests. */
bool is_sent_in_clear(const struct push_options *options);
