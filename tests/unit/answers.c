/* plan, whatif and diff, as their users run them. */
#include "support/test.h"

#include <errbar/pprof.h>

#include <math.h>

static json_object *ask(const char *arguments)
{
    return json_parse(run_ok("errbar %s -f json", arguments));
}

static void assert_refused(const char *arguments, int status, const char *message)
{
    const struct ran ran = run("errbar %s", arguments);
    ck_assert_int_eq(ran.status, status);
    assert_contains(ran.err, message);
}

/* The significant changes, as "+slower -faster". */
static char *blamed(const char *arguments)
{
    json_object *changes = json_object_object_get(ask(format("diff %s", arguments)), "changes");
    char *list = "";
    for (size_t i = 0; i < json_object_array_length(changes); i++) {
        json_object *change = json_object_array_get_idx(changes, i);
        if (json_object_get_boolean(json_object_object_get(change, "significant")))
            list = format("%s%s%c%s", list, *list ? " " : "",
                          json_number(change, "/delta") > 0 ? '+' : '-',
                          json_object_get_string(json_object_object_get(change, "name")));
    }
    return list;
}

struct recording {
    double elapsed_s, work_s, rest_s; /* two functions, and no other CPU time */
    double kernel_s;                  /* which an ordinary user does not see */
    int64_t period;
};

static void save(const char *name, struct recording recording)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    const uint32_t task = profile_task(profile, &(struct profile_task){"prog", "", 0, 0});
    profile_add_run(profile);
    struct profile_run *run = profile->runs.rows;
    run->period = recording.period ?: 1000000;
    run->wall_ns = llround(recording.elapsed_s * 1e9);
    run->user_ns = llround((recording.work_s + recording.rest_s) * 1e9);
    run->system_ns = llround(recording.kernel_s * 1e9);
    run->kernel_sampled = 0;
    const double seconds[] = {recording.work_s, recording.rest_s, recording.kernel_s};
    for (int i = 0; i < 3 && seconds[i] > 0; i++) {
        struct profile_sample sample = {
            .key = {.stack = NO_ID, .task = task, .mark = i < 2 ? MARK_WHOLE : MARK_UNSAMPLED},
            .tally = tally_at_period((uint64_t)llround(seconds[i] * 1e9 / (double)run->period),
                                     (uint64_t)run->period)};
        const struct profile_function function = {i ? "rest" : "work", "", NO_ID, CODE_NATIVE};
        if (i < 2)
            sample.key.stack = profile_stack(
                profile, NO_ID,
                profile_named_location(profile, profile_function(profile, &function)));
        profile_add_sample(profile, &sample);
    }
    FILE *file = fopen(format("%s/%s", scratch(), name), "w");
    ck_assert_ptr_nonnull(file);
    ck_assert(pprof_write(profile, file, nullptr));
    fclose(file);
}

TEST(plan_gives_samples_and_seconds)
{
    json_object *plan = ask("plan --share 30% --se 1.5%");
    ck_assert_double_eq(json_number(plan, "/samples"), 934);
    ck_assert_double_eq_tol(json_number(plan, "/seconds"), 0.934, 1e-9);
    assert_contains(run_ok("errbar plan --se 1.5%% -F 100"), "1112 samples: 11.12 s");
    const char *few = run_ok("errbar plan --share 0.3%% --samples 1000");
    assert_contains(few, "± 0.17");
    assert_contains(few, "58%");
    assert_contains(few, "3 hits, which is noise");
    assert_refused("plan --se 0", 2, "above 0");
    assert_refused("plan --se 1e-300", 2, "2^53");
}

TEST(whatif_follows_amdahls_law)
{
    write_file("p",
               "main;a;a;inner 500\nmain;operator== 300\nmain;c 100\nmain;d 100\nmain;cold 0\n");
    static const struct {
        const char *targets;
        double speedup;
    } cases[] = {
        {"a=5x operator===5x", 1 / 0.36},
        {"c=inf", 1 / 0.9},
        {"a=2x operator===3", 1 / 0.55},
        {"a=2x inner=2x", 1 / 0.75},
        {"inner=5x a=2x", 1 / 0.6},
        {"main=4x", 4},
        {"cold=inf", 1},
        {"c_[i]=0.5x", 1 / 1.1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        json_object *answer = ask(format("whatif p %s", cases[i].targets));
        ck_assert_double_eq_tol(json_number(answer, "/speedup"), cases[i].speedup, 1e-9);
        ck_assert_double_le(json_number(answer, "/lo"), cases[i].speedup + 1e-9);
        ck_assert_double_ge(json_number(answer, "/hi"), cases[i].speedup - 1e-9);
    }
    ck_assert_double_eq_tol(json_number(ask("whatif p a=2x operator===3x"), "/ceiling"), 5, 1e-9);
    /* Wilson's interval for 300 of 1,000 ends at 0.329124. */
    ck_assert_double_eq_tol(json_number(ask("whatif p operator===inf"), "/hi"), 1 / 0.670876, 1e-5);
    assert_contains(run_ok("errbar whatif p main=inf -f json"), "\"speedup\":null");
    assert_refused("whatif p innre=2x", 125, "similar names:\n  inner");
    assert_refused("whatif p mian=2x", 125, "similar names:\n  main");
    assert_refused("whatif p a=0x", 2, "above 0");
    assert_refused("whatif p a=nan", 2, "NAME=5x");
}

TEST(whatif_allows_for_waiting_and_for_unsampled_time)
{
    save("waits", (struct recording){.elapsed_s = 10, .work_s = 0.8, .rest_s = 0.2});
    ck_assert_double_eq_tol(json_number(ask("whatif waits work=5x"), "/elapsed/speedup"), 10 / 9.36,
                            1e-6);
    assert_contains(run_ok("errbar whatif waits work=5x"), "mostly waits");

    write_file("wall", "p;main;read;[io] 600\np;main;write;[io] 200\np;main;sum 200\n");
    ck_assert_double_eq_tol(json_number(ask("whatif wall '[io]=5x'"), "/speedup"), 1 / 0.36, 1e-9);
    ck_assert_double_eq_tol(json_number(ask("whatif wall read=2x"), "/speedup"), 1 / 0.7, 1e-9);

    write_file("unseen", "p;a 500\np;b 200\np;[unsampled] 300\n");
    json_object *answer = ask("whatif unseen a=inf");
    ck_assert_double_eq_tol(json_number(answer, "/speedup"), 2, 1e-9);
    ck_assert_double_gt(json_number(answer, "/hi"), 5);
}

static const struct {
    const char *before, *after, *blamed;
} stories[] = {
    {"a 3001\nb 3000\nc 4000", "a 4500\nb 3000\nc 4000", "+a"},
    {"a 3001\nb 3000\nc 4000", "a 1500\nb 3000\nc 4000", "-a"},
    {"a 5001\nb 5000", "a 7500\nb 5000", "+a"},
    {"a 8001\nb 1000\nc 1000", "a 12000\nb 1000\nc 1000", "+a"},
    {"a 5001", "a 10001", "+a"},
    /* A busier machine, alone and with a regression. */
    {"a 3001\nb 3000\nc 4000", "a 3901\nb 3900\nc 5200", ""},
    {"a 3001\nb 3000\nc 2000\nd 2000", "a 5901\nb 3900\nc 2600\nd 2600", "+a"},
    /* Recordings of a fixed length. */
    {"a 5001\nb 2000\nc 2000\nd 1000", "a 6001\nb 1600\nc 1600\nd 800", "+a"},
    /* Most functions get faster together, which does not make the others slower. */
    {"a 4001\nb 1400\nc 1300\nd 1200\ne 1100\nf 1000", "a 4001\nb 700\nc 650\nd 600\ne 550\nf 500",
     "-b -c -d -e -f"},
    {"a 3001\nb 3000\nold 900", "a 3001\nb 3000\nnew 1000", "+new -old"},
    {"a 31\nb 70", "a 40\nb 60", ""},
    {"p;read;[io] 1001\np;read 1000\np;f 900", "p;read;[io] 2001\np;read 1000\np;f 900",
     "+read [io]"},
    {"p;a 1001\np;b 1000\np;c 900\np;[unsampled] 2000",
     "p;a 1501\np;b 1000\np;c 900\np;[unsampled] 2000", ""},
    /* Weights against counts. */
    {"a 3006006003\nb 2002002000", "a 3003\nb 2000", ""},
    {"a 301\nb 300", "", "-a -b"},
};

TEST_LOOP(diff_blames_what_changed, G_N_ELEMENTS(stories))
{
    write_file("before", stories[_i].before);
    write_file("after", stories[_i].after);
    ck_assert_str_eq(blamed("before after"), stories[_i].blamed);
}

TEST(diff_uses_the_variation_between_runs)
{
    run_ok("i=0; for a in 2000 3000 2500 3200 2400 2800; do"
           "  printf 'a %%d\\nb 3001\\nc 4000\\n' $a > run$((i += 1)); done");
    ck_assert_str_eq(blamed("run1 run4"), "+a");
    assert_contains(run_ok("errbar diff run1 run4"), "only the sampling noise");
    ck_assert_str_eq(blamed("run1 run2 run3 --vs run4 run5 run6"), "");
    assert_contains(run_ok("errbar diff run1 run2 --vs run4"), "variation between runs:");
}

TEST(diff_names_the_callers_and_writes_two_counts)
{
    write_file("a", "v1;main;parse;copy 1000\nv1;main;eval;copy 2001\nv1;main;eval 5000\nv1;x 3\n");
    write_file("b", "v2;main;parse;copy 2000\nv2;main;eval;copy 2001\nv2;main;eval 5000\nv2;w 4\n");
    assert_contains(run_ok("errbar diff a b"), "slower  copy < parse < main");
    const char *expected = "v2;main;eval 5000 5000\nv2;main;eval;copy 2001 2001\n"
                           "v2;main;parse;copy 1000 2000\nv2;w 0 4\nv2;x 3 0\n";
    ck_assert_str_eq(run_ok("errbar diff a b -f folded"), expected);
    ck_assert_str_eq(run_ok("errbar diff a --vs b b -o out.folded; cat out.folded"), expected);
}

TEST(diff_reads_both_clocks_whatever_the_periods)
{
    save("base", (struct recording){.elapsed_s = 4, .work_s = 2, .rest_s = 2});
    save("same", (struct recording){.elapsed_s = 4, .work_s = 2, .rest_s = 2, .period = 500000});
    save("works", (struct recording){.elapsed_s = 6, .work_s = 4, .rest_s = 2});
    save("waits", (struct recording){.elapsed_s = 6, .work_s = 2, .rest_s = 2});
    save("spreads", (struct recording){.elapsed_s = 1, .work_s = 2, .rest_s = 2});
    assert_contains(run_ok("errbar diff base same -f json"), "\"changed\":false");
    assert_contains(run_ok("errbar diff base same -f folded"), "prog;work 2000 2000");
    assert_contains(run_ok("errbar diff base works"), "clocks show more work.");
    assert_contains(run_ok("errbar diff base waits"), "clocks show more waiting.");
    assert_contains(run_ok("errbar diff base spreads"), "clocks show more parallelism.");
    ck_assert_double_eq_tol(json_number(ask("diff base works"), "/changes/0/delta"), 0.5, 1e-6);
}

TEST(time_in_the_kernel_hides_no_change_in_user_code)
{
    save("a", (struct recording){.elapsed_s = 6, .work_s = 2, .rest_s = 2, .kernel_s = 2});
    save("b", (struct recording){.elapsed_s = 7, .work_s = 3, .rest_s = 2, .kernel_s = 2});
    ck_assert_str_eq(blamed("a b"), "+work");
}

TEST(diff_compares_the_cost_of_one_operation)
{
    save("a", (struct recording){.elapsed_s = 4, .work_s = 2, .rest_s = 2});
    save("b", (struct recording){.elapsed_s = 8, .work_s = 4, .rest_s = 4});
    json_object *diff = ask("diff a b --ops 1000,2000 --fail-above 2%");
    ck_assert_double_eq_tol(json_number(diff, "/after/cpu_s_per_op"), 0.004, 1e-12);
    ck_assert_double_eq_tol(json_number(diff, "/total/delta"), 0, 1e-12);
    assert_refused("diff a b --fail-above 2%", 1, "regression");
    assert_refused("diff a a --ops 1000,800 --fail-above 2%", 1, "regression");
}

TEST(the_gate_goes_by_the_lower_end)
{
    write_file("base", "a 1001\nb 5000\nc 4000\n");
    write_file("slower", "a 1501\nb 5000\nc 4000\n");
    write_file("renamed", "z 1001\nb 5000\nc 4000\n");
    assert_refused("diff base slower --fail-above 2%", 1, "at least 3.");
    run_ok("errbar diff base slower --fail-above 4%%");
    run_ok("errbar diff slower base --fail-above 0");
    run_ok("errbar diff base renamed --fail-above 2%%");
}

TEST(the_gate_passes_a_trade_that_surely_saves)
{
    write_file("base", "search 9001\nhash 100\na 2000\nb 2000\nc 2000\n");
    write_file("hashed", "search 1001\nhash 1100\na 2000\nb 2000\nc 2000\n");
    ck_assert_str_eq(blamed("base hashed"), "-search +hash");
    run_ok("errbar diff base hashed --fail-above 2%%");
}

TEST(counts_taken_for_samples_are_said_to_be)
{
    write_file("faults", "a 33300\nb 16600\nc 100\n");
    const struct ran ran = run("errbar report faults -f text");
    assert_contains(ran.out, "50,000 samples, taking each count as one");
    assert_contains(ran.err, "the bounds are too tight: give --samples N");
}

TEST(an_answer_about_a_part_says_so)
{
    write_file("in", "a;f 100\na 100\nb 800\n");
    run_ok("errbar report in --focus a -o part.pb.gz");
    const char *viewed = run_ok("errbar whatif in --focus a f=2x");
    assert_contains(viewed, "which are 20.00% of the profile");
    assert_contains(viewed, "f: 50.00% of that part");
    assert_contains(run_ok("errbar whatif part.pb.gz f=2x"), "when it was saved, to 20.00%");
    assert_contains(run_ok("errbar diff part.pb.gz in"), "when it was saved, to 20.00%");
    assert_contains(run_ok("errbar diff part.pb.gz in -f json"), "\"narrowed\":true");
    assert_contains(run_ok("errbar whatif in f=2x -f json"), "\"narrowed\":false");
}

TEST(diff_refuses_what_it_cannot_compare)
{
    write_file("cpu", "a 10\n");
    write_file("wall", "a;[io] 10\n");
    write_file("empty", "");
    assert_refused("diff cpu wall", 125, "cpu mode with one in wall mode");
    assert_refused("diff empty cpu", 125, "no baseline");
    assert_refused("diff cpu cpu cpu", 2, "--vs");
    assert_refused("diff cpu cpu --vs", 2, "each side");
    assert_refused("diff cpu cpu --ops 5", 2, "two numbers");
    assert_refused("diff cpu cpu -o x.doc", 2, "add -f");
}
