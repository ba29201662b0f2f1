/* The test process plays the runtime, and writes the files under its own id. */
#include "symbol_support.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char map_path[64];
static struct module *jit;

static void remove_map(void)
{
    unlink(map_path);
}

static struct bench *start_runtime(void)
{
    snprintf(map_path, sizeof map_path, "/tmp/perf-%d.map", getpid());
    remove_map();
    atexit(remove_map);
    jit = module_create_jit(getpid(), (uint64_t)g_get_real_time() * NS_PER_US - 10 * NS_PER_S,
                            nullptr);
    return bench_start(nullptr);
}

static void write_map(const char *mode, const char *text)
{
    FILE *file = fopen(map_path, mode);
    fputs(text, file);
    fclose(file);
}

static uint32_t locate(struct bench *bench, uint64_t address, uint64_t time_ns)
{
    const uint32_t location =
        symbolizer_locate(bench->symbolizer, &(struct frame){jit, address}, time_ns);
    symbolizer_resolve(bench->symbolizer, false);
    return location;
}

TEST(later_entries_win_and_half_a_line_waits)
{
    struct bench *bench = start_runtime();
    write_map("w",
              "1000 100000 wide\nnonsense\n\n0x2000 0x100 old one\n2080 100 new one\n3000 10 hal");
    ck_assert_str_eq(describe(bench, jit, 0x2010), "old one");
    ck_assert_str_eq(describe(bench, jit, 0x2090), "new one");
    ck_assert_str_eq(describe(bench, jit, 0x217f), "new one");
    ck_assert_str_eq(describe(bench, jit, 0x2180), "wide");
    ck_assert_str_eq(describe(bench, jit, 0x3000), "wide");
    write_map("a", "f\n2000 20 newest\n");
    ck_assert_str_eq(describe(bench, jit, 0x3000), "half");
    ck_assert_str_eq(describe(bench, jit, 0x2010), "newest");
    ck_assert_str_eq(location_text(bench->profile, 0), "old one");
    ck_assert_int_eq(bench->profile->functions.rows[0].kind, CODE_JIT);
}

TEST(unnamed_code_is_one_frame_until_a_map_appears)
{
    struct bench *bench = start_runtime();
    const uint32_t first = locate(bench, 0x2010, now_ns()),
                   second = locate(bench, 0x5000, now_ns());
    ck_assert_uint_eq(bench->profile->functions.count, 1);
    write_map("w", "2000 100 written at exit\n");
    symbolizer_resolve(bench->symbolizer, true);
    ck_assert_str_eq(location_text(bench->profile, first), "written at exit");
    ck_assert_str_eq(location_text(bench->profile, second), "[jit]");
}

TEST(a_map_may_be_rewritten_or_deleted)
{
    struct bench *bench = start_runtime();
    write_map("w", "2000 100 before\n");
    ck_assert_str_eq(describe(bench, jit, 0x2010), "before");
    write_map("w", "3000 100 after, and longer\n4000 100 last\n");
    ck_assert_str_eq(describe(bench, jit, 0x3010), "after, and longer");
    remove_map();
    ck_assert_str_eq(describe(bench, jit, 0x4010), "last");
    ck_assert_str_eq(location_text(bench->profile, 0), "before");
}

TEST(a_large_map_with_an_endless_line_is_read)
{
    struct bench *bench = start_runtime();
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_append_printf(text, "10 10 %0200000d 20 10 no entry\n", 0);
    for (unsigned i = 1; i <= 100000; i++)
        g_string_append_printf(text, "%x c0 f%u\n", i * 0xc0, i);
    write_map("w", text->str);
    for (uint64_t i = 1; i <= 100000; i += 997)
        ck_assert_str_eq(describe(bench, jit, i * 0xc0 + 0xbf), format("f%" PRIu64, i));
    ck_assert_uint_le(strlen(describe(bench, jit, 0x10)), 1024);
    ck_assert_str_eq(describe(bench, jit, 0x20), "[jit]");
}

static const char *const untrusted[][2] = {
    {"mv $map real && ln -s $PWD/real $map", "regular file"},
    {"rm $map && mkfifo $map", "regular file"},
    {"touch -d '1 hour ago' $map", "wrote no perf map"},
    {"chown 65534 $map", "another user"},
};

TEST_LOOP(a_map_that_the_process_did_not_write_is_ignored, G_N_ELEMENTS(untrusted))
{
    if (strstr(untrusted[_i][0], "chown"))
        need_root();
    struct bench *bench = start_runtime();
    write_map("w", "2000 100 planted\n");
    run_ok("map=%s; %s", map_path, untrusted[_i][0]);
    ck_assert_str_eq(describe(bench, jit, 0x2010), "[jit]");
    assert_contains(notes_text(bench->notes), untrusted[_i][1]);
}

/* `meanwhile` runs between the mapping of the file and our look at it. */
static FILE *start_dump(const char *meanwhile)
{
    char *path = format("%s/jit-1.dump", scratch());
    FILE *file = fopen(path, "w");
    const uint32_t header[10] = {0x4a695444, 1, sizeof header};
    setvbuf(file, nullptr, _IONBF, 0);
    fwrite(header, sizeof header, 1, file);
    struct stat status;
    stat(path, &status);
    run_ok("%s", meanwhile);
    module_set_jitdump(
        jit, getpid(),
        &(struct mapping){.path = path, .device = status.st_dev, .inode = status.st_ino});
    return file;
}

static void dump_load(FILE *file, uint64_t time, uint64_t address, const char *name)
{
    const uint64_t record[7] = {(56 + strlen(name) + 1) << 32, time, 0, address, address, 0x100};
    fwrite(record, sizeof record, 1, file);
    fwrite(name, strlen(name) + 1, 1, file);
}

TEST(in_a_jitdump_the_time_decides)
{
    struct bench *bench = start_runtime();
    FILE *dump = start_dump(":");
    dump_load(dump, 100, 0x2000, "first");
    dump_load(dump, 200, 0x2000, "second");
    const uint64_t move[8] = {UINT64_C(64) << 32 | 1, 300, 0, 0x9000, 0x2000, 0x9000, 0x100};
    fwrite(move, sizeof move, 1, dump);
    const uint32_t early = locate(bench, 0x2010, 50), first = locate(bench, 0x2010, 150);
    ck_assert_uint_eq(locate(bench, 0x2010, 160), first);
    const uint32_t second = locate(bench, 0x2010, 250), moved = locate(bench, 0x9010, 350);
    const uint32_t buffered = locate(bench, 0x2020, 450);
    dump_load(dump, 400, 0x2000, "flushed late");
    fwrite(move, 30, 1, dump);
    fclose(dump);
    symbolizer_resolve(bench->symbolizer, true);
    ck_assert_str_eq(location_text(bench->profile, early), "[jit]");
    ck_assert_str_eq(location_text(bench->profile, first), "first");
    ck_assert_str_eq(location_text(bench->profile, second), "second");
    ck_assert_str_eq(location_text(bench->profile, moved), "second");
    ck_assert_str_eq(location_text(bench->profile, buffered), "flushed late");
}

static const char *const untrusted_dumps[] = {
    "mv jit-1.dump moved; mkfifo jit-1.dump",
    "mv jit-1.dump moved; cp moved other; ln -s other jit-1.dump",
    "chown 65534 jit-1.dump",
};

TEST_LOOP(a_jitdump_that_the_process_did_not_write_is_ignored, G_N_ELEMENTS(untrusted_dumps))
{
    if (strstr(untrusted_dumps[_i], "chown"))
        need_root();
    struct bench *bench = start_runtime();
    FILE *dump = start_dump(untrusted_dumps[_i]);
    dump_load(dump, 100, 0x2000, "planted");
    fclose(dump);
    run_ok("[ ! -e other ] || cp moved other");
    ck_assert_str_eq(describe(bench, jit, 0x2010), "[jit]");
}
