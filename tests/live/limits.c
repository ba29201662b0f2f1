/* Input past a stated limit is refused for that reason, and before it fills the memory. */
#include "support/profiles.h"
#include "support/test.h"

static void assert_refused(const char *command, const char *message)
{
    /* A sanitized build reserves more address space than any cap allows. */
    const bool cappable = run("ulimit -v 400000; errbar --version").status == 0;
    const struct ran ran = run("%s %s", cappable ? "ulimit -v 400000;" : "", command);
    ck_assert_int_eq(ran.status, 125);
    assert_contains(ran.err, message);
}

TEST(an_endless_line_or_stack)
{
    assert_refused("tr '\\0' x </dev/zero | errbar report -",
                   "stdin:1: the line is longer than the limit of 64 MiB");
    assert_refused("seq -s ';' 100001 | sed 's/$/ 1/' | errbar report -",
                   "stdin:1: the stack is deeper than the limit of 100000 frames");
}

TEST(a_file_that_unpacks_to_too_much)
{
    run_ok(
        "head -c 16M /dev/zero | gzip -1 >part; for i in {0..32}; do cat part; done >huge.pb.gz");
    assert_refused("errbar report huge.pb.gz",
                   "huge.pb.gz: the profile unpacks to more than the limit of 512 MiB");
}

/* 1,000 samples share one location of 90,000 inlined calls. They differ in their process, or else
 * in their leaf. */
static const char *save_wide_and_deep(bool by_process)
{
    enum { CALLS = 90000, SAMPLES = 1000 };
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    profile_add_run(profile);
    g_autofree struct profile_line *lines = g_new0(struct profile_line, CALLS);
    profile_function(profile, &(struct profile_function){"f", .module = NO_ID});
    const uint32_t location = profile_add_location(profile, NO_ID, 0);
    profile_set_lines(profile, location, lines, CALLS);
    const uint32_t trunk = profile_stack(profile, NO_ID, location);
    for (int i = 0; i < SAMPLES; i++) {
        const char *name = format("n%d", i);
        const uint32_t leaf = profile_named_location(
            profile, profile_function(profile, &(struct profile_function){name, .module = NO_ID}));
        const struct sample_key key = {
            .stack = profile_stack(profile, trunk, leaf),
            .task =
                profile_task(profile, &(struct profile_task){.process = by_process ? name : ""})};
        profile_add_sample(profile, &(struct profile_sample){key, .tally = tally_at_period(1, 1)});
    }
    return save_profile(profile, "small.pb.gz");
}

TEST(a_small_file_that_asks_for_a_vast_tree)
{
    assert_refused(format("errbar report -f text %s", save_wide_and_deep(true)),
                   "the call tree is larger than the limit of 50000000 frames");
    run_ok("errbar report -f text --no-inline small.pb.gz");
    assert_refused(format("errbar report -f text --invert %s", save_wide_and_deep(false)),
                   "the inverted tree is larger than the limit");
    run_ok("errbar report -f text small.pb.gz");
}

TEST(counts_that_overflow_only_together)
{
    write_file("in", "a 4000000000000000000\n");
    assert_refused("errbar report in in in", "add up to more than 2^63");
}

TEST(running_out_of_memory_is_an_error_and_no_crash)
{
    if (run("ulimit -v 100000; errbar --version").status != 0)
        skip("this build cannot run under a memory cap");
    assert_refused("ulimit -v 100000; seq -f '%.0f;a;b;c;d;e;f;g;h 1' 1e9 | errbar report -",
                   "errbar: out of memory");
}
