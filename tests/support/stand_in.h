/* The stand-in for a Pyroscope server, tests/fixtures/push/server.py. */
#pragma once

#include "test.h"

/* Starts it with these arguments, which are shell words, and returns its port. */
int start_stand_in(const char *arguments);
/* Those that it has decoded so far, as a JSON array. */
json_object *requests_seen(void);
/* The text at a JSON pointer, or "". */
const char *json_text(json_object *root, const char *pointer);
/* The folded stacks of all the requests that were answered with 200. */
char *accepted_stacks(void);
