/* The fuzz targets: each takes any bytes, returns 0, and aborts if a promise is broken.
 * scripts/fuzz links each with libFuzzer, and the ordinary tests replay what it found. */
#pragma once

#include <errbar/profile.h>

typedef int fuzz_target(const uint8_t *bytes, size_t size);
fuzz_target fuzz_ring, fuzz_cfi, fuzz_proc, fuzz_perf_map, fuzz_jitdump, fuzz_folded, fuzz_pprof,
    fuzz_elf;

/* A file in memory that holds the bytes. The caller closes it. */
int file_holding(const void *bytes, size_t size);
