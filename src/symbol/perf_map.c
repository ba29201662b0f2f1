/* /tmp/perf-PID.map: lines of "START SIZE NAME", with the numbers in hexadecimal. */
#include "jit_code.h"

#include <unistd.h>

enum { CHUNK = 1 << 16 };

/* Returns the name, or nullptr if the line is not an entry. */
static const char *parse_line(const char *line, struct jit_piece *piece)
{
    char *size_text, *name;
    piece->start = g_ascii_strtoull(line, &size_text, 16);
    const uint64_t size = g_ascii_strtoull(size_text, &name, 16);
    piece->size = (uint32_t)size;
    if (*size_text != ' ' || *name != ' ' || !size || size > UINT32_MAX)
        return nullptr;
    name += strspn(name, " ");
    return *name ? name : nullptr;
}

static void add_line(struct jit_file *file, const char *line, uint64_t offset)
{
    struct jit_piece piece = {.offset = offset};
    if (parse_line(line, &piece))
        jit_code_add(&file->code, piece);
}

void perf_map_read(struct jit_file *file, uint64_t size)
{
    g_autofree char *chunk = g_malloc(CHUNK);
    while (file->read < size) {
        const ssize_t got = pread(file->fd, chunk, CHUNK, (off_t)file->read);
        if (got <= 0)
            return;
        char *line = chunk, *end;
        for (; (end = memchr(line, '\n', (size_t)(chunk + got - line))); line = end + 1) {
            *end = '\0';
            if (line > chunk || !file->in_long_line)
                add_line(file, line, file->read + (uint64_t)(line - chunk));
            file->in_long_line = false;
        }
        if (line > chunk) {
            file->read += (uint64_t)(line - chunk);
            continue;
        }
        if (got < CHUNK) /* the runtime is still writing this line */
            return;
        if (!*chunk) { /* a hole, which can be of any size, and no map */
            file->read = size;
            return;
        }
        chunk[CHUNK - 1] = '\0';
        if (!file->in_long_line)
            add_line(file, chunk, file->read);
        file->in_long_line = true;
        file->read += CHUNK;
    }
}

char *perf_map_name(const struct jit_file *file, const struct jit_piece *piece)
{
    char line[JIT_LONGEST_ENTRY + 1];
    const ssize_t got = pread(file->fd, line, JIT_LONGEST_ENTRY, (off_t)piece->offset);
    line[MAX(got, 0)] = '\0';
    line[strcspn(line, "\r\n")] = '\0';
    struct jit_piece now;
    const char *name = parse_line(line, &now);
    return name && now.start == piece->start && now.size == piece->size ? g_strdup(name) : nullptr;
}
