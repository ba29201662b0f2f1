/* The waiting modes and errbar dump, on programs that know where they wait. */
#include "support/recording.h"
#include "support/terminal.h"

#include <errbar/proc.h>

#include <errbar/arch.h>

#include <math.h>
#include <signal.h>
#include <unistd.h>

/* Unoptimized code has frame pointers, and /proc does not give their register. */
static const char *service(void)
{
    return fixture("service", "gcc -O0 -g -pthread wait/service.c -o $OUT");
}

static const char *scenes(void)
{
    return fixture("scenes", "gcc -O0 -g -pthread wait/scenes.c -o $OUT");
}

/* Returns once all its threads but a spinner have settled in their waits. */
static pid_t start_waiting(const char *scene)
{
    const pid_t pid = start_scene(format("%s %s", scenes(), scene));
    wait_until("! grep -h ') R ' /proc/%d/task/*/stat | grep -qv spinner", pid);
    return pid;
}

/* Only libc's debug file names it. */
#define START_THREAD "(start_thread|libc\\.so\\.6\\+0x\\w+)"

/* On arm64 it waits in a function with no frame, and /proc does not show the link register. */
#ifdef __aarch64__
#define IN_RWLOCK "^scenes;(\\[truncated\\];[^;]*|[^[]*;in_rwlock;.*)"
#else
#define IN_RWLOCK "^scenes;[^[]*" START_THREAD ";in_rwlock;.*"
#endif

#define assert_matches(text, pattern)                                                              \
    ck_assert_msg(g_regex_match_simple(pattern, text, 0, 0), "no %s in:\n%.6000s", pattern, text)

static double state_ms(const char *saved, const char *state)
{
    const char *key = format("state_%s_ns=", state);
    return g_ascii_strtod(strstr(saved, key) + strlen(key), nullptr) / 1e6;
}

TEST_AS_EACH_USER(one_recording_diagnoses_the_service)
{
    json_object *clocks =
        json_parse(run_ok("errbar -q -m lock -o p.pb.gz -o p.folded -- %s 900", service()));
    const char *saved = run_ok("gunzip <p.pb.gz | tr -c '[:print:]' ' '");
    const double life_ms = json_number(clocks, "/life");
    static const char *const states[] = {"running", "runnable", "lock", "net", "idle"};
    for (size_t i = 0; i < G_N_ELEMENTS(states); i++) {
        double ms = state_ms(saved, states[i]);
        /* There, a worker's start can take more CPU time than the rule for idleness allows. */
        if (is_emulated() && g_str_equal(states[i], "idle"))
            ms += state_ms(saved, "cond");
        const double truth_ms = json_number(clocks, format("/%s", states[i]));
        ck_assert_msg(fabs(ms - truth_ms) <= 0.02 * life_ms, "%s is %.0f ms, not %.0f", states[i],
                      ms, truth_ms);
    }
    const char *folded = read_file("p.folded");
    ck_assert_msg(folded_share(folded, "^service;[^[]*;handle_requests;.*pthread_mutex_lock.*;"
                                       "\\[held by\\];[^[]*;fetch_from_backend;\\w*recv") > 0.75,
                  "%s", folded);
    assert_lacks(folded, "wait_for_job");
    const char *report = run_ok("errbar report -f text p.pb.gz");
    assert_contains(report, "Verdict: oversubscribed");
    assert_matches(report, "whose holder was in \\w*recv < fetch_from_backend < handle_requests");
}

TEST_AS_EACH_USER(idle_workers_are_left_out_and_listed)
{
    const struct ran ran =
        run("errbar -m off --idle-in '^answer_slowly$' -o p.pb.gz -- %s 500", service());
    assert_matches(ran.err, "Idle for [0-9.]+ s: \\w*pthread_cond_wait < wait_for_job");
    const char *folded = run_ok("errbar report p.pb.gz");
    assert_lacks(folded, "[idle]");
    ck_assert_int_eq(folded_count(folded, "answer_slowly.*\\[(sleep|net)\\]$|[^]]$"), 0);
    assert_samples(folded, ";handle_requests;.*;\\[lock\\]$", 150);
    assert_samples(folded, ";fetch_from_backend;.*;\\[net\\]$", 15);
    assert_samples(run_ok("errbar report --idle p.pb.gz"), ";wait_for_job;.*;\\[idle\\]$", 400);
    json_object *gain = json_parse(run_ok("errbar whatif -f json p.pb.gz '[lock]=inf'"));
    ck_assert_double_eq_tol(
        json_number(gain, "/speedup"),
        1 / (1 - (double)folded_count(folded, "\\[lock\\]$") / (double)folded_count(folded, "")),
        1e-3);
    assert_lacks(run_ok("errbar diff -f json p.pb.gz p.pb.gz"), "wait_for_job");
}

TEST_AS_EACH_USER(each_thread_adds_up_to_the_window)
{
    const pid_t scene = start_waiting("edges 100");
    const pid_t errbar =
        start_recording(format("-m wall -F 1000 -p %d --threads -o p.json -o p.folded", scene));
    write_file("go", "");
    /* Linux 5.10 has no wchan, but an emulated machine keeps time. */
    wait_until("{ grep -q pipe /proc/%d/task/*/wchan || "
               "{ [ \"$ERRBAR_THROWAWAY_MACHINE\" ] && sleep 0.11; }; } && sleep 0.2",
               scene);
    kill(errbar, SIGINT);
    ck_assert_int_eq(finish(errbar), 0);
    json_object *report = json_parse(read_file("p.json"));
    const double window = json_number(report, "/wall_s") * 1e9 / json_number(report, "/period_ns");
    const char *folded = read_file("p.folded");
    static const char *const threads[] = {"scenes", "throughout", "midway", "periodic"};
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        ck_assert_double_eq_tol((double)folded_count(folded, format("^scenes;%s;", threads[i])),
                                window, 0.02 * window);
    ck_assert_double_eq_tol((double)folded_count(folded, ";in_socket;.*\\[net\\]$"), window, 2);
    assert_samples(folded, ";block_midway;in_pipe;.*\\[io\\]$", 150);
    assert_samples(folded, ";block_midway;usleep;.*\\[sleep\\]$", 70);
}

TEST_AS_EACH_USER(short_waits_weigh_as_much_as_a_long_one)
{
    json_object *us = json_parse(
        run_ok("errbar -q -m wall -F 1000 -o p.folded -- %s many_and_one 700", scenes()));
    const double truths[] = {json_number(us, "/0"), json_number(us, "/1"), json_number(us, "/2")};
    const double all = truths[0] + truths[1] + truths[2];
    const char *folded = read_file("p.folded");
    assert_share(folded, ";one_long_wait;", "", truths[2] / all);
    assert_share(folded, ";(short|longer)_waits;|\\[unsampled\\]", "", 1 - truths[2] / all);
    if (strstr(run_ok("errbar doctor"), "ok  kernel frames")) {
        ck_assert_int_le(folded_count(folded, "\\[unsampled\\]"), folded_count(folded, "") / 10);
        assert_samples(folded, ";short_waits;.*\\[sleep\\]$", 5);
    }
}

TEST_AS_EACH_USER(a_running_holder_has_its_stack)
{
    const char *folded = run_ok("errbar -m lock -- %s busy_holder 300", scenes());
    assert_samples(folded, ";contend;.*;\\[held by\\];.*;contend;compute_under_lock", 30);
}

TEST(waiters_that_share_a_sight_of_the_holder_are_one_sample)
{
    become_ordinary_user();
    need_sampling();
    json_object *report = json_parse(run_ok("errbar -m lock -f json -- %s crowd", scenes()));
    const double share = json_number(report, "/functions/0/self/share");
    const double independent = sqrt(share * (1 - share) / json_number(report, "/samples"));
    ck_assert_double_ge(json_number(report, "/functions/0/self/se"), 2.5 * independent);
}

TEST_AS_EACH_USER(every_kind_of_wait_is_told_apart_in_every_window)
{
    const pid_t scene = start_waiting("kinds");
    run_ok("errbar -m wall -p %d -d 1.2 --every 1 -o wall.folded & "
           "errbar -m lock -p %d -d 0.2 -o lock.folded && wait $!",
           scene, scene);
    const char *folded = run_ok("ls wall*.folded | tail -n 1 | xargs cat");
    static const char *const kinds[] = {"in_pipe;.*\\[io", "in_socket;.*\\[net",
                                        "in_sleep;.*\\[sleep", "in_mutex;.*\\[lock",
                                        "in_semaphore;.*\\[idle"};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        assert_samples(folded, format("^scenes;[^[]*" START_THREAD ";%s\\]$", kinds[i]), 1);
    assert_samples(folded, IN_RWLOCK ";\\[lock\\]$", 1);
    assert_samples(folded, ";stay;pause;\\[idle\\]$", 1);
    ck_assert_int_eq(
        folded_count(folded, "in_alloca"),
        folded_count(folded, "^scenes;(\\[truncated\\]|[^[]*" START_THREAD ");in_alloca"));
    assert_samples(folded, "in_alloca", 1);
    folded = read_file("lock.folded");
    assert_samples(folded, ";in_mutex;.*;\\[held by\\];_start;.*;main;kinds;stay;", 100);
    assert_samples(folded, IN_RWLOCK ";\\[held by\\];\\[unknown holder\\]$", 100);
}

TEST(a_parent_in_vfork_has_a_whole_stack)
{
    if (arch_host()->link)
        skip("vfork has no frame, and /proc does not show the link register");
    need_sampling();
    const char *dump = run_ok("errbar dump -p %d", start_waiting("in_vfork"));
    assert_matches(dump, "vfork .*\n +in_vfork .*\n +main ");
    assert_lacks(dump, "[truncated]");
}

TEST_LOOP(blocked_go_threads_have_whole_stacks, 2)
{
    need_program("go");
    const char *program =
        fixture("asleep", "go build -ldflags='%s' -o $OUT wait/asleep.go", _i ? "-s -w" : "");
    const pid_t scene = start_scene(program);
    wait_until("errbar dump -p %d >dump && grep -A6 Nanosleep dump | grep runtime.goexit", scene);
    assert_matches(read_file("dump"),
                   "main.nap .*\n( +main.main.func1 .*\n)? +runtime.goexit.*\n(\n|$)");
}

TEST(the_report_names_the_quota_of_a_process_and_of_a_cgroup)
{
    need_root();
    need_sampling();
    g_autofree char *cpu = proc_cgroup_folder(getpid(), "cpu");
    g_autofree char *events = proc_cgroup_folder(getpid(), "perf_event");
    write_file("limited",
               format("c=%s/quota-$$ e=%s/quota-$$\n"
                      "trap 'kill -9 $p; wait; rmdir $c $e' EXIT\n"
                      "mkdir -p $c $e || exit 77\n"
                      "echo 2000 >$c/cpu.max || echo 2000 >$c/cpu.cfs_quota_us || exit 77\n"
                      "yes >/dev/null & p=$!\n"
                      "echo $p >$c/cgroup.procs && echo $p >$e/cgroup.procs || exit 77\n"
                      "errbar -m wall -d 0.6 -o process.txt -p $p & first=$!\n"
                      "errbar -m wall -d 0.6 -o cgroup.txt --cgroup $e && wait $first\n",
                      cpu, events));
    const int status = cpu && events ? run("sh limited").status : 77;
    if (status == 77)
        skip("no cgroup with a quota can be made here");
    ck_assert_int_eq(status, 0);
    assert_contains(read_file("process.txt"), "quota of 0.02 CPUs");
    assert_contains(read_file("cgroup.txt"), "quota of 0.02 CPUs");
}

TEST(threads_that_leave_the_cgroup_are_counted_no_longer)
{
    need_root();
    need_sampling();
    g_autofree char *events = proc_cgroup_folder(getpid(), "perf_event");
    write_file(
        "leave",
        format("e=%s/leave-$$\n"
               "trap 'kill -9 $busy $asleep $stays; wait; rmdir $e/in/below $e/in $e' EXIT\n"
               "mkdir -p $e/in/below || exit 77\n"
               "yes >/dev/null & busy=$!\n"
               "sleep 60 & asleep=$!\n"
               "tail -f /dev/null & stays=$!\n"
               "for i in $busy $asleep $stays; do echo $i >$e/in/cgroup.procs || exit 77; done\n"
               "errbar -m wall --period 10ms -d 30 -o p.folded --cgroup $e/in & p=$!\n"
               "until " IS_RECORDING "; do kill -0 $p || exit 1; sleep 0.01; done\n"
               "sleep 0.2\n"
               "echo $busy >$e/cgroup.procs; echo $asleep >$e/cgroup.procs\n"
               "echo $stays >$e/in/below/cgroup.procs\n"
               "sleep 0.6; kill $p; wait $p\n",
               events));
    const int status = events ? run("sh leave").status : 77;
    if (status == 77)
        skip("no cgroup can be made here");
    ck_assert_int_eq(status, 0);
    const char *folded = read_file("p.folded");
    assert_samples(folded, "^tail;", 75);
    assert_samples(folded, "^yes;", 5);
    ck_assert_int_le(folded_count(folded, "^yes;"), folded_count(folded, "^tail;") - 50);
    ck_assert_int_le(folded_count(folded, "^sleep;"), folded_count(folded, "^tail;") - 50);
}

TEST(top_shows_the_holder)
{
    need_sampling();
    start_terminal("env PS1=ready HISTFILE= bash --norc");
    press(format("'errbar top -m lock -p %d' Enter", start("%s 200000 >/dev/null", service())));
    see("^ *(9[0-9.]+|100)% .*recv +libc");
    press("q");
}

TEST_AS_EACH_USER(no_wait_is_interrupted)
{
    const pid_t scene = start_scene(format("%s fragile", scenes()));
    run_ok("errbar dump -p %d && errbar -m lock -p %d -d 0.1 && errbar -m wall -p %d -d 0.1", scene,
           scene, scene);
    write_file("go", "");
    ck_assert_int_eq(finish(scene), 0);
}

TEST_AS_EACH_USER(a_dump_shows_a_deadlock_and_groups_the_rest)
{
    const pid_t scene = start_waiting("deadlock");
    const char *dump = run_ok("errbar dump --lines -p %d -o - -o d.json", scene);
    assert_matches(dump, "\nDeadlock:\n"
                         "  (\\d+) \\(cyclist\\) waits for mutex \\w+, held by (\\d+) .*\n"
                         "  \\2 .* held by (\\d+) .*\n"
                         "  \\3 .* held by \\1 .*\n\n");
    assert_matches(dump, "\n20 threads: [0-9 ]+\\(sleeper\\)\n  \\[sleep\\] clock_nanosleep\n");
    assert_matches(dump, "in_mutex  scenes.c:\\d+\n    take_two  scenes.c:\\d+\n    " START_THREAD);
    assert_matches(dump, "\\(spinner\\)\n  (\\[running\\]\n    spin |\\[runnable\\])");
    json_object *json = json_parse(read_file("d.json"));
    ck_assert_double_eq(json_number(json, "/deadlocks"), 1);
    ck_assert_double_eq(json_number(json, "/threads/4/holder"),
                        json_number(json, "/threads/1/tid"));
}

TEST(a_chain_of_waits_is_no_deadlock_and_a_stop_is_shown)
{
    const pid_t scene = start_waiting("kinds");
    const char *dump = run_ok("errbar dump -p %d", scene);
    assert_lacks(dump, "Deadlock");
    assert_contains(dump, format("held by %d (scenes)", scene));
    assert_contains(dump, "whose holder is unknown");
    kill(scene, SIGSTOP);
    wait_until("errbar dump -p %d | grep -c '\\[other\\] stopped' | grep -qx 8", scene);
}

TEST(holders_are_found_in_another_pid_namespace)
{
    need_root();
    if (run("unshare -fp true").status)
        skip("PID namespaces are not allowed here");
    const pid_t parent = start_scene(format("unshare -fp --kill-child %s deadlock", scenes()));
    const char *pid = g_strchomp(run_ok("grep -l '^PPid:.%d$' /proc/*/status 2>/dev/null | "
                                        "cut -d/ -f3 || true",
                                        parent));
    wait_until("errbar dump -p %s | grep Deadlock", pid);
    assert_samples(run_ok("errbar -m lock -d 0.2 -p %s", pid), "\\[held by\\];.*;take_two;", 100);
}

TEST(without_ptrace_permission_the_message_says_what_gives_stacks)
{
    need_root();
    const pid_t scene = start_waiting("kinds");
    become_ordinary_user();
    const struct ran ran = run("errbar dump -p %d", scene);
    ck_assert_int_eq(ran.status, 0);
    assert_contains(ran.out, "has 8 threads");
    assert_contains(ran.out, "[unsampled]");
    assert_contains(ran.out, "[other]");
    assert_matches(ran.err, "ptrace permission.* counts as \\[other\\]");
}

TEST(whatif_takes_a_recorded_wait_and_asks_for_a_thread_only_without_one)
{
    need_sampling();
    run_ok("errbar -m wall -o p.pb.gz -- sleep 0.2");
    assert_contains(run_ok("errbar whatif p.pb.gz '[sleep]=2x'"), "with --thread");
    const char *narrowed = run_ok("errbar whatif p.pb.gz --thread sleep '[sleep]=2x'");
    assert_contains(narrowed, "Speedup:");
    assert_lacks(narrowed, "with --thread");
}

TEST(bad_requests_are_refused)
{
    assert_contains(run("errbar dump").err, "-p PID");
    assert_contains(run("errbar dump -p 2147483647").err, "there is no process 2147483647");
    assert_contains(run("errbar --idle-in x -- true").err, "only for -m wall");
    assert_contains(run("errbar -m off --idle-in '(' -- true").err, "regular expression");
    assert_contains(run("errbar -m wall -e page-faults -- true").err, "cannot be used with -e");
}
