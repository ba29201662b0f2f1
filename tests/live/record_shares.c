/* The main job: the right shares, and all of the CPU time. */
#include "support/recording.h"

#include <math.h>
#include <signal.h>

static void assert_three_to_one(const char *folded)
{
    assert_share(folded, "^work;_start;.*;main;split;major;shared\\b", ";shared\\b", 0.75);
    assert_share(folded, "^work;_start;.*;main;split;minor;shared\\b", ";shared\\b", 0.25);
}

TEST_AS_EACH_USER(a_launched_split_is_reported_as_it_is)
{
    assert_three_to_one(run_ok("errbar -F 3000 -- %s split 300", work_program()));
}

TEST_AS_EACH_USER(an_attached_split_is_reported_as_it_is)
{
    const pid_t scene = start_scene(format("%s -w split 300", work_program()));
    assert_three_to_one(record_scene(scene, "-F 3000"));
}

TEST(a_view_of_threads_or_times_works_on_folded_output_too)
{
    need_sampling();
    const char *work = work_program();
    assert_samples(run_ok("errbar --threads -- %s phases 30 0 0", work), "^work;work;.*;first", 10);
    assert_samples(run_ok("errbar --thread work -- %s phases 30 0 0", work), ";first", 10);
    assert_samples(run_ok("errbar --to 60s -- %s phases 30 0 0", work), ";first", 10);
}

TEST(flamegraph_draws_real_bounds_without_a_warning)
{
    need_sampling();
    need_program("sqlite3");
    const char *draw = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl";
    if (!g_file_test(draw, G_FILE_TEST_EXISTS))
        skip("flamegraph.pl is not installed");
    const struct ran ran = run("errbar --bounds -o plain.folded -o /dev/stdout -f folded -- "
                               "sh -c 'sqlite3 :memory: \"$0\" >/dev/null' 'SELECT sum(value) FROM "
                               "generate_series(1, 8000000)' 2>/dev/null | perl %s",
                               draw);
    ck_assert_str_eq(ran.err, "");
    /* As bytes, since this flamegraph.pl may cut a label in the middle of a character. */
    ck_assert(g_regex_match_simple("<title>sqlite3_step \\([0-9.]+% ±[0-9.]+\\) \\(", ran.out,
                                   G_REGEX_RAW, 0));
}

/* The shell's own account of the command, as an independent witness. */
static json_object *assert_all_time_is_counted(const char *options, const char *command)
{
    const char *times =
        run_ok("errbar -q %s -o p.json -o p.folded -- bash -c 'TIMEFORMAT=\"%%3U %%3S\"; "
               "{ time %s; } 2>&1'",
               options, command);
    char *end = nullptr;
    const double user_s = g_ascii_strtod(times, &end);
    const double charged_s = user_s + g_ascii_strtod(end, nullptr);
    json_object *report = json_parse(read_file("p.json"));
    const double counted_s = (double)folded_count(read_file("p.folded"), "^(?!bash;)") *
                             json_number(report, "/period_ns") / 1e9;
    const double all_s = json_number(report, "/samples") * json_number(report, "/period_ns") / 1e9;
    const double clocks_s = json_number(report, "/user_s") + json_number(report, "/system_s");
    /* The end of a task, which is slow with many emulated CPUs, stands under the shell's name. */
    const double slack_s = 0.003 + (is_emulated() ? 0.0005 * g_get_num_processors() : 0);
    ck_assert_msg(fabs(counted_s - charged_s) <= 0.03 * charged_s + slack_s &&
                      fabs(all_s - clocks_s) <= 0.03 * clocks_s,
                  "%.3f s counted of %.3f, and %.3f of %.3f", counted_s, charged_s, all_s,
                  clocks_s);
    return report;
}

TEST_AS_EACH_USER(children_too_short_to_sample_are_counted)
{
    json_object *report =
        assert_all_time_is_counted("", format("%s brood 600 0.3", work_program()));
    ck_assert(json_number(report, "/unsampled") > 0);
}

/* On one CPU, each child would take over its parent's timer, and a sample of its parent's time. */
TEST_AS_EACH_USER(a_parent_of_short_children_keeps_its_samples)
{
    run_ok("errbar -q -o p.json -o p.folded -- " ON_ONE_CPU " bash -c 'TIMEFORMAT=\"%%3U %%3S\"; "
           "{ time %s brood 400 0.3 0.6; } 2>times'",
           work_program());
    json_object *report = json_parse(read_file("p.json"));
    const double charged_s = g_ascii_strtod(run_ok("awk '{ print $1 + $2 }' times"), nullptr);
    ck_assert_double_eq_tol(json_number(report, "/samples") * json_number(report, "/period_ns") /
                                1e9,
                            charged_s, 0.03 * charged_s + (is_emulated() ? 0.05 : 0.01));
    assert_samples(read_file("p.folded"), "^work;.*;brood;first", 150);
}

TEST(time_in_the_kernel_is_counted_without_privilege)
{
    need_sampling();
    become_ordinary_user();
    if (strstr(run_ok("errbar doctor"), "ok  kernel frames"))
        skip("ordinary users may sample the kernel here");
    assert_all_time_is_counted("", format("%s in_kernel", work_program()));
    assert_share(read_file("p.folded"), "^work;\\[unsampled\\]$", "^work;", 2 / 3.0);
}

TEST(time_in_the_kernel_has_stacks_with_privilege)
{
    need_root();
    const char *folded = run_ok("errbar -- %s in_kernel", work_program());
    assert_share(folded, "^work;_start;.*;main;in_kernel;.*read.*_\\[k\\]$", "", 2 / 3.0);
}

TEST_AS_EACH_USER(short_children_of_an_attached_process_are_counted)
{
    const pid_t scene = start_scene(format("%s -w brood 500 0.3", work_program()));
    record_scene(scene, "-f json");
    json_object *report = json_parse(read_file("out"));
    ck_assert_double_ge(json_number(report, "/samples") * json_number(report, "/period_ns"), 150e6);
}

TEST_LOOP(short_children_that_nobody_waits_for_are_counted_in_any_mode, 6)
{
    need_sampling();
    if (_i >= 3)
        become_ordinary_user();
    static const char *const modes[] = {"-F 99", "-m wall", "-e page-faults"};
    const pid_t scene = start_scene(format("%s -w neglect 300 1", work_program()));
    record_scene(scene, format("%s -f json", modes[_i % 3]));
    json_object *report = json_parse(read_file("out"));
    ck_assert_double_ge(json_number(report, "/user_s") + json_number(report, "/system_s"), 0.2);
}

static void assert_lockstep_is_allowed_for(const char *saved)
{
    json_object *report = json_parse(run_ok("errbar report -f json %s 2>err", saved));
    ck_assert_double_ge(json_number(report, "/in_step"), json_number(report, "/observed") / 2);
    assert_contains(run_ok("errbar report -f text %s", saved), "in step with the timer");
    json_object *functions = json_object_object_get(report, "functions");
    double se = 0;
    for (size_t i = 0; i < json_object_array_length(functions); i++) {
        json_object *function = json_object_array_get_idx(functions, i);
        if (g_str_equal(json_object_get_string(json_object_object_get(function, "name")), "first"))
            se = json_number(function, "/cumulative/se");
    }
    ck_assert_double_ge(se, 1.2 * sqrt(0.25 / json_number(report, "/samples")));
}

TEST_AS_EACH_USER(launched_work_in_step_with_the_timer_gets_wider_bounds)
{
    run_ok("errbar -q --period 1ms -o p.pb.gz -- %s turns 800 2>err", work_program());
    assert_lockstep_is_allowed_for("p.pb.gz");
}

TEST(attached_work_in_step_with_the_timer_gets_wider_bounds)
{
    need_sampling();
    record_scene(start_scene(format("%s -w turns 800", work_program())), "--period 1ms -o p.pb.gz");
    assert_lockstep_is_allowed_for("p.pb.gz");
}

static void need_cgroups(void)
{
    need_root();
    const struct ran ran = run("errbar -q --own-cgroup -o /dev/null -f folded -- true");
    if (strstr(ran.err, "Read-only") || strstr(ran.err, "needs a mounted"))
        skip("no cgroup can be made here");
}

static const char cgroups_left[] = "find /sys/fs/cgroup -name 'errbar-%d' 2>/dev/null || true";

TEST(own_cgroup_samples_short_children_and_goes_away)
{
    need_cgroups();
    /* The shell misses what a child runs after it is reaped, which a stalled CPU prolongs. */
    const char *pin = is_emulated() ? "taskset -c 0" : "";
    json_object *report = assert_all_time_is_counted(
        "--own-cgroup", format("{ echo $$ >pid; %s %s brood 1000 0.3; }", pin, work_program()));
    ck_assert_double_ge(json_number(report, "/observed") / json_number(report, "/samples"), 0.85);
    assert_samples(read_file("p.folded"), "^brief;_start;.*;main;brood;last", 200);
    ck_assert_str_eq(run_ok(cgroups_left, (int)g_ascii_strtoll(read_file("pid"), nullptr, 10)), "");
}

TEST(own_cgroup_counts_a_child_that_leaves_it)
{
    need_cgroups();
    write_file("leave",
               format("echo $$ >\"$(find /sys/fs/cgroup -name errbar-$1)/../cgroup.procs\"\n"
                      "exec %s phases 200 0 0\n",
                      work_program()));
    json_object *report =
        json_parse(run_ok("errbar --own-cgroup -f json -- sh -c 'sh leave $$; true' 2>err"));
    ck_assert_double_ge(json_number(report, "/unsampled") * json_number(report, "/period_ns"),
                        180e6);
}

TEST(until_se_says_when_lockstep_spoils_its_goal)
{
    need_sampling();
    assert_contains(
        run("errbar -q --period 1ms --until-se 2%% --kill -- %s turns 9000", work_program()).err,
        "of the 625 samples that");
}

TEST(own_cgroup_goes_away_when_errbar_is_killed)
{
    need_cgroups();
    const pid_t errbar = start_recording(
        format("--own-cgroup -- sh -c 'echo $$ >pid; %s -w phases 0 0 0; touch survived'",
               work_program()));
    wait_until("[ -e ready ]");
    const char *look = format(cgroups_left, (int)g_ascii_strtoll(read_file("pid"), nullptr, 10));
    ck_assert_str_ne(run_ok("%s", look), "");
    kill(errbar, SIGKILL);
    wait_until("[ -z \"$(%s)\" ]", look);
    write_file("go", "");
    wait_until("[ -e survived ]");
}

TEST(a_cgroup_is_sampled_and_nothing_outside_it)
{
    need_cgroups();
    const char *work = work_program(), *outsider = plugin_built("alpha", "");
    const pid_t holder = start("errbar -q --own-cgroup -o /dev/null -f folded -- "
                               "sh -c 'echo $$ >pid; exec %s -w split 300'",
                               work);
    wait_until("[ -e ready ]");
    const pid_t errbar = start_recording(format(
        "-F 3000 --cgroup %s",
        g_strchomp(run_ok(cgroups_left, (int)g_ascii_strtoll(read_file("pid"), nullptr, 10)))));
    run_ok("touch go; %s 100", outsider);
    ck_assert_int_eq(finish(holder), 0);
    kill(errbar, SIGINT);
    ck_assert_int_eq(finish(errbar), 0);
    assert_three_to_one(read_file("out"));
    assert_lacks(read_file("out"), "alpha");
}

/* No hypervisor steals on demand, so in errbar's own mount namespace two files say that one did. */
TEST(samples_of_stolen_time_add_up_to_what_the_kernel_charged)
{
    need_cgroups();
    need_namespaces();
    write_file(
        "steal",
        format("echo 'cpu 0 0 0 0 0 0 0 0' >machine\n"
               "printf 'user_usec 0\\nsystem_usec 0\\n' >account\n"
               "mount --bind machine /proc/stat && mount --bind account $1/cpu.stat || exit\n"
               "errbar --period 1ms -o p.pb.gz --cgroup $1 & p=$!\n"
               "until " IS_RECORDING "; do kill -0 $p || exit 1; sleep 0.01; done\n"
               "sh -c \"echo \\$\\$ >$1/cgroup.procs; exec %s phases 400 0 0\"\n"
               "echo 'cpu 34 0 0 0 0 0 0 20' >machine\n"
               "printf 'user_usec 340000\\nsystem_usec 0\\n' >account\n"
               "kill $p; wait $p\n",
               work_program()));
    start("errbar -q --own-cgroup -o /dev/null -f folded -- "
          "sh -c 'echo $$ >pid; exec %s -w phases 0 0 0'",
          work_program());
    wait_until("[ -e ready ]");
    const char *cgroup =
        g_strchomp(run_ok(cgroups_left, (int)g_ascii_strtoll(read_file("pid"), nullptr, 10)));
    if (!g_file_test(format("%s/cpu.stat", cgroup), G_FILE_TEST_EXISTS))
        skip("this cgroup keeps no account");
    run_ok("unshare -m sh steal %s; status=$?; touch go; exit $status", cgroup);

    json_object *report = json_parse(run_ok("errbar report -f json p.pb.gz"));
    const double samples = json_number(report, "/samples");
    ck_assert_double_eq(json_number(report, "/user_s"), 0.34);
    ck_assert_double_eq_tol(json_number(report, "/weight"), 340e6, samples);
    ck_assert_double_eq_tol(samples * json_number(report, "/period_ns"), 340e6, samples);
    ck_assert_double_eq_tol(json_number(report, "/stolen_s"), samples / 1000 - 0.34, 1e-4);
    assert_contains(run_ok("errbar report -f text p.pb.gz"), "The hypervisor took");
}

TEST(the_whole_machine_is_sampled)
{
    need_throwaway_machine();
    const char *work = work_program(), *later = plugin_built("alpha", "");
    const pid_t scene = start_scene(format("%s -w split 600", work));
    const pid_t errbar = start_recording("-a");
    run_ok("touch go; %s 200", later);
    finish(scene);
    kill(errbar, SIGINT);
    ck_assert_int_eq(finish(errbar), 0);
    assert_three_to_one(read_file("out"));
    assert_samples(read_file("out"), "^alpha;_start;.*;main;alpha", 100);
    assert_lacks(read_file("out"), "do_idle");
}

TEST_AS_EACH_USER(another_event_is_sampled_at_a_fixed_period)
{
    const char *folded = run_ok("errbar -e page-faults --period 100 -- %s faults", work_program());
    ck_assert_double_eq_tol((double)folded_count(folded, ";faults;fault$"), 200, 4);
}

TEST(a_missing_hardware_counter_is_named)
{
    need_sampling();
    if (strstr(run_ok("errbar doctor"), "ok  hardware counters"))
        skip("this machine has hardware counters");
    const struct ran ran = run("errbar -e cache-misses -- touch ran; echo $?; ls");
    ck_assert_str_eq(ran.out, "125\n");
    assert_contains(ran.err, "no hardware counter for cache-misses");
}

TEST(a_delay_leaves_out_the_start)
{
    need_sampling();
    const char *folded = run_ok("errbar --delay 500ms -- %s phases 20 900 100", work_program());
    assert_lacks(folded, ";first");
    assert_samples(folded, ";main;phases;last", 70);
}

TEST(until_se_stops_when_enough_is_in)
{
    need_sampling();
    json_object *report = json_parse(
        run_ok("errbar --until-se 2%% -F 3000 --kill -f json -- %s split 60000", work_program()));
    ck_assert_double_ge(json_number(report, "/observed"), 625);
    ck_assert_double_le(json_number(report, "/user_s"), 30);
    assert_contains(run("errbar -q --until-se 2%% -- true").err, "of the 625 samples that");
}

TEST(repeats_are_all_counted)
{
    need_sampling();
    const char *folded =
        run_ok("errbar --repeat 3 --period 1ms -- %s phases 50 0 0", work_program());
    ck_assert_double_eq_tol((double)folded_count(folded, ";first"), 150, 20);
}

TEST(a_rate_above_the_kernels_limit_is_lowered_with_a_note)
{
    need_sampling();
    assert_contains(run("errbar -F 5000000 -- true").err, "perf_event_max_sample_rate");
}
