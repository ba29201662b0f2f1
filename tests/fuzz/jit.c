/* Perf maps and jitdump files, read in two steps as a runtime writes them. */
#include "fuzz.h"

#include "symbol/jit_code.h"

#include <unistd.h>

typedef void jit_reader(struct jit_file *file, uint64_t size);
typedef char *jit_namer(const struct jit_file *file, const struct jit_piece *piece);

static int read_growing_file(const uint8_t *bytes, size_t size, jit_reader *read,
                             jit_namer *name_of)
{
    scoped_fd int fd = file_holding(bytes, size / 2);
    struct jit_file file = {.fd = fd};
    read(&file, size / 2);
    const ssize_t written = write(fd, bytes + size / 2, size - size / 2);
    g_assert(written == (ssize_t)(size - size / 2));
    read(&file, size);

    for (uint32_t i = 0; i < MIN(file.code.pieces.count, 64); i++) {
        const struct jit_piece *piece = &file.code.pieces.rows[i];
        const uint64_t last = piece->start + MIN(piece->size - 1, UINT64_MAX - piece->start);
        const struct jit_piece *found = jit_code_find(&file.code, last, UINT64_MAX, &(bool){false});
        g_assert(found >= piece && last - found->start < found->size);
        g_autofree char *name = name_of(&file, found);
        g_assert(!name || (*name && strlen(name) <= JIT_LONGEST_ENTRY));
    }
    jit_code_deinit(&file.code);
    return 0;
}

int fuzz_perf_map(const uint8_t *bytes, size_t size)
{
    return read_growing_file(bytes, size, perf_map_read, perf_map_name);
}

int fuzz_jitdump(const uint8_t *bytes, size_t size)
{
    return read_growing_file(bytes, size, jitdump_read, jitdump_name);
}
