/* jit-PID.dump, as in Linux's tools/perf/Documentation/jitdump-specification.txt. */
#include "jit_code.h"

#include <unistd.h>

enum { MAGIC = 0x4a695444, FLAG_ARCH_TIMESTAMP = 1, CODE_LOAD = 0, CODE_MOVE = 1 };

struct file_header {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
};

struct record {
    uint32_t type, size;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t vma;
    union {
        struct {
            uint64_t address, size, index; /* the name follows, and then the code */
        } load;
        struct {
            uint64_t old_address, address, size;
        } move;
    };
};

enum { RECORD_HEADER_SIZE = offsetof(struct record, pid) };

static bool read_header(struct jit_file *file)
{
    struct file_header header;
    if (pread(file->fd, &header, sizeof header, 0) != sizeof header || header.magic != MAGIC ||
        header.size < sizeof header)
        return false;
    file->read = header.size;
    file->untimed = header.flags & FLAG_ARCH_TIMESTAMP;
    return true;
}

static void add_record(struct jit_file *file, const struct record *record)
{
    /* A time in the future is from some other clock. */
    const uint64_t time = file->untimed || record->time > now_ns() ? 0 : record->time;
    struct jit_piece piece = {.time_ns = time};
    if (record->type == CODE_LOAD) {
        piece.start = record->load.address;
        piece.size = (uint32_t)record->load.size;
        piece.offset = file->read;
    } else if (record->type == CODE_MOVE) {
        const struct jit_piece *old =
            jit_code_find(&file->code, record->move.old_address, UINT64_MAX, &(bool){false});
        piece.start = record->move.address;
        piece.size = old ? (uint32_t)record->move.size : 0;
        piece.offset = old ? old->offset : 0;
    }
    if (piece.size)
        jit_code_add(&file->code, piece);
}

void jitdump_read(struct jit_file *file, uint64_t size)
{
    if (!file->read && !read_header(file))
        return;
    struct record record;
    while (file->read < size &&
           pread(file->fd, &record, sizeof record, (off_t)file->read) >= RECORD_HEADER_SIZE &&
           record.size >= RECORD_HEADER_SIZE && record.size <= size - file->read) {
        if (record.size >= sizeof record)
            add_record(file, &record);
        file->read += record.size;
    }
}

char *jitdump_name(const struct jit_file *file, const struct jit_piece *piece)
{
    char name[JIT_LONGEST_ENTRY];
    const ssize_t got =
        pread(file->fd, name, sizeof name, (off_t)(piece->offset + sizeof(struct record)));
    return got > 0 && *name ? g_strndup(name, (size_t)got) : nullptr;
}
