#include "support/profiles.h"
#include "support/test.h"

TEST_LOOP(saving_again_changes_no_report, MODE_COUNT)
{
    g_autoptr(Profile) profile = random_profile(5, (enum profile_mode)_i, 100);
    save_profile(profile, "first.pb.gz");
    run_ok(
        "errbar report first.pb.gz -o second.pb.gz && gunzip <second.pb.gz >plain.pb && "
        "for file in first.pb.gz plain.pb; do errbar report $file --threads --lines "
        "-o $file.txt -o $file.json -o $file.folded || exit; done; "
        "for ending in txt json folded; do diff {first.pb.gz,plain.pb}.$ending >&2 || exit; done");
}

/* Two runs of a small C program. The file must never be written anew. */
TEST(a_version_1_file_still_opens)
{
    run_ok("base64 -d $FIXTURES/version1.pb.gz.base64 >old.pb.gz");
    const char *folded = run_ok("errbar report old.pb.gz --threads --lines");
    assert_contains(folded, "demo;[unsampled] 2\n");
    assert_contains(folded, "demo;demo;_start;__libc_start_main;__libc_start_call_main;"
                            "main (demo.c:5);parse (demo.c:3);spin (demo.c:2)_[i] 66\n");
    ck_assert_int_eq(folded_count(folded, "handle_softirqs_\\[k\\]"), 2);
    json_object *report = json_parse(run_ok("errbar report old.pb.gz -f json"));
    ck_assert_double_eq(json_number(report, "/runs"), 2);
    ck_assert_double_eq(json_number(report, "/weight"), 83601309);
    ck_assert_double_eq_tol(json_number(report, "/wall_s"), 0.221666039, 1e-9);
}

TEST(an_oversized_file_is_refused_in_little_memory)
{
    run_ok(
        "head -c 16M /dev/zero | gzip -1 >part; for i in {0..32}; do cat part; done >huge.pb.gz");
    /* A sanitized build reserves more address space than any cap allows. */
    const bool cappable = run("ulimit -v 200000; errbar --version").status == 0;
    const struct ran ran = run("%s errbar report huge.pb.gz", cappable ? "ulimit -v 200000;" : "");
    ck_assert_int_eq(ran.status, 125);
    assert_contains(ran.err, "huge.pb.gz: the profile unpacks to more than the limit of 512 MiB");
}

TEST(go_tool_pprof_shows_the_same_totals)
{
    need_program("go");
    g_autoptr(Profile) profile = random_profile(5, MODE_WALL, 300);
    long hits = 0, unsampled = 0, asleep = 0;
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.rows[i];
        hits += (long)sample->tally.hits;
        unsampled += sample->key.mark == MARK_UNSAMPLED ? (long)sample->tally.hits : 0;
        asleep += sample->key.state == STATE_SLEEP ? (long)sample->tally.hits : 0;
    }
    const char *top =
        run_ok("HOME=$PWD go tool pprof -sample_index=samples -nodefraction=0 -top %s "
               "| awk '/total$/; /%%/ { print $6, $4 }'",
               save_profile(profile, "saved.pb.gz"));
    assert_contains(top, format(" of %ld total", hits));
    assert_contains(top, format("[unsampled] %ld\n", unsampled));
    assert_contains(top, format("[sleep] %ld\n", asleep));
}
