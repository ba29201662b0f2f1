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

TEST(a_narrowed_profile_says_so_and_holds_no_other_names)
{
    run_ok("base64 -d $FIXTURES/version1.pb.gz.base64 >old.pb.gz;"
           "errbar report old.pb.gz --ignore 'parse|_softirq' -o part.pb.gz -o part.folded");
    ck_assert_str_eq(run_ok("errbar report part.pb.gz"), read_file("part.folded"));
    const char *names = "zcat %s | grep -aoE 'parse|_softirq|\\[kernel]' | sort -u";
    ck_assert_str_eq(run(names, "old.pb.gz").out, "[kernel]\n_softirq\nparse\n");
    assert_lacks(run(names, "part.pb.gz").out, "parse");
    assert_lacks(run(names, "part.pb.gz").out, "_softirq");
    ck_assert_str_eq(run(names, "<(errbar report old.pb.gz --focus unsampled -f pprof)").out, "");

    write_file("in", "a 10\nb 30\nc 60\n");
    const char *twice = run_ok("errbar report in --ignore c -f pprof |"
                               "errbar report - --ignore b -f pprof | errbar report - -f text");
    assert_contains(twice, "narrowed when it was saved, to 10.00% of what was recorded");
    assert_lacks(twice, "Shares are of all");
}

TEST(a_file_without_sample_counts_gets_a_warning)
{
    /* The type "cpu" in "seconds", and one sample, whose value is 7. */
    const struct ran ran =
        run("printf '\\n\\4\\10\\1\\20\\2\\22\\2\\20\\0072\\0002\\3cpu2\\7seconds' |"
            "errbar report -q - -f text");
    assert_contains(ran.out, "1 sample of 7.00 s");
    assert_contains(ran.err, "warning: stdin: the file does not say how many samples");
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
