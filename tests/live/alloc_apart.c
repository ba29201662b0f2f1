/* Under -m alloc each process has a ring of its own, and can reach no other's. */
#include "support/recording.h"

enum { MIB = 1 << 20 };

/* From copies that any user can run. */
static struct ran record(const char *options, const char *scene)
{
    need_sampling();
    run_ok("[ ! -O . ] || chmod a+rx .");
    run_ok("cp %s \"$(dirname \"$(command -v errbar)\")\"/{errbar,liberrbar-alloc.so} .",
           fixture("apart", "gcc -O1 -fno-builtin -fno-optimize-sibling-calls -pthread -w "
                            "-I../include alloc/apart.c -o $OUT"));
    const struct ran ran =
        run("./errbar -q -m alloc --alloc-interval 1K %s -o p.pb.gz -- ./apart %s", options, scene);
    ck_assert_msg(ran.status == 0, "status %d: %s", ran.status, ran.err);
    return ran;
}

static long live_bytes(const char *pattern)
{
    return folded_count(run_ok("errbar report --live p.pb.gz"), pattern);
}

TEST_AS_EACH_USER(workers_that_drop_privileges_are_recorded_and_see_only_their_own_stacks)
{
    const struct ran ran = record("", "master");
    ck_assert_str_eq(ran.err, "");
    ck_assert_str_eq(ran.out, "worker: nothing, 1 writable\nworker: nothing, 1 writable\n"
                              "worker: nothing, 1 writable\nmaster: secret, 1 writable\n");
    ck_assert_int_eq(live_bytes(";main;.*in_worker;malloc$"), 3 * MIB);
    ck_assert_int_eq(live_bytes(";main;.*in_master;malloc$"), 3 * MIB);
}

TEST(a_process_that_writes_over_its_ring_spoils_only_its_own_records)
{
    assert_contains(record("", "scribblers").err, "wrote over the memory");
    ck_assert_int_eq(live_bytes(";main;.*in_master;malloc$"), 2 * MIB);
    ck_assert_int_ge(folded_count(run_ok("errbar report p.pb.gz"), ""), 1L << 54);
    run_ok("errbar report -o p.html -o p.json -o p.txt p.pb.gz");
}

TEST(a_child_that_cannot_make_a_ring_runs_and_is_counted)
{
    assert_contains(record("", "confined").err, "2 processes that could not reach errbar");
}

TEST(the_rings_of_ended_processes_are_read_and_let_go)
{
    ck_assert_str_eq(record("", "crowd").err, "");
    ck_assert_int_eq(live_bytes(";in_worker;malloc$"), 600 * MIB);
}

TEST(rings_are_taken_during_a_delay)
{
    assert_contains(record("--delay 1h", "crowd").err, "ended before --delay");
}

TEST(a_ring_outlives_the_main_thread)
{
    record("", "headless");
    ck_assert_int_eq(live_bytes(";in_worker;malloc$"), MIB);
}
