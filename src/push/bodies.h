/* A window as the bodies of requests that fit the server's default limits. */
#pragma once

#include <errbar/tree.h>

/* An array of GBytes, each a gzipped pprof file. Their samples add up to those in view. */
GPtrArray *encode_bodies(const struct tree *tree);
