#include "gzip.h"

#include <errbar/pprof.h>

#include <errno.h>
#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_WINDOW_BITS = MAX_WBITS + 16, CHUNK_SIZE = 1 << 16, FAST_LEVEL = 4, MEMORY_LEVEL = 8 };

bool gzip_recognize(const void *bytes, size_t size)
{
    return size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

/* Measures the unpacked data, and copies it to `copy` unless that is nullptr. */
static bool inflate_all(const void *bytes, size_t size, uint8_t *copy, size_t *unpacked,
                        GError **error)
{
    const size_t limit = (size_t)PPROF_MAX_UNPACKED_MIB << 20;
    z_stream stream = {.next_in = bytes, .avail_in = (uInt)MIN(size, limit)};
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    for (*unpacked = 0; status == Z_OK && *unpacked <= limit;) {
        uint8_t chunk[CHUNK_SIZE];
        stream.next_out = chunk;
        stream.avail_out = sizeof chunk;
        status = inflate(&stream, Z_NO_FLUSH);
        if (copy)
            memcpy(copy + *unpacked, chunk, sizeof chunk - stream.avail_out);
        *unpacked += sizeof chunk - stream.avail_out;
        if (status == Z_STREAM_END && stream.avail_in)
            status = inflateReset(&stream);
    }
    const char *cause = status == Z_BUF_ERROR ? "it is cut short" : stream.msg ?: zError(status);
    inflateEnd(&stream);
    if (MAX(size, *unpacked) > limit)
        return fail(error, "the profile unpacks to more than the limit of %d MiB",
                    PPROF_MAX_UNPACKED_MIB);
    return status == Z_STREAM_END || fail(error, "damaged gzip data: %s", cause);
}

GBytes *gzip_unpack(const void *bytes, size_t size, GError **error)
{
    /* Measuring first means that refusing an oversized file takes no memory. */
    size_t unpacked;
    if (!inflate_all(bytes, size, nullptr, &unpacked, error))
        return nullptr;
    g_autofree uint8_t *copy = g_try_malloc(unpacked + 1);
    if (!copy) {
        fail_errno(error, ENOMEM, "the profile unpacks to %zu MiB", unpacked >> 20);
        return nullptr;
    }
    if (!inflate_all(bytes, size, copy, &unpacked, error))
        return nullptr;
    return g_bytes_new_take(g_steal_pointer(&copy), unpacked);
}

struct gzip_writer {
    z_stream stream;
    FILE *file;
    GByteArray *pending; /* deflate is slow on many small pieces */
    int failure;         /* an errno value */
};

struct gzip_writer *gzip_begin(FILE *file)
{
    struct gzip_writer *writer = g_new0(struct gzip_writer, 1);
    writer->file = file;
    writer->pending = g_byte_array_new();
    if (deflateInit2(&writer->stream, FAST_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        writer->failure = ENOMEM;
    return writer;
}

static void deflate_pending(struct gzip_writer *writer, int flush)
{
    z_stream *stream = &writer->stream;
    stream->next_in = writer->pending->data;
    stream->avail_in = writer->pending->len;
    for (bool more = true; more && !writer->failure; more = stream->avail_out == 0) {
        uint8_t chunk[CHUNK_SIZE];
        stream->next_out = chunk;
        stream->avail_out = sizeof chunk;
        deflate(stream, flush);
        const size_t size = sizeof chunk - stream->avail_out;
        if (fwrite(chunk, 1, size, writer->file) != size)
            writer->failure = errno ?: EIO;
    }
    g_byte_array_set_size(writer->pending, 0);
}

void gzip_write(struct gzip_writer *writer, const void *bytes, size_t size)
{
    g_byte_array_append(writer->pending, bytes, (guint)size);
    if (writer->pending->len >= CHUNK_SIZE)
        deflate_pending(writer, Z_NO_FLUSH);
}

bool gzip_end(struct gzip_writer *writer, GError **error)
{
    deflate_pending(writer, Z_FINISH);
    const int failure = writer->failure ?: fflush(writer->file) ? errno : 0;
    deflateEnd(&writer->stream);
    g_byte_array_unref(writer->pending);
    g_free(writer);
    return !failure || fail_errno(error, failure, "cannot write the profile");
}
