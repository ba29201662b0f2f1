#include "support/profiles.h"
#include "support/reports.h"
#include "support/test.h"

#define MS ((int64_t)NS_PER_MS)

/* A recording at 1,000 Hz, of one busy core among eight. */
static struct profile *recorded(const char *folded)
{
    struct profile *profile = profile_from_folded(folded);
    int64_t samples = 0;
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        struct tally *tally = &profile->samples.rows[i].tally;
        *tally = tally_at_period(tally->hits, NS_PER_MS);
        samples += (int64_t)tally->hits;
    }
    profile->runs.rows[0] = (struct profile_run){.period = MS,
                                                 .wall_ns = samples * MS,
                                                 .user_ns = samples * MS,
                                                 .allowed_cpus = 8,
                                                 .tasks = 1};
    return profile;
}

static char *text_of(const struct profile *profile)
{
    return report_of(profile, "text", nullptr, nullptr);
}

static void assert_matches(const char *text, const char *pattern)
{
    ck_assert_msg(g_regex_match_simple(pattern, text, 0, 0), "no /%s/ in:\n%.3000s", pattern, text);
}

static void assert_spelled(struct spelled spelled, const char *expected)
{
    ck_assert_str_eq(spelled.text, expected);
}

TEST(numbers_are_spelled_to_their_precision)
{
    assert_spelled(spell_error(0.000996), "0.10");
    assert_spelled(spell_error(0.0996), "10");
    assert_spelled(spell_error(1.234e-7), "0.000012");
    assert_spelled(spell_share(0.00004), "0.004%");
    assert_spelled(spell_share(0.99999), "99.999%");
    assert_spelled(spell_count(UINT64_MAX), "18,446,744,073,709,551,615");
    assert_spelled(spell_time(999.7e6), "1.00 s");
    assert_spelled(spell_time(7200e9), "7200 s");
}

TEST(rows_are_sorted_by_self_time_and_noise_is_marked)
{
    g_autoptr(Profile) profile =
        recorded("main;big 697\nmain;edge 30\nmain;mid 270\nmain;rare 3\n");
    const char *text = text_of(profile);
    assert_matches(
        text, "69.70% ±1.5 .* big\n.* mid\n +3.00% ±0.54 .* edge\n~0.30% ±0.17 .* rare\n.* main\n");
    assert_contains(text, "± is one standard error");
    assert_lacks(text, "\033");
    assert_contains(report_of(profile, "text", nullptr, &(struct format_options){.rows = 2}),
                    "3 smaller rows are left out");
}

TEST(the_verdict_reads_both_clocks)
{
    const struct {
        int64_t wall_ms, cpu_ms, throttled_ms;
        const char *clocks, *verdict;
    } cases[] = {
        {10000, 1000, 0, "10% of one core, 1% of the 8 allowed CPUs",
         "mostly waiting; the profile explains 10% of elapsed time"},
        {8000, 7700, 0, "Elapsed 8.00 s, user 7.70 s, system 0 s: 96% of one core", "CPU-bound"},
        {1000, 4000, 0, "400% of one core, 50% of the 8 allowed CPUs", "parallel"},
        {2000, 1000, 900, "100% of the cgroup's quota of 0.5 CPUs",
         "held back by the cgroup's CPU quota"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Profile) profile = recorded("main 1000\n");
        struct profile_run *run = &profile->runs.rows[0];
        run->wall_ns = cases[i].wall_ms * MS;
        run->user_ns = cases[i].cpu_ms * MS;
        run->quota_throttled_ns = cases[i].throttled_ms * MS;
        run->quota_millicpus = cases[i].throttled_ms ? 500 : 0;
        run->io_stall_ns = run->wall_ns / 4;
        assert_contains(text_of(profile), cases[i].clocks);
        assert_contains(text_of(profile), format("Verdict: %s", cases[i].verdict));
        assert_contains(text_of(profile), "25% for I/O");
    }
}

TEST(the_verdict_allows_that_a_busy_loop_waited_for_a_cpu)
{
    g_autoptr(Profile) profile = recorded("main 380\n");
    struct profile_run *run = &profile->runs.rows[0];
    run->wall_ns = 1000 * MS;
    run->user_ns = 380 * MS;
    run->cpu_stall_ns = 530 * MS;
    assert_contains(text_of(profile),
                    "mostly waiting, perhaps for a CPU; the profile explains 38%");
    run->cpu_stall_ns = 50 * MS;
    assert_contains(text_of(profile), "mostly waiting; the profile explains 38%");
}

TEST_LOOP(much_unsampled_time_gets_its_own_reason_and_no_other, 3)
{
    const char *const cures[] = {"CAP_PERFMON", "--own-cgroup", "a lower -F"};
    g_autoptr(Profile) profile = recorded("p;[unsampled] 400\np;main 600\n");
    struct profile_run *run = &profile->runs.rows[0];
    run->system_ns = _i == 0 ? 390 * MS : MS;
    run->tasks = _i == 1 ? 2000 : 2;
    run->lost = _i == 2 ? 395 : 0;
    const char *text = text_of(profile);
    assert_contains(text, "cumulative shares are lower limits");
    for (int i = 0; i < 3; i++)
        ck_assert_msg((strstr(text, cures[i]) != nullptr) == (i == _i), "%s", text);
}

TEST(unsampled_events_are_not_explained_as_time)
{
    g_autoptr(Profile) profile = recorded("p;[unsampled] 400\np;main 600\n");
    profile->event = "page-faults";
    struct profile_run *run = &profile->runs.rows[0];
    run->system_ns = 900 * MS;
    run->wall_ns = 100000 * MS;
    const char *text = text_of(profile);
    assert_contains(text, "page-faults after its last sample; a smaller --period");
    assert_lacks(text, "CAP_PERFMON");
    assert_lacks(text, "the profile explains");
}

TEST(small_gaps_are_counted_without_alarm)
{
    g_autoptr(Profile) profile = recorded("p;[unsampled] 20\np;[truncated];f 10\np;main 970\n");
    profile->runs.rows[0].truncated[TRUNCATED_DEEP] = 7;
    profile->runs.rows[0].truncated[TRUNCATED_NO_RULE] = 3;
    profile->runs.rows[0].throttled = 4;
    const char *text = text_of(profile);
    assert_matches(text, "10 samples.*: 7 deeper than .*, 3 in code with no unwind tables");
    assert_contains(text, "2.00% of the profile is [unsampled]");
    assert_contains(text, "4 samples were throttled");
    assert_lacks(text, "Warning");
}

TEST(an_empty_profile_says_why)
{
    const struct {
        int64_t wall_ms, user_ms, system_ms;
        const char *reason;
    } cases[] = {{1, 1, 0, "too short"},
                 {1000, 1, 0, "mostly waiting"},
                 {500, 0, 500, "in the kernel"},
                 {700, 600, 0, "--own-cgroup"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Profile) profile = recorded("\n");
        profile->runs.rows[0].wall_ns = cases[i].wall_ms * MS;
        profile->runs.rows[0].user_ns = cases[i].user_ms * MS;
        profile->runs.rows[0].system_ns = cases[i].system_ms * MS;
        assert_matches(text_of(profile), format("No samples were observed: .*%s", cases[i].reason));
    }
}

TEST(a_wall_report_opens_with_the_states)
{
    g_autoptr(Profile) profile = recorded("p;f 100\np;f;[runnable] 300\np;read;[net] 600\n");
    const char *text = text_of(profile);
    assert_matches(text, "^.*state\n.*100 ms +running\n.*runnable\n60.00% .*600 ms +net\n");
    assert_contains(text, "oversubscribed; threads waited 300 ms for a CPU, and ran for 100 ms.");
}

TEST(a_holder_with_no_stack_is_told_by_who_waits)
{
    g_autoptr(Profile) profile = recorded("p;save;lock;[held by];[unknown holder];[lock] 600\n"
                                          "p;load;lock;[held by];[unknown holder];[lock] 300\n"
                                          "p;load;lock;[held by];p;flush;[lock] 100\n");
    profile->mode = MODE_LOCK;
    const char *text = text_of(profile);
    assert_contains(text, "60.00% of the waiting was in lock < save");
    assert_matches(text, "30.00% .*\\[unknown holder\\], for waits in lock\n +load\n");
    assert_matches(text, "10.00% .* flush\n");
}

TEST(the_causes_of_truncation_count_no_hidden_samples)
{
    g_autoptr(Profile) profile =
        recorded("p;[truncated];read;[net] 100\np;[truncated];park;[idle] 900\n");
    profile->mode = MODE_OFF;
    profile->runs.rows[0].truncated[TRUNCATED_NO_RULE] = 1000;
    assert_contains(text_of(profile), "(100 samples) is [truncated]: in code with no");
}

TEST(allocations_show_bytes_and_calls_and_events_their_count)
{
    g_autoptr(Profile) profile = recorded("main;kept 2\nmain;spent 6\n");
    profile->mode = MODE_ALLOC;
    for (uint32_t i = 0; i < 2; i++) {
        struct profile_sample *sample = &profile->samples.rows[i];
        sample->tally = tally_at_period(sample->tally.hits, 1 << 19);
        sample->calls = 1000 + i;
        sample->key.freed = i;
    }
    assert_matches(text_of(profile), "bytes +calls .*\n.* 3.00 MiB +1,001 .*spent\n");
    assert_matches(report_of(profile, "tree", nullptr, nullptr), "4.00 MiB +2,001 .*main\n");
    ck_assert_str_eq(report_of(profile, "folded", &(struct view){.live = true}, nullptr),
                     "main;kept 1048576\n");
    profile->mode = MODE_CPU;
    profile->event = profile_string(profile, "page-faults");
    assert_matches(text_of(profile), "page-faults .*function\n.* 3,145,728 .*spent\n");
}

TEST(long_names_fit_and_stay_distinct)
{
    const char *const names[] = {
        "std::vector<std::pair<int, Apple>, std::allocator<std::pair<int, Apple> > >::push_back",
        "std::vector<std::pair<int, Pear>, std::allocator<std::pair<int, Pear> > >::push_back",
        "std::vector<std::pair<int, Pear>, my::allocator<std::pair<int, Pear> > >::push_back",
        "std::operator<< <std::char_traits<char>, std::allocator<char>, long>",
        "std::map<std::pair<int, std::...char> > > >::find#513141075892",
        "一二三四五六七八九十一二三四五六七八九十甲一二三四五六七八九十一二三四五六七八九十",
        "一二三四五六七八九十一二三四五六七八九十乙一二三四五六七八九十一二三四五六七八九十",
    };
    unsigned widths[G_N_ELEMENTS(names)];
    for (unsigned width = 8; width < 100; width++) {
        for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
            widths[i] = width;
        g_auto(GStrv) shorter = shorten_names(names, widths, G_N_ELEMENTS(names));
        for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
            ck_assert_msg(text_width(shorter[i]) <= width &&
                              g_utf8_validate(shorter[i], -1, nullptr) &&
                              !g_strv_contains((const char *const *)shorter + i + 1, shorter[i]),
                          "%u: %s", width, shorter[i]);
        }
        if (width == 36) {
            ck_assert_str_eq(shorter[0], "std::vector<…>::push_back {Apple}");
            ck_assert_str_eq(shorter[3], "std::operator<< <…>");
            ck_assert_str_eq(shorter[4], "std::map<…>::find");
        }
    }
}

TEST_LOOP(no_line_is_wider_than_the_terminal, MODE_COUNT)
{
    g_autoptr(Profile) profile = random_profile(9, (enum profile_mode)_i, 60);
    for (unsigned width = 40; width < 140; width += 11) {
        const struct format_options options = {.width = width};
        const struct view view = {.threads = true, .lines = true};
        g_auto(GStrv) lines = g_strsplit(format("%s%s", report_of(profile, "text", &view, &options),
                                                report_of(profile, "tree", &view, &options)),
                                         "\n", -1);
        for (char **line = lines; *line; line++)
            if (text_width(*line) > width || !text_is_clean(*line))
                ck_abort_msg("at %u columns: %s", width, *line);
    }
}

TEST(source_lines_get_their_shares_and_stay_text)
{
    g_autoptr(Profile) profile = recorded("work 75\nother 25\n");
    const char *path = write_file("w.c", "void work(void)\r\n{\n\tspin(); /* \033[2J */\n}");
    const uint32_t function =
        profile_function(profile, &(struct profile_function){"work", path, .module = NO_ID});
    profile_set_lines(profile, 0, &(struct profile_line){function, 3}, 1);
    profile->runs.rows[0].started_ns = UNKNOWN;
    const struct view view = {.lines = true};
    const struct format_options options = {.source = "work"};
    assert_matches(report_of(profile, "text", &view, &options),
                   "1  void work\\(void\\)\n +2  {\n75.00% ±4.3 .* 3 {6}spin\\(\\); /\\* \\?\\[2J "
                   "\\*/\n +4  }\n");
    run_ok("mkdir moved && mv w.c moved && mkfifo w.c");
    assert_matches(report_of(profile, "text", &view, &options),
                   "cannot be read.*\n.*\n75.00% .* 3\n");
    const struct format_options moved = {
        .source = "work",
        .source_folders = (const char *[]){format("%s/moved", scratch()), nullptr}};
    assert_contains(report_of(profile, "text", &view, &moved), "spin();");
}

TEST(an_inverted_summary_of_allocations_takes_no_root_for_a_leaf)
{
    g_autoptr(Profile) profile = profile_from_folded("main;load;malloc 4096\n");
    profile->mode = MODE_ALLOC;
    g_autoptr(Tree) tree = tree_create(profile, &(struct view){.invert = true}, nullptr);
    g_autofree char *text = nullptr;
    FILE *file = open_memstream(&text, &(size_t){});
    summary_write(tree, &(struct format_options){}, file);
    fclose(file);
    assert_contains(text, "malloc");
    assert_lacks(text, "main");
}
