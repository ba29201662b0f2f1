/* Continuous profiling, from the command line. */
#include "support/recording.h"
#include "support/stand_in.h"

#include <math.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/xattr.h>

static long number_from(const char *command)
{
    return (long)g_ascii_strtoll(run_ok("%s", command), nullptr, 10);
}

static void assert_whole_files(const char *pattern, long least)
{
    ck_assert_int_ge(number_from(format("ls %s | wc -l", pattern)), least);
    run_ok("errbar report -q %s", pattern);
}

TEST_AS_EACH_USER(windows_have_no_gaps_and_overwrite_nothing)
{
    run_ok("printf mine >same.pb.gz");
    run_ok("errbar --every 50ms -F 1000 -o same.pb.gz -- %s split 300", work_program());
    ck_assert_str_eq(read_file("same.pb.gz"), "mine");
    assert_whole_files("same_*", 5);
    assert_share(run_ok("errbar report same_*"), "major", "m..or", 0.75);
    json_object *all = json_parse(run_ok("errbar report -f json same_*"));
    ck_assert_double_ge(json_number(all, "/samples") * json_number(all, "/period_ns"), 290e6);

    const char *starts =
        run_ok("zcat same_* | grep -aoE ' (started|wall)_ns=[0-9]+' | cut -d= -f2");
    double end = 0;
    for (char *at = (char *)starts; at[1];) {
        const double start = g_ascii_strtod(at, &at);
        ck_assert_msg(end == 0 || fabs(start - end) < 20e6, "a gap in:\n%s", starts);
        end = start + g_ascii_strtod(at, &at);
    }
}

TEST(a_signal_writes_the_partial_window_at_the_default_rate)
{
    need_sampling();
    const pid_t target = start_scene(format("%s listener", work_program()));
    const pid_t errbar = start_recording(format("-p %d --every 1h -o 'year-%%Y.json'", target));
    kill(errbar, SIGTERM);
    ck_assert_int_eq(finish(errbar), 0);
    json_object *window = json_parse(run_ok("cat year-2???.json"));
    ck_assert_double_eq_tol(1e9 / json_number(window, "/period_ns"), 99, 10);
}

TEST(keep_removes_only_unchanged_files_of_its_own_series)
{
    need_sampling();
    const char *record = "errbar -q --every 20ms -o 'w%S.pb.gz' -d 200ms --kill";
    run_ok("%s --keep 4 -- sleep 9", record);
    ck_assert_int_eq(number_from("ls | wc -l"), 4);
    if (setxattr(scratch(), "user.test", "", 0, 0) != 0)
        skip("this file system has no extended attributes");
    run_ok(
        "set -- w*; cp -a $1 w77.pb.gz; mv $2 w88.pb.gz; echo >>$3; ls $3 >list; echo >w99.pb.gz;"
        "ls w77* w88* w99* >>list; errbar -q --every 1h --keep 1 -o other.pb.gz -- true");
    run_ok("%s --keep 1 -- sleep 9", record);
    run_ok("ls $(cat list) other.pb.gz");
    ck_assert_int_eq(number_from("ls w* | wc -l"), 5);
}

TEST(a_failed_write_loses_only_its_window)
{
    need_sampling();
    const pid_t target = start("sleep 100");
    const pid_t errbar = start("errbar -p %d --every 20ms -o w.pb.gz 2> >(exec cat >err)", target);
    wait_until("[ -e w_001.pb.gz ]");
    ck_assert(prlimit(errbar, RLIMIT_FSIZE, &(struct rlimit){10, RLIM_INFINITY}, nullptr) == 0);
    wait_until("grep -q 'cannot write' err");
    const long before = number_from("ls w* | wc -l");
    prlimit(errbar, RLIMIT_FSIZE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}, nullptr);
    wait_until("(($(ls w* | wc -l) > %ld))", before);
    kill(errbar, SIGTERM);
    ck_assert_int_eq(finish(errbar), 125);
    wait_until("grep -q 'windows could not be written' err");
    assert_whole_files("w*", before + 1);
    ck_assert_str_eq(run_ok("find . -name '.errbar*'"), "");
}

TEST(windows_that_pile_up_are_joined)
{
    need_sampling();
    /* The pipe is full, so the first message blocks until it is read. */
    run_ok("{ head -c 65536 /dev/zero; errbar -p %d --every 10ms -d 2300ms -o w.pb.gz 2>&1 & "
           "echo $! >pid; wait $!; } | { until [ -s pid ] && "
           "grep -qx errbar-drain /proc/$(<pid)/task/*/comm; do sleep 0.02; done; "
           "sleep 2.4; tr -d '\\0' >err; }",
           start("sleep 100"));
    assert_contains(read_file("err"), "being joined");
    ck_assert_int_le(number_from("ls w* | wc -l"), 215);
    ck_assert_double_ge(json_number(json_parse(run_ok("errbar report -f json w*")), "/wall_s"),
                        2.3);
}

/* A command that prints the CPU time of a process in hundredths of a second. */
static const char *ticks_of(pid_t pid)
{
    return format("awk '{ print $14 + $15 }' /proc/%d/stat", pid);
}

/* Its stderr is a full pipe until the file "go" exists. Each second of the target is 70 MB. */
TEST_LOOP(a_blocked_errbar_stops_growing_and_counts_what_it_loses, 2)
{
    need_sampling();
    const pid_t target = start("%s", fixture("deep", "gcc -O1 push/deep.c -o $OUT"));
    run_ok("mkfifo pipe");
    const pid_t reader =
        start("bash -c 'exec <pipe; until [ -e go ]; do sleep 0.02; done; tr -d \"\\0\" >err'");
    const pid_t errbar = start("bash -c 'exec 2>pipe; head -c 65536 /dev/zero >&2; "
                               "exec errbar -p %d -m %s -F 5000 --every 100ms -o w.pb.gz'",
                               target, _i ? "wall" : "cpu");
    wait_until("grep -qx errbar-drain /proc/%d/task/*/comm", errbar);
    const char *ticks = ticks_of(target);
    /* Two seconds of the target or more, until errbar has been at rest for half of one. */
    for (long tenths = 0, at_rest = 0, used = 0; tenths < 20 || at_rest < 5; tenths++) {
        ck_assert_int_lt(tenths, 300);
        wait_until("(($(%s) >= %ld))", ticks, number_from(ticks) + 10);
        const long before = used;
        used = number_from(ticks_of(errbar));
        at_rest = used == before ? at_rest + 1 : 0;
    }
    run_ok("touch go");
    wait_until("[ -e w_001.pb.gz ]");
    kill(errbar, SIGTERM);
    ck_assert_int_eq(finish(errbar), 0);
    finish(reader);
    assert_contains(read_file("err"), "records, since errbar fell behind");
    if (_i)
        return; /* there, time without a CPU has stacks too */
    const char *stacks = run_ok("errbar report -q w* | sed 's/;.*;/;/'");
    ck_assert_int_le(folded_count(stacks, ";descend$"), 7500);
    ck_assert_int_ge(folded_count(stacks, ""), 8500);
}

TEST(sigkill_leaves_whole_files)
{
    need_sampling();
    const pid_t errbar = start("errbar -q -p %d --every 10ms -o w.pb.gz 2>err", start("sleep 100"));
    wait_until("[ -e w_003.pb.gz ]");
    kill(errbar, SIGKILL);
    finish(errbar);
    assert_whole_files("w*", 4);
}

TEST(what_is_pushed_is_what_is_written)
{
    need_sampling();
    const char *work = work_program();
    run_ok("errbar --every 50ms -F 1000 -o w.folded --push http://127.0.0.1:%d --label env=test "
           "-- %s split 150",
           start_stand_in("200"), work);
    const char *written = run_ok("cat w*.folded"), *pushed = accepted_stacks();
    assert_samples(pushed, "main;split;major;shared", 50);
    ck_assert_int_eq(folded_count(pushed, "major"), folded_count(written, "major"));
    ck_assert_int_eq(folded_count(pushed, ""), folded_count(written, ""));
    json_object *requests = requests_seen();
    assert_contains(json_text(requests, "/0/query/name"), "work{env=test,hostname=");
    ck_assert_str_eq(json_text(requests, "/0/types"), "samples:count cpu:nanoseconds");
}

TEST(the_token_reaches_the_server_and_nothing_else)
{
    need_sampling();
    const char *work = work_program();
    const struct ran ran =
        run("ERRBAR_PUSH_TOKEN=hunter2 errbar --every 1h --push http://127.0.0.1:%d -- "
            "sh -c 'env; tr -d \"\\0\" </proc/$PPID/environ; %s split 60'",
            start_stand_in("'403:not \033{auth}'"), work);
    ck_assert_int_eq(ran.status, 125);
    ck_assert_str_eq(json_text(requests_seen(), "/0/headers/Authorization"), "Bearer hunter2");
    assert_contains(ran.out, "PATH=");
    ck_assert(!strstr(ran.out, "hunter2"));
    assert_contains(ran.err, "answered 403: not ?Bearer [hidden]");
    assert_contains(ran.err, "pushed 0 of 1 windows");
}

TEST(what_cannot_work_is_refused_before_the_command_runs)
{
    const struct {
        const char *options, *cause;
        int status;
    } cases[] = {{"--every 1s", "-o 'FOLDER", 2},
                 {"--every 1ms -o a.txt", "10ms", 2},
                 {"--keep 3 -o a.txt", "needs --every", 2},
                 {"--every 1s -o a.txt --label a=b", "only for --push", 2},
                 {"--every 1s -o a.txt --repeat 2", "--repeat", 2},
                 {"--every 1s -o a.txt --push ftp:", "a URL such as", 2},
                 {"--every 1s -o -", "stream", 125},
                 {"--every 1s -o %Y/a.txt", "fixed folder", 125},
                 {"--every 1s -o %D.txt", "fixed folder", 125},
                 {"--every 1s -o missing/%s.txt", "No such file", 125},
                 {"--every 1s -o %s", "format", 125}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct ran ran = run("errbar %s -- touch ran", cases[i].options);
        ck_assert_int_eq(ran.status, cases[i].status);
        assert_contains(ran.err, cases[i].cause);
    }
    ck_assert_str_eq(run_ok("ls -A"), "");
}
