/* The gzip wrapping of a pprof file. */
#pragma once

#include <errbar/base.h>

#include <stdio.h>

bool gzip_recognize(const void *bytes, size_t size);
/* nullptr if the data is damaged, or unpacks to more than PPROF_MAX_UNPACKED_MIB. */
GBytes *gzip_unpack(const void *bytes, size_t size, GError **error);

struct gzip_writer;
struct gzip_writer *gzip_begin(FILE *file);
void gzip_write(struct gzip_writer *writer, const void *bytes, size_t size);
/* Frees the writer, flushes the file and reports the first write that failed. */
bool gzip_end(struct gzip_writer *writer, GError **error);
