/* The saved profile: a gzipped pprof file, described in errbar(5). Any thread, no shared state. */
#pragma once

#include <errbar/profile.h>

#include <stdio.h>

#define PPROF_FORMAT_VERSION 1

/* What the reader refuses to go past. Inlined calls count as frames. */
constexpr int PPROF_MAX_UNPACKED_MIB = 512;
constexpr int PPROF_MAX_DECODED_MIB = 2048;
constexpr int PPROF_MAX_DEPTH = 100'000;
constexpr int PPROF_MAX_DISTINCT_FRAMES = 50'000'000;

/* Writes and flushes the whole of a finished profile, and leaves `file` open. */
bool pprof_write(const struct profile *profile, FILE *file, GError **error);

/* Whether the bytes are a pprof file, gzipped or not, rather than text. It may still be damaged. */
bool pprof_recognize(const void *bytes, size_t size);
/* Reads errbar's file or another tool's. Errors do not name the file. Sets `*uncounted`, unless
 * that is nullptr, to whether each row had to be taken for one sample. */
struct profile *pprof_read(const void *bytes, size_t size, bool *uncounted, GError **error);
