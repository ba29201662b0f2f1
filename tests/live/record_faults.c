/* Mishaps in the middle of a recording: what was sampled is written, and the target goes on. */
#include "support/recording.h"

#include <signal.h>

/* Launches a scene of work.c under errbar, and returns once it waits for the word to go. */
static pid_t launch_scene(const char *options, const char *scene)
{
    need_sampling();
    const pid_t errbar = start_recording(format("%s -- %s %s", options, work_program(), scene));
    wait_until("[ -e ready ]");
    return errbar;
}

TEST_LOOP(a_launched_command_outlives_errbar_and_nothing_is_left, 2)
{
    need_sampling();
    write_file("job", format("echo $$ >pid; %s -w phases 20 0 0 && "
                             "awk 'BEGIN { while (i < 300000) a[i++] = i }' && touch survived",
                             work_program()));
    run_ok("mkdir tmp results");
    g_setenv("TMPDIR", format("%s/tmp", scratch()), true);
    const pid_t errbar =
        start_recording(format("-m %s -o results/p.pb.gz -- sh job", _i ? "alloc" : "cpu"));
    wait_until("[ -e ready ]");
    const char *children = run_ok("echo $(grep -ls '^PPid:.%d$' /proc/[0-9]*/status)", errbar);
    kill(errbar, SIGKILL);
    finish(errbar);
    write_file("go", "");
    wait_until("[ -e survived ]");
    wait_until("! grep -qs '^State:.[^Z]' %s", g_strchomp(format("%s", children)));
    ck_assert_str_eq(run_ok("find tmp results -mindepth 1"), "");
}

TEST_LOOP(a_command_that_is_killed_or_loses_its_code_leaves_its_profile, 2)
{
    need_sampling();
    run_ok("cp %s lib.so", plugin_built("alpha", AS_LIBRARY));
    const pid_t errbar = start_recording(
        format("-- sh -c 'echo $$ >pid; exec %s endless_plugin ./lib.so'", work_program()));
    wait_until("[ -e ready ] && (($(cut -d' ' -f14 /proc/$(<pid)/stat) >= 10))");
    run_ok(_i ? ": >lib.so" : "kill -9 $(<pid)");
    const int status = finish(errbar);
    ck_assert_msg(_i ? status > 128 : status == 128 + SIGKILL, "status %d", status);
    assert_samples(read_file("out"), _i ? ";alpha|;lib\\.so\\+0x" : ";run_plugin;alpha", 60);
}

TEST(a_full_disk_keeps_the_old_file_and_the_new_profile)
{
    need_namespaces();
    write_file("job", format("mkdir disk; mount -t tmpfs -o size=64k none disk\n"
                             "echo old >disk/p.folded\n"
                             "errbar -o disk/p.folded -- sh -c '%s phases 50 0 0; "
                             "cat /dev/zero >disk/filler 2>/dev/null; true'\n"
                             "echo $? $(cat disk/p.folded; ls -A disk)",
                             work_program()));
    const struct ran ran = run("unshare -m sh job");
    ck_assert_str_eq(ran.out, "125 old filler p.folded\n");
    assert_contains(ran.err, "No space left");
    assert_samples(run_ok("errbar report"), ";first", 35);
}

TEST(messages_that_nobody_reads_cost_nothing)
{
    need_sampling();
    run_ok("errbar -o p.folded -- %s -w phases 50 0 0 2>&1 | { exec <&-; touch go; }",
           work_program());
    assert_samples(read_file("p.folded"), ";first", 35);
}

TEST(closed_standard_streams_stay_closed_for_the_command)
{
    need_sampling();
    run_ok("errbar -o p.folded -- sh -c '[ ! -e /dev/fd/0 -a ! -e /dev/fd/2 ] && "
           "exec %s phases 50 0 0' <&- >&- 2>&-",
           work_program());
    assert_samples(read_file("p.folded"), ";first", 35);
}

TEST(a_spell_without_descriptors_costs_only_the_files_met_meanwhile)
{
    const pid_t errbar =
        launch_scene("", format("late_plugin %s", plugin_built("alpha", AS_LIBRARY)));
    run_ok("sleep 0.3; prlimit --pid %d --nofile=3:; touch go", errbar);
    wait_until("[ -e loaded ]");
    run_ok("sleep 0.15; prlimit --pid %d --nofile=$(ulimit -Hn):; touch go2", errbar);
    ck_assert_msg(finish(errbar) == 0, "%s", read_file("err"));
    assert_samples(read_file("out"), ";late_plugin;first", 70);
    assert_samples(read_file("out"), ";alpha|;alpha\\+0x", 200);
    ck_assert(strstr(read_file("out"), "run_plugin;alpha") || strstr(read_file("err"), "/alpha"));
}

TEST(a_second_interrupt_does_not_cut_the_writing_short)
{
    run_ok("mkfifo slow");
    const pid_t errbar = launch_scene("-o first.folded -o slow", "listener");
    kill(errbar, SIGINT);
    wait_until("[ -e first.folded ]");
    kill(errbar, SIGINT);
    ck_assert_str_eq(run_ok("cat slow"), read_file("first.folded"));
    assert_samples(read_file("first.folded"), ";listener;first", 35);
    finish(errbar);
}

TEST(a_program_started_while_records_were_lost_is_found)
{
    need_sampling();
    write_file("job", format("%s -w phases 200 0 0; touch full; exec %s 700", work_program(),
                             plugin_built("alpha", "")));
    const pid_t errbar = start_recording("-F 4000 --ring-size 512 -o p.folded -o p.json -- sh -c "
                                         "'echo $$ >pid; exec " ON_ONE_CPU " sh job'");
    wait_until("[ -e ready ]");
    kill(errbar, SIGSTOP);
    write_file("go", "");
    wait_until("grep -q alpha /proc/$(<pid)/comm");
    kill(errbar, SIGCONT);
    ck_assert_int_eq(finish(errbar), 0);
    json_object *report = json_parse(read_file("p.json"));
    ck_assert_double_ge(json_number(report, "/lost"), 500);
    ck_assert_double_ge(json_number(report, "/samples") * json_number(report, "/period_ns"), 880e6);
    assert_samples(read_file("p.folded"), "^alpha;_start;.*;main;alpha", 200);
    ck_assert_int_eq(folded_count(read_file("p.folded"), "^(sh|work);.*alpha"), 0);
}

TEST(a_stranger_that_takes_a_targets_id_is_not_counted)
{
    need_namespaces();
    write_file("job", format("set -e; sleep 60 & ends=$!; sleep 60 & stays=$!\n"
                             "errbar -p $ends,$stays -f json >out & errbar=$!\n"
                             "p=$errbar; until " IS_RECORDING "; do sleep 0.01; done\n"
                             "kill -STOP $errbar; kill $ends; wait $ends || sleep 0.02\n"
                             "echo $((ends - 1)) >/proc/sys/kernel/ns_last_pid\n"
                             "%s listener & [ $! = $ends ]\n"
                             "until [ -e ready ]; do sleep 0.01; done\n"
                             "kill -CONT $errbar; sleep 0.15; kill $stays; wait $errbar",
                             work_program()));
    run_ok("unshare -pf --mount-proc bash job");
    json_object *report = json_parse(read_file("out"));
    ck_assert_double_le(json_number(report, "/user_s") + json_number(report, "/system_s"), 0.025);
}
