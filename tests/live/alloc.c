/* What -m alloc records. With an interval of 1K, a block of a megabyte is always sampled and
 * weighs just its size, so most amounts here are exact. */
#include "support/recording.h"

#include <math.h>

constexpr int MIB = 1 << 20;
#define AS_WRITTEN "-O1 -fno-builtin -fno-optimize-sibling-calls -pthread -w"
#define GXX "g++ -std=c++23"
#define JEMALLOC "libjemalloc.so.2"

#define assert_bytes(folded, pattern, bytes)                                                       \
    ck_assert_msg(folded_count(folded, pattern) == (bytes), "%ld bytes of %s in:\n%.6000s",        \
                  folded_count(folded, pattern), pattern, folded)

struct recorded {
    int status;
    char *all, *live, *err;
};

static const char *heap_program(void)
{
    return fixture("heap", "gcc " AS_WRITTEN " alloc/heap.c -o $OUT");
}

static const char *operators_built(const char *name, const char *compiler, const char *flags)
{
    return fixture(name, "%s " AS_WRITTEN " alloc/operators.cc %s -o $OUT", compiler, flags);
}

static struct recorded record(const char *before, const char *interval, const char *command)
{
    need_sampling();
    const struct ran ran = run("%s errbar -q -m alloc --alloc-interval %s -o p.pb.gz -- %s", before,
                               interval, command);
    return (struct recorded){ran.status, run_ok("errbar report p.pb.gz"),
                             run_ok("errbar report --live p.pb.gz"), ran.err};
}

static struct recorded record_heap(const char *interval, const char *scene)
{
    return record("", interval, format("%s %s", heap_program(), scene));
}

static void assert_quiet_success(const struct recorded *recorded)
{
    ck_assert_str_eq(recorded->err, "");
    ck_assert_int_eq(recorded->status, 0);
}

static void check_functions(const char *before)
{
    const struct recorded got = record(before, "1K", format("%s functions", heap_program()));
    assert_quiet_success(&got);
    const char *const names[] = {"calloc",        "realloc",  "reallocarray", "posix_memalign",
                                 "aligned_alloc", "memalign", "valloc"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const char *stack = format("^heap;_start;.*;main;functions;each_function;%s$", names[i]);
        assert_bytes(got.all, stack, 2 * MIB);
        assert_bytes(got.live, stack, MIB);
    }
    assert_bytes(got.all, "each_function;malloc$", 4 * MIB);
    assert_bytes(got.live, "each_function;malloc$", MIB);
    assert_bytes(got.live, "functions;pvalloc$", MIB);
    assert_bytes(got.all, "each_function", 18 * MIB);
}

TEST_AS_EACH_USER(every_function_is_the_leaf_of_its_bytes)
{
    check_functions("");
}

TEST(a_preloaded_jemalloc_serves_every_function)
{
    check_functions("LD_PRELOAD=" JEMALLOC);
}

static const struct {
    const char *environment, *compiler, *flags;
} runtimes[] = {
    {"", GXX, ""},
    {"LD_PRELOAD=" JEMALLOC, GXX, ""},
    {"", GXX, "-l:" JEMALLOC},
    {"", GXX, AS_LIBRARY},
    {"", GXX, "-static-libstdc++"},
    {"", GXX, "-g -DOWN_NEW"},
    /* The distribution's libstdc++, even where g++ brings a newer one. */
    {"LD_PRELOAD=$(clang++ -print-file-name=libstdc++.so)", "clang++ -std=c++2b", ""},
};

TEST_LOOP(new_is_counted_once_and_still_throws, G_N_ELEMENTS(runtimes))
{
    const char *flags = runtimes[_i].flags;
    const char *command = operators_built("operators", runtimes[_i].compiler, flags);
    if (g_str_equal(flags, AS_LIBRARY))
        command = format("%s plugin %s", heap_program(), command);
    const struct recorded got = record(runtimes[_i].environment, "1K", command);
    assert_quiet_success(&got);
    const char *stack = ";main;.*operators;[^;]*four_forms[^;]*;operator new(\\[\\])?$";
    assert_bytes(got.all, stack, 16 * MIB);
    assert_bytes(got.live, stack, 8 * MIB);
    assert_bytes(got.all, "four_forms", 16 * MIB);
}

TEST(no_size_is_favoured)
{
    const struct recorded got = record_heap("4096", "sizes");
    const struct {
        const char *stack;
        double bytes;
    } known[] = {{";small;", 4e6},
                 {";middling;", 4e6},
                 {";large;", 4e6},
                 {";in_step_first;", 1024e3},
                 {";in_step;malloc", 3072e3}};
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
        ck_assert_double_eq_tol((double)folded_count(got.all, known[i].stack), known[i].bytes,
                                5.5 * sqrt(known[i].bytes * 4096));
    const char *json = run_ok("errbar report -f json --focus '^middling$' p.pb.gz");
    ck_assert_double_eq_tol(json_number(json_parse(json), "/nodes/0/calls"), 1000, 140);
}

TEST(json_counts_sampled_blocks_and_bounds_the_bytes)
{
    const struct recorded got = record_heap("1K", "functions");
    json_object *all = json_parse(run_ok("errbar report -f json p.pb.gz"));
    ck_assert_double_eq(json_number(all, "/weight"), (double)folded_count(got.all, ""));
    json_object *part = json_parse(run_ok("errbar report -f json --focus '^valloc$' p.pb.gz"));
    ck_assert_double_eq(json_number(part, "/samples"), 2);
    ck_assert_double_eq(json_number(part, "/nodes/0/cumulative/samples"), 2);
    ck_assert_double_eq(json_number(part, "/bytes"), 2 * MIB);
    ck_assert_double_eq(json_number(part, "/functions/0/bytes_lo"), 2 * MIB);
    ck_assert_double_eq_tol(json_number(part, "/nodes/0/bytes_hi"), 2 * MIB + 3.69 * 1024, 5);
}

TEST(failures_and_frees_by_other_threads_leave_no_false_leak)
{
    const struct recorded got = record_heap("1K", "threads");
    assert_quiet_success(&got);
    ck_assert_double_eq_tol((double)folded_count(got.all, ";balance;"), 30 * 48 * 20100, 1e6);
    assert_bytes(got.live, ";balance;", 0);
    assert_bytes(got.live, ";threads;megabyte;malloc$", MIB);
}

TEST(an_interval_of_one_byte_tracks_every_block)
{
    const struct recorded got = record_heap("1", "many");
    assert_bytes(got.all, ";many;malloc$", 30000 * 64);
    assert_bytes(got.live, ";many;malloc$", 7 * 64);
}

TEST_AS_EACH_USER(blocks_belong_to_their_process_through_fork_exec_and_a_crash)
{
    const struct recorded got = record_heap("1K", "forks");
    ck_assert_int_eq(got.status, 128 + SIGKILL);
    assert_bytes(got.live, ";main;forks;megabyte;malloc$", MIB);
    assert_bytes(got.all, ";main;forks;in_child;malloc$", 5 * MIB);
    assert_bytes(got.live, ";main;forks;in_child;malloc$", 2 * MIB);
    assert_bytes(got.live, ";main;crash;megabyte;malloc$", MIB);
}

/* With one countdown between them, all of the children would be sampled or none. */
TEST(forked_children_are_sampled_independently)
{
    const struct recorded got = record_heap("512K", "siblings");
    ck_assert_double_eq_tol((double)folded_count(got.all, ";siblings;"), 20e6, 16e6);
}

TEST(stacks_are_whole_or_marked)
{
    const struct recorded got = record_heap("1K", "stacks");
    ck_assert_int_eq(got.status, 0);
    assert_bytes(got.all, "^heap;_start;.*;main;stacks;(descend;){151}megabyte;malloc$", MIB);
    assert_bytes(got.all, "^heap;\\[truncated\\];(descend;){50,}megabyte;malloc$", MIB);
    assert_bytes(got.all, "^heap;[^[]*;in_thread;(descend;){151}megabyte;malloc$", MIB);
    assert_bytes(got.all, ";in_coroutine;megabyte;malloc$", MIB);
}

TEST(the_program_sees_no_descriptor_error_or_errno_of_ours)
{
    need_sampling();
    ck_assert_str_eq(run_ok("errbar -q -m alloc -o p.folded -- %s manners", heap_program()),
                     run_ok("%s manners", heap_program()));
}

TEST_LOOP(loading_throwing_and_forking_at_once_ends, 2)
{
    const char *command = format("timeout 60 %s %s", operators_built("operators", GXX, ""),
                                 operators_built("new.so", GXX, AS_LIBRARY));
    const struct recorded got = record(_i ? "LD_PRELOAD=" JEMALLOC : "", "16K", command);
    ck_assert_int_eq(got.status, 0);
    assert_bytes(got.all, "four_forms", 30 * 4 * MIB);
    assert_bytes(got.live, "four_forms", 0);
}

TEST(a_full_ring_loses_nothing_while_errbar_runs)
{
    const struct recorded got = record_heap("1K", "flood");
    assert_quiet_success(&got);
    assert_bytes(got.all, ";flood;megabyte;malloc$", 20000L * MIB);
    assert_bytes(got.live, ";flood;", 0);
}

TEST(what_a_stopped_errbar_misses_is_counted)
{
    const struct recorded got = record_heap("1K", "signal_and_flood stop");
    ck_assert_int_eq(got.status, 0);
    assert_contains(got.err, "lost because a ring buffer was full");
    assert_contains(got.err, "is [unsampled]: allocations");
    ck_assert_double_eq_tol((double)folded_count(got.all, ";flood;|\\[unsampled\\]"), 20000.0 * MIB,
                            MIB);
}

TEST(the_program_outlives_errbar)
{
    need_sampling();
    const struct ran ran =
        run("errbar -m alloc -o p.folded -- %s signal_and_flood kill 2>&1 | cat", heap_program());
    assert_contains(ran.out, "flood over");
}

TEST(a_writer_that_is_killed_blocks_no_other)
{
    const struct recorded got = record_heap("1K", "killed_writers");
    assert_quiet_success(&got);
    assert_bytes(got.all, ";killed_writers;in_child;malloc$", MIB);
}

TEST_AS_EACH_USER(cpu_and_alloc_each_get_a_file)
{
    run_ok("errbar -m cpu,alloc -F 5000 --live --repeat 2 -o p.folded -o p.pb.gz -- "
           "sh -c '%s many; %s functions'",
           heap_program(), heap_program());
    ck_assert_str_eq(run_ok("ls"), "p.alloc.folded\np.alloc.pb.gz\np.cpu.folded\np.cpu.pb.gz\n");
    assert_contains(run_ok("errbar report -f text p.cpu.pb.gz"), "of CPU time");
    ck_assert_int_ge(folded_count(run_ok("cat p.alloc.folded"), "each_function"), 6 * MIB);
    const struct ran piped = run("errbar -m cpu,alloc -- touch ran");
    ck_assert_int_eq(piped.status, 125);
    assert_contains(piped.err, "prof.cpu.folded and prof.alloc.folded");
    run_ok("test ! -e ran");
}

TEST(the_text_report_starts_with_the_heaviest_stacks)
{
    record_heap("1K", "sizes");
    const char *text = run_ok("errbar report -f text --focus '^large$' p.pb.gz");
    ck_assert_msg(
        g_regex_match_simple("3.81-3.82 MiB +4 +3.81 MiB +4  malloc\n +large\n +sizes\n +main\n",
                             text, 0, 0),
        "%s", text);
}
