/* Shared by the support files alone. */
#pragma once

#include "test.h"

/* The public folder that all tests of this run share. */
const char *session(void);
/* Keeps memory reachable until the test ends, so that it is not a leak. */
void *keep(void *memory);

#define VFORMAT(last)                                                                              \
    ({                                                                                             \
        va_list arguments;                                                                         \
        va_start(arguments, last);                                                                 \
        char *formatted = keep(g_strdup_vprintf(last, arguments));                                 \
        va_end(arguments);                                                                         \
        formatted;                                                                                 \
    })
