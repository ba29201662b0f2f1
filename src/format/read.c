/* Telling a saved profile from folded stacks. */
#include "private.h"

#include <errbar/pprof.h>

#include <errno.h>

enum { BLOCK_SIZE = 1 << 18 };

bool input_read_more(struct input *input, GError **error)
{
    const guint held = input->buffer->len;
    g_byte_array_set_size(input->buffer, held + BLOCK_SIZE);
    const size_t size = fread(input->buffer->data + held, 1, BLOCK_SIZE, input->file);
    g_byte_array_set_size(input->buffer, held + (guint)size);
    input->ended = size < BLOCK_SIZE;
    return !ferror(input->file) || fail_errno(error, errno, "cannot read %s", input->name);
}

static struct profile *read_saved_profile(struct input *input, struct notes *notes, GError **error)
{
    while (!input->ended) {
        if (input->buffer->len > (guint)PPROF_MAX_UNPACKED_MIB << 20) {
            fail(error, "%s: larger than the limit of %d MiB", input->name, PPROF_MAX_UNPACKED_MIB);
            return nullptr;
        }
        if (!input_read_more(input, error))
            return nullptr;
    }
    bool uncounted = false;
    struct profile *profile =
        pprof_read(input->buffer->data, input->buffer->len, &uncounted, error);
    if (!profile)
        g_prefix_error(error, "%s: ", input->name);
    if (uncounted)
        notes_add(notes, NOTE_WARNING,
                  "%s: the file does not say how many samples lie behind its values. Each row is "
                  "taken as one sample, which makes the bounds as wide as they can be.",
                  input->name);
    return profile;
}

struct profile *profile_read(FILE *file, const char *name, uint64_t samples, struct notes *notes,
                             GError **error)
{
    g_autoptr(GByteArray) buffer = g_byte_array_new();
    struct input input = {.file = file, .name = name, .buffer = buffer};
    if (!input_read_more(&input, error))
        return nullptr;
    if (buffer->len >= 2 &&
        (!memcmp(buffer->data, "\xff\xfe", 2) || !memcmp(buffer->data, "\xfe\xff", 2))) {
        fail(error, "%s: the text is UTF-16; convert it with iconv -f UTF-16 -t UTF-8", name);
        return nullptr;
    }
    /* A large file's strings may lie past the first block, but its first field's tag is no text. */
    const bool tagged = !input.ended && memchr(buffer->data, '\b', 16);
    if (!tagged && !pprof_recognize(buffer->data, buffer->len))
        return folded_read(&input, samples, notes, error);
    if (samples)
        notes_add(notes, NOTE_WARNING, "%s: --samples applies only to folded stacks", name);
    return read_saved_profile(&input, notes, error);
}
