#include "support/profiles.h"
#include "support/reports.h"
#include "support/test.h"

static char *refolded(const char *text, bool bounds)
{
    g_autoptr(Profile) profile = profile_from_folded(text);
    return report_of(profile, "folded", nullptr, &(struct format_options){.bounds = bounds});
}

TEST(bounds_are_spelled_alike_in_every_line_and_read_back)
{
    const char *plain =
        "prog;[unsampled] 5\nprog;main;emit_[i];write_[k] 614\nprog;main;parse 1799\n";
    const char *bounded =
        "prog (100% ±0);[unsampled] (0.21% ±0.092) 5\n"
        "prog (100% ±0);main (99.79% ±0.092);emit (25.39% ±0.89)_[i];write (25.39% ±0.89)_[k] 614\n"
        "prog (100% ±0);main (99.79% ±0.092);parse (74.40% ±0.89) 1799\n";
    ck_assert_str_eq(refolded(plain, true), bounded);
    ck_assert_str_eq(refolded(bounded, false), plain);
}

TEST(untidy_files_read_as_clean_ones)
{
    const char *const untidy[] = {
        "main;a b 3\r\nmain;c 1\r\n",
        "main;a b 3\rmain;c 1\r",
        "\xef\xbb\xbfmain;a b 3\nmain;c 1",
        "\n# made by a tool 7\nmain;a b\t3 \n\n  main;c   1\n",
        "main;a b 1\nmain;c 1\nmain;a b 2\nmain;never 0\n",
        "main;a b; 3.0\nmain;c 1e0\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(untidy); i++)
        ck_assert_str_eq(refolded(untidy[i], false), "main;a b 3\nmain;c 1\n");
    ck_assert_str_eq(refolded(" 4\nmain;;f 1\n", false), "[unknown] 4\nmain;[unknown];f 1\n");
}

TEST(lines_that_share_a_start_keep_their_own_frames)
{
    const char *text =
        "a 1\na.b 2\na;b 3\na;b;c 4\na;b;c;d 5\na;b;c_[i] 6\na;b;c_[i];d 7\na;b;cc;d 8\n";
    ck_assert_str_eq(refolded(text, false), text);
}

TEST(markers_and_states_read_back)
{
    const char *text = "p;t;[truncated];f 2\np;t;[unsampled];[net] 4\np;t;main;read;[io] 8\n";
    g_autoptr(Profile) profile = profile_from_folded(text);
    ck_assert_str_eq(report_of(profile, "folded", nullptr, nullptr), text);
    json_object *json = json_parse(report_of(profile, "json", nullptr, nullptr));
    ck_assert_double_eq(json_number(json, "/truncated"), 2);
    ck_assert_double_eq(json_number(json, "/unsampled"), 4);
    ck_assert_double_eq(json_number(json, "/observed"), 10);
    ck_assert_double_eq(json_number(json, "/states/io/samples"), 8);
    ck_assert_double_eq(json_number(json, "/functions/0/self/samples"), 8);
}

TEST(no_name_splits_a_frame_or_adds_a_count)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    profile_add_run(profile);
    const char *const names[] = {"<[u8; 4]>::f", "<[u8: 4]>::f", "worker 12", "v 1.5", "a\n\033b"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const uint32_t function =
            profile_function(profile, &(struct profile_function){names[i], .module = NO_ID});
        const struct sample_key key = {
            .stack = profile_stack(profile, NO_ID, profile_named_location(profile, function)),
            .task = profile_task(profile, &(struct profile_task){.process = "#p 1"})};
        profile_add_sample(profile, &(struct profile_sample){key, .tally = tally_at_period(1, 1)});
    }
    ck_assert_str_eq(report_of(profile, "folded", nullptr, nullptr),
                     "_p 1;<[u8: 4]>::f 2\n_p 1;a??b 1\n_p 1;v_1.5 1\n_p 1;worker_12 1\n");
}

TEST(weights_never_pass_for_samples)
{
    const struct {
        const char *text;
        double samples;
    } cases[] = {
        {"a 800\nb 200\n", 1000},
        {"a 80000\nb 20000\n", 100000},
        {"a 3\nb 9999997\n", 10000000},
        {"a 3003003\nb 1001001\n", 4},
        {"a 800800800\nb 200200200\n", 1000},
        {"a 30303030\nb 70707070\n", 10},
        {"a 7250000\nb 250000\nc 1000000\n", 34},
        {"a 1000\nb 1000\nc 1000\nd 2000\ne 3000\nf 4000\ng 5000\nh 6000\ni 7000\nj 8000\n", 38},
        {"a 73456123\nb 1234577\nc 1\n", 3},
        {"a 0.25\nb 0.75\n", 2},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Profile) profile = profile_from_folded(cases[i].text);
        json_object *json = json_parse(report_of(profile, "json", nullptr, nullptr));
        ck_assert_msg(json_number(json, "/samples") == cases[i].samples, "%s gave %.0f",
                      cases[i].text, json_number(json, "/samples"));
        ck_assert(cases[i].samples > 100 || json_number(json, "/functions/0/self/se") > 0.05);
    }
}

TEST(runs_of_different_periods_weigh_by_time)
{
    g_autoptr(Profile) merged = profile_from_folded("fast 900\n");
    g_autoptr(Profile) slow = profile_from_folded("slow 100\n");
    merged->runs.rows[0].period = 1;
    slow->runs.rows[0].period = 9;
    slow->samples.rows[0].tally = tally_at_period(100, 9);
    ck_assert(profile_merge(merged, slow, nullptr));
    ck_assert_str_eq(report_of(merged, "folded", nullptr, nullptr), "fast 500\nslow 500\n");
}

TEST_LOOP(folded_output_is_sorted_sums_and_survives_a_round_trip, 6)
{
    g_autoptr(Profile) profile = random_profile((uint32_t)_i, _i % 2 ? MODE_WALL : MODE_CPU, 200);
    const struct view view = {.threads = _i % 3 == 1, .lines = _i % 3 == 2};
    const char *folded = report_of(profile, "folded", &view, nullptr);
    const char *bounded =
        report_of(profile, "folded", &view, &(struct format_options){.bounds = true});
    ck_assert_str_eq(refolded(folded, false), folded);
    ck_assert_str_eq(refolded(bounded, false), folded);
    ck_assert_double_eq(
        (double)folded_count(folded, ""),
        json_number(json_parse(report_of(profile, "json", &view, nullptr)), "/samples"));
    run_ok("LC_ALL=C sort -c %s", write_file("folded", folded));
}

TEST(a_very_deep_stack_is_written_in_every_format)
{
    g_autoptr(GString) text = g_string_new("main");
    for (int depth = 1; depth < 30000; depth++)
        g_string_append(text, ";f");
    g_autoptr(Profile) profile = profile_from_folded(g_string_append(text, " 1\n")->str);
    ck_assert(g_str_equal(report_of(profile, "folded", nullptr, nullptr), text->str));
    assert_contains(report_of(profile, "tree", nullptr, nullptr), " 29999 f\n");
    ck_assert(g_str_has_suffix(
        report_of(profile, "folded", &(struct view){.invert = true}, nullptr), ";f;main 1\n"));
}

TEST(no_mix_of_special_frames_loses_a_sample)
{
    static const char *const pieces[] = {";",           ";",           ";",        "a",    "b",
                                         "_[i]",        "_[k]",        " ",        "7",    "[io]",
                                         "[truncated]", "[unsampled]", " (1% ±2)", "\xff", "\t"};
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    g_autoptr(GString) text = g_string_new(nullptr);
    for (int line = 0; line < 3000; line++) {
        for (int left = g_rand_int_range(dice, 0, 9); left--;)
            g_string_append(text, pieces[g_rand_int_range(dice, 0, G_N_ELEMENTS(pieces))]);
        g_string_append(text, " 1\n");
    }
    ck_assert_int_eq(folded_count(refolded(refolded(text->str, true), false), ""), 3000);
}
