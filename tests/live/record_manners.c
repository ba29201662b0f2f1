/* How errbar treats the command, signals and the user when something is wrong. */
#include "support/recording.h"
#include "support/terminal.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

TEST(the_commands_status_is_passed_on)
{
    need_sampling();
    const struct {
        const char *command;
        int status;
    } cases[] = {{"true", 0},
                 {"sh -c 'exit 3'", 3},
                 {"sh -c 'kill -9 $$'", 137},
                 {"./missing", 127},
                 {"/etc/passwd", 126}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        ck_assert_int_eq(run("rm -f p.json; errbar -o p.json -- %s", cases[i].command).status,
                         cases[i].status);
        ck_assert_int_eq(run("test -s p.json").status,
                         cases[i].status == 126 || cases[i].status == 127);
    }
    ck_assert_int_eq(run("trap '' CHLD; exec errbar -- sh -c 'exit 3'").status, 3);
}

TEST(bad_usage_is_status_2_and_names_the_cause)
{
    const char *const cases[][2] = {{"-F fast -- true", "'fast'"},
                                    {"-d 5x -- true", "'5x'"},
                                    {"-p 1 -- true", "only one"},
                                    {"-q", "COMMAND"},
                                    {"-p ''", "no process id"},
                                    {"-e cycle -- true", "cycles"},
                                    {"-F 9 --period 1ms -- true", "give one"},
                                    {"--repeat 2 -p 1", "launched"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct ran ran = run("errbar %s", cases[i][0]);
        ck_assert_int_eq(ran.status, 2);
        assert_contains(ran.err, cases[i][1]);
    }
}

TEST_AS_EACH_USER(the_command_keeps_its_limits_signals_descriptors_and_streams)
{
    write_file("look", "grep -E '^Sig(Blk|Ign)' /proc/self/status; cat /proc/self/limits; nice\n"
                       "ls /proc/self/fd; env | grep -v '^_=' | sort; cat\n");
    const char *setting = "ulimit -Sn 300; trap '' HUP PIPE; exec 7</dev/null; echo input |";
    ck_assert_str_eq(run_ok("%s errbar -o p.folded -- sh look", setting),
                     run_ok("%s sh look", setting));
    run_ok("errbar -F 10000 -- %s naps", work_program());
}

TEST(a_piped_profile_has_stdout_to_itself)
{
    need_sampling();
    const struct ran ran = run("errbar -- echo said");
    assert_lacks(ran.out, "said");
    assert_contains(ran.err, "said\n");
}

TEST_LOOP(a_signal_ends_the_recording_and_reaches_the_command_once, 4)
{
    need_sampling();
    const pid_t errbar = start("setsid errbar -- %s listener >out 2>err", work_program());
    wait_until("[ -e ready ]");
    kill(_i % 2 ? -errbar : errbar, _i / 2 ? SIGTERM : SIGINT);
    ck_assert_int_eq(finish(errbar), 41);
    assert_samples(read_file("out"), ";listener;first", 35);
}

TEST(a_second_signal_ends_the_wait_and_keeps_the_profile)
{
    need_sampling();
    const pid_t errbar = start("errbar -o p.folded -- %s listener stubborn 2>err", work_program());
    wait_until("[ -e ready ]");
    kill(errbar, SIGINT);
    wait_until("[ -e p.folded ]");
    kill(errbar, SIGINT);
    const int status = finish(errbar);
    write_file("go", "");
    ck_assert_int_eq(status, 130);
    assert_samples(read_file("p.folded"), ";listener;first", 35);
}

TEST(a_signal_between_repeats_starts_no_further_run)
{
    need_sampling();
    write_file("once", "echo run >>runs; trap 'exit 0' TERM; while sleep 0.02; do :; done\n");
    const pid_t errbar = start("errbar --repeat 3 -d 1ms -o p.json -- sh once 2>err");
    wait_until("[ -s runs ] && sleep 0.1 && ! grep -q perf_event /proc/%d/maps", errbar);
    kill(errbar, SIGTERM);
    wait_until("[ -e p.json ]");
    ck_assert_str_eq(read_file("runs"), "run\n");
    ck_assert_int_eq(finish(errbar), 0);
    assert_contains(read_file("err"), "in run 1 of 3");
}

TEST(ctrl_c_that_ends_the_command_also_ends_the_script_around_it)
{
    need_sampling();
    write_file("script", "errbar -o p.json -- sh -c 'touch ready; exec sleep 60'; touch went-on\n");
    const pid_t script = start("setsid env --default-signal=INT bash script 2>err");
    wait_until("[ -e ready ]");
    kill(-script, SIGINT);
    ck_assert_int_eq(finish(script), 130);
    run_ok("[ -s p.json -a ! -e went-on ]");
}

TEST_LOOP(a_signal_ends_the_wait_for_a_reader_and_the_profile_is_kept, 2)
{
    need_sampling();
    run_ok("mkfifo pipe");
    /* Either nobody has it open, or it is full and nobody reads. */
    write_file("script",
               format("%s\nexec errbar -f folded -o pipe -- sh -c '%s phases 20 0 0; touch ready'",
                      _i ? "exec 3<>pipe; dd if=/dev/zero of=pipe bs=4096 oflag=nonblock" : "",
                      work_program()));
    const pid_t errbar = start("bash script 2>err");
    wait_until("[ -e ready ] && ! grep -q perf_event /proc/%d/maps", errbar);
    kill(errbar, SIGTERM);
    wait_until("grep -q 'cannot write pipe' err");
    ck_assert_int_eq(finish(errbar), 125);
    assert_samples(run_ok("errbar report"), ";first", 10);
}

TEST(a_closed_stream_lets_no_descriptor_of_ours_reach_the_command)
{
    need_sampling();
    run_ok("errbar -- sh -c 'ls -l /proc/$$/fd | cat >seen' 2>&-");
    assert_contains(read_file("seen"), " 0 -> ");
    assert_lacks(read_file("seen"), "anon_inode");
}

TEST_LOOP(an_attached_process_runs_on_however_errbar_ends, 3)
{
    need_sampling();
    const int number = (int[]){SIGINT, SIGHUP, SIGKILL}[_i];
    const pid_t scene = start_scene(format("%s -w phases 0 0 0", work_program()));
    const pid_t errbar = start_recording(format("-f json -p %d", scene));
    kill(errbar, number);
    ck_assert_int_eq(finish(errbar), number == SIGKILL ? 137 : 0);
    if (number != SIGKILL)
        ck_assert_double_gt(json_number(json_parse(read_file("out")), "/wall_s"), 0);
    write_file("go", "");
    ck_assert_int_eq(finish(scene), 0);
}

TEST(a_killed_target_leaves_its_profile)
{
    need_sampling();
    const pid_t scene = start_scene(format("%s -w split 60000", work_program()));
    const pid_t errbar = start_recording(format("-p %d", scene));
    write_file("go", "");
    wait_until("(($(cut -d' ' -f14 /proc/%d/stat) >= 10))", scene);
    kill(scene, SIGKILL);
    ck_assert_int_eq(finish(errbar), 0);
    assert_samples(read_file("out"), ";split;", 60);
}

TEST(a_duration_closes_the_profile_while_the_command_runs_on)
{
    need_sampling();
    const struct ran ran =
        run("errbar -d 100ms -- sh -c '%s -w phases 0 0 0; exit 7' | { cat; touch go; }",
            work_program());
    ck_assert_int_eq(ran.status, 7);
}

TEST(a_profile_that_cannot_be_written_is_a_failure)
{
    need_sampling();
    const char *work = work_program();
    struct ran ran = run("errbar -o missing/p.folded -- touch ran; echo $?; ls");
    ck_assert_str_eq(ran.out, "125\n");
    ran = run("errbar -- %s phases 20 0 0 >/dev/full", work);
    ck_assert_int_eq(ran.status, 125);
    assert_contains(ran.err, "No space left");
    assert_samples(run_ok("errbar report"), ";first", 10);
    assert_contains(run("errbar report --from 1ms").err, "need the times of samples");
    assert_contains(run("errbar report --thread work").err, "needs the thread of each sample");
    ran = run("errbar -- %s -w phases 20 0 0 | { exec <&-; touch go; }", work);
    ck_assert_int_eq(ran.status, 125);
    assert_contains(ran.err, "Broken pipe");
}

TEST(a_mistyped_subcommand_points_to_the_help)
{
    const struct ran ran = run("errbar reprot p.folded");
    ck_assert_int_eq(ran.status, 127);
    assert_contains(ran.err, "neither a subcommand");
}

TEST(an_empty_profile_says_why)
{
    need_sampling();
    assert_contains(run("errbar -F 1 -- true").err, "too short");
    assert_contains(run("errbar -F 1 -- sleep 0.3").err, "-m wall");
}

TEST(progress_shows_on_a_terminal_only)
{
    need_sampling();
    need_program("script");
    assert_contains(run_ok("TERM=xterm script -qec 'stty rows 24; errbar -- sleep 0.8' /dev/null"),
                    "Ctrl-C stops");
    assert_lacks(run("errbar -- sleep 0.7").err, "Ctrl-C");
}

TEST(progress_keeps_out_of_the_commands_output_and_gives_the_terminal_back)
{
    need_sampling();
    write_file("talk", "echo $$ >pid; seq 30; printf Name:; read name; echo hi $name; read name\n");
    start_terminal("env PS1=ready: bash --norc");
    press("'errbar -o p.folded sh talk' Enter");
    see("Ctrl-C stops");
    press("you Enter");
    see("^hi you");
    assert_contains(screen(), "\n30\nName:you\nhi you\n\nerrbar: ");
    const char *all_rows_scroll = "[ $(" TMUX "display -p '#{scroll_region_lower}') = 19 ]";
    press("C-z");
    see("Stopped");
    wait_until("grep -q '^State:.T' /proc/$(<pid)/status"); /* or it could still read a key */
    run_ok("%s", all_rows_scroll);
    assert_lacks(screen(), "Ctrl-C stops");
    press("fg Enter");
    see("Ctrl-C stops");
    press("Enter");
    wait_until("%s", all_rows_scroll);
    assert_lacks(screen(), "Ctrl-C stops");

    write_file("slay", "read name; kill -KILL $PPID\n");
    press("'errbar -o p.folded sh slay' Enter");
    see("Ctrl-C stops");
    press("Enter");
    see("Killed");
    wait_until("%s", all_rows_scroll);
}

static void assert_refused(const char *command, const char *cause)
{
    const struct ran ran = run("%s", command);
    ck_assert_msg(ran.status == 125, "status %d from %s\n%s", ran.status, command, ran.err);
    assert_contains(format("%s%s", ran.out, ran.err), cause);
    ck_assert_int_ne(run("test -e ran").status, 0);
}

TEST_LOOP(a_seccomp_filter_is_named, 2)
{
    const char *filtered = format("%s filtered %d errbar", work_program(), _i ? ENOSYS : EPERM);
    assert_refused(format("%s -- touch ran", filtered), "seccomp");
    assert_refused(format("%s doctor", filtered), "seccomp");
}

TEST(a_process_that_cannot_be_attached_to_is_explained)
{
    need_root();
    const pid_t roots = start("sleep 60");
    become_ordinary_user();
    assert_refused("errbar -p 2147483647", "there is no process 2147483647");
    assert_refused(format("errbar -p %d", roots), "belongs to another user, root");
    assert_refused("timeout 30 errbar --delay 1h -p 2147483647", "there is no process");
    assert_refused(format("timeout 30 errbar --delay 1h -p %d", roots), "another user");
    assert_refused(format("errbar -p %d", start_scene(format("%s secretive", work_program()))),
                   "non-dumpable");
    assert_refused("errbar --own-cgroup -- touch ran", "--own-cgroup");
}

TEST(doctor_knows_that_sampling_a_cgroup_is_not_making_one)
{
    need_root();
    const char *capable = AS_NOBODY " --inh-caps +perfmon --ambient-caps +perfmon errbar";
    const char *findings = run("%s doctor", capable).out;
    if (!strstr(findings, "ok  -a and cgroups"))
        skip("CAP_PERFMON cannot be had here");
    assert_contains(findings, "no  --own-cgroup");
    assert_refused(format("%s --own-cgroup -- touch ran", capable), "--own-cgroup");
}

TEST(running_out_of_descriptors_is_named_at_every_limit)
{
    need_sampling();
    for (unsigned limit = 5;; limit += 1 + limit / 32) {
        const struct ran ran =
            run("ulimit -n %u; errbar -- %s phases 30 0 0", limit, work_program());
        if (ran.status == 0) {
            assert_samples(ran.out, "^work;_start;.*;main;phases;first", 20);
            return;
        }
        ck_assert_msg(ran.status == 125 && strstr(ran.err, "ulimit -n"), "status %d at %u: %s",
                      ran.status, limit, ran.err);
    }
}

TEST(small_rings_that_were_asked_for_are_not_blamed_on_the_limit)
{
    need_sampling();
    assert_contains(run("errbar --ring-size 64 -- true").err, "cut at 8 KiB; a higher --ring-size");
}

TEST(rings_shrink_to_the_locked_memory_and_then_say_so)
{
    need_root();
    /* The allowance is for each user, so this takes a user that no other test has. */
    const char *limited =
        format("prlimit --memlock=0 setpriv --reuid %d --regid 65534 --clear-groups errbar",
               100000 + getpid());
    if (run("%s doctor", limited).status != 0)
        skip("ordinary users may not sample here");
    assert_samples(run_ok("%s -- %s phases 50 0 0", limited, work_program()), ";first", 35);
    assert_refused(format("%s -o /dev/null -f folded -- errbar -- touch ran", limited),
                   "ulimit -l");
}
