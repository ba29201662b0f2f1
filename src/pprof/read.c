#include "gzip.h"
#include "reader.h"

#include <stdlib.h>

/* Two bytes of input can decode to a hundred, so the decoder's memory has a limit of its own. */
struct budget {
    size_t spent;
    bool exhausted;
};

static void *allocate(void *context, size_t size)
{
    struct budget *budget = context;
    budget->spent += size + 2 * sizeof(size_t);
    void *memory = budget->spent >> 20 < PPROF_MAX_DECODED_MIB ? malloc(size) : nullptr;
    budget->exhausted |= !memory;
    return memory;
}

static void release(void *, void *memory)
{
    free(memory);
}

void reader_fail(struct reader *reader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!reader->error)
        reader->error = g_error_new_valist(ERRBAR_ERROR, 0, format, arguments);
    va_end(arguments);
}

/* The result is freed with the default allocator, which is also malloc's. */
static void *decode(struct reader *reader, const ProtobufCMessageDescriptor *type,
                    const void *bytes, size_t size)
{
    struct budget budget = {};
    ProtobufCAllocator allocator = {allocate, release, &budget};
    void *message = protobuf_c_message_unpack(type, &allocator, size, bytes);
    if (!message && budget.exhausted)
        reader_fail(reader,
                    "decoding the profile takes more memory than there is, or than the "
                    "limit of %d MiB",
                    PPROF_MAX_DECODED_MIB);
    else if (!message)
        reader_fail(reader, "not a pprof profile, or a damaged one");
    return message;
}

const char *reader_string(struct reader *reader, int64_t index)
{
    if ((uint64_t)index >= reader->file->n_strings) {
        reader_damaged(reader, "string %" G_GINT64_FORMAT " is missing", index);
        return "";
    }
    if (!reader->strings[index])
        reader->strings[index] = profile_string(reader->profile, reader->file->strings[index]);
    return reader->strings[index];
}

static void check_values(struct reader *reader, const Pb__Sample *sample)
{
    if (sample->n_values != reader->file->n_sample_types)
        reader_damaged(reader, "a sample has %zu values for %zu types", sample->n_values,
                       reader->file->n_sample_types);
    for (size_t i = 0; i < sample->n_values; i++)
        if (sample->values[i] < 0)
            reader_fail(reader, "the profile has negative values, as the difference of two "
                                "profiles does; give those two to errbar diff");
}

void reader_each_sample(struct reader *reader, sample_visitor *visit, void *context)
{
    for (size_t i = 0; i < reader->file->n_samples && !reader->error; i++) {
        const ProtobufCBinaryData *packed = &reader->file->samples[i];
        Pb__Sample *sample = decode(reader, &pb__sample__descriptor, packed->data, packed->len);
        if (!sample)
            return;
        check_values(reader, sample);
        if (!reader->error)
            visit(reader, sample, context);
        pb__sample__free_unpacked(sample, nullptr);
    }
}

void reader_add_sample(struct reader *reader, const struct profile_sample *sample)
{
    reader->total_hits += sample->tally.hits;
    reader->total_weight += sample->tally.weight;
    reader->total_calls += sample->calls;
    if ((reader->total_hits | reader->total_weight | reader->total_calls) > INT64_MAX)
        reader_damaged(reader, "its values add up to more than 2^63");
    if (!reader->error)
        profile_add_sample(reader->profile, sample);
}

bool pprof_recognize(const void *bytes, size_t size)
{
    /* Every pprof file holds the empty string: field 6, of length 0. No text holds a NUL. */
    return gzip_recognize(bytes, size) || (size && memmem(bytes, size, "\x32", 2));
}

static void import(struct reader *reader)
{
    const Pb__Profile *file = reader->file;
    if (!file->n_sample_types || !file->n_strings || *file->strings[0]) {
        reader_fail(reader, "not a pprof profile: it lacks sample types or a string table");
        return;
    }
    g_autofree const char **strings = g_new0(const char *, file->n_strings);
    reader->strings = strings;
    reader_index_frames(reader);
    reader->foreign = !written_by_errbar(reader);
    if (reader->foreign)
        read_foreign(reader);
    else
        read_own(reader);
    reader_free_frames(reader);
}

struct profile *pprof_read(const void *bytes, size_t size, bool *uncounted, GError **error)
{
    g_autoptr(GBytes) unpacked = nullptr;
    if (gzip_recognize(bytes, size)) {
        unpacked = gzip_unpack(bytes, size, error);
        if (!unpacked)
            return nullptr;
        bytes = g_bytes_get_data(unpacked, &size);
    } else if (size >> 20 >= PPROF_MAX_UNPACKED_MIB) {
        fail(error, "the profile is larger than the limit of %d MiB", PPROF_MAX_UNPACKED_MIB);
        return nullptr;
    }
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    struct reader reader = {.profile = profile};
    Pb__Profile *file = decode(&reader, &pb__profile__descriptor, bytes, size);
    g_clear_pointer(&unpacked, g_bytes_unref);
    if (file) {
        reader.file = file;
        import(&reader);
        pb__profile__free_unpacked(file, nullptr);
    }
    if (reader.error) {
        g_propagate_error(error, reader.error);
        return nullptr;
    }
    if (uncounted)
        *uncounted = reader.uncounted;
    return g_steal_pointer(&profile);
}
