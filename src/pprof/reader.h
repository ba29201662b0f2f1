/* A decoded pprof file on its way into a profile. */
#pragma once

#include <errbar/pprof.h>

#include <pprof.pb-c.h>

/* The first failure stays in `error` and later calls give harmless values, so that callers need
 * check only now and then. */
struct reader {
    const Pb__Profile *file;
    struct profile *profile;
    bool foreign;   /* another tool wrote the file */
    bool uncounted; /* and did not say how many samples lie behind some row */
    GError *error;
    GHashTable *mappings, *functions, *locations; /* the file's rows, by their ids */
    GHashTable *imported;                         /* a location's id there to its id here + 1 */
    const char **strings;                         /* the profile's copies, made on first use */
    uint64_t distinct_frames, total_hits, total_weight, total_calls;
};

#define reader_damaged(reader, ...) reader_fail(reader, "damaged profile: " __VA_ARGS__)
void reader_fail(struct reader *reader, const char *format, ...) G_GNUC_PRINTF(2, 3);
const char *reader_string(struct reader *reader, int64_t index);

/* Gets a sample with one value, never negative, for each sample type. */
typedef void sample_visitor(struct reader *reader, const Pb__Sample *sample, void *context);
void reader_each_sample(struct reader *reader, sample_visitor *visit, void *context);
void reader_add_sample(struct reader *reader, const struct profile_sample *sample);

/* frames.c. Imports a stack, given leaf first, and all that it refers to. */
uint32_t reader_stack(struct reader *reader, const uint64_t *location_ids, size_t count);
void reader_index_frames(struct reader *reader);
void reader_free_frames(struct reader *reader);

/* own.c and foreign.c */
bool written_by_errbar(struct reader *reader);
void read_own(struct reader *reader);
void read_foreign(struct reader *reader);
