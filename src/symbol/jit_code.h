/* The pieces of code that a runtime has announced, which grow while they are searched. Names stay
 * in the runtime's file, so a piece costs a few words. All zeros is an empty set. */
#pragma once

#include <errbar/index.h>

struct jit_piece {
    uint64_t start;
    uint64_t time_ns; /* since when it is there; 0 if the file does not tell */
    uint64_t offset;  /* of its line or record in the file */
    uint32_t size;
    uint32_t older; /* the previous piece in its bucket, plus one */
};

struct jit_code {
    TABLE_OF(struct jit_piece) pieces;
    struct row_index buckets; /* to the newest piece of each */
    uint32_t levels_used;     /* one bit each */
};

void jit_code_add(struct jit_code *code, struct jit_piece piece);
/* The last piece added that held the address at that time, or nullptr. Sets *superseded if a piece
 * from a later time holds it too. */
const struct jit_piece *jit_code_find(const struct jit_code *code, uint64_t address,
                                      uint64_t time_ns, bool *superseded);
void jit_code_deinit(struct jit_code *code);

/* A runtime's file, and how far it has been read. */
struct jit_file {
    int fd; /* or -1 */
    uint64_t read;
    bool in_long_line; /* perf map: `read` is not at the start of a line */
    bool untimed;      /* jitdump: its times are not on our clock */
    struct jit_code code;
};

/* For each format: add the whole entries that lie past file->read, and fetch a piece's name, which
 * the caller frees. The name is nullptr if the file no longer has that entry. */
void perf_map_read(struct jit_file *file, uint64_t size);
char *perf_map_name(const struct jit_file *file, const struct jit_piece *piece);
void jitdump_read(struct jit_file *file, uint64_t size);
char *jitdump_name(const struct jit_file *file, const struct jit_piece *piece);

enum { JIT_LONGEST_ENTRY = 4096 }; /* bytes of a name beyond this are dropped */
