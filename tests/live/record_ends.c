/* The total of an attached process that its own parent waits for before errbar can read it. */
#include "support/recording.h"

/* Attaches to a shell that runs `script` and ends. Its parent is the witness. */
static void assert_counted_to_the_end(const char *wrapper, const char *script)
{
    write_file("script",
               format("mkfifo go; echo $$ >pid; times >before; : >ready; read <go\n%s\n", script));
    const pid_t witness = start_scene(
        format("bash -c 'TIMEFORMAT=\"%%3U %%3S\"; { time %s bash script; } 2>times'", wrapper));
    const pid_t errbar = start_recording(format("-f json -p %s", g_strchomp(read_file("pid"))));
    run_ok("echo >go");
    ck_assert_int_eq(finish(witness), 0);
    ck_assert_int_eq(finish(errbar), 0);
    const double charged_s = g_ascii_strtod(
        run_ok(
            "awk -F'[ms ]' '{ t += NF == 2 ? $1 + $2 : -$2 - $5 } END { print t }' before times"),
        nullptr);
    json_object *report = json_parse(read_file("out"));
    /* The parent's total moves in clock ticks. */
    ck_assert_double_eq_tol(json_number(report, "/weight") / 1e9, charged_s,
                            0.03 * charged_s + (is_emulated() ? 0.2 : 0.015));
}

TEST_AS_EACH_USER(the_exits_of_short_children_count_when_an_attached_process_ends)
{
    assert_counted_to_the_end(
        "", format("(for i in {1..%d}; do /bin/true; done)", is_emulated() ? 100 : 1500));
}

TEST_LOOP(a_long_exit_of_an_attached_process_or_its_child_is_counted, 3)
{
    need_sampling();
    assert_counted_to_the_end(_i == 1 ? "timeout 600" : "",
                              format("%s %s hoard %d", _i == 2 ? "" : "exec", work_program(),
                                     is_emulated() ? 100 : 1000));
}

/* With errbar stopped, the sibling's time would fit into the gap that the lost records leave. */
TEST_LOOP(a_sibling_that_ends_with_an_attached_process_is_not_counted, 2)
{
    need_sampling();
    const char *work = work_program();
    write_file("script", format("mkfifo fifo; { %s phases 150 0 0; : >rested; cat fifo; } &\n"
                                "until [ -e rested ]; do sleep 0.01; done\n"
                                "%s -w phases 600 0 0 >fifo & echo $! >pid; wait\n"
                                ": >over; exec sleep 60\n",
                                work, work));
    start_scene("sh script");
    wait_until("[ -s pid ]");
    const pid_t errbar =
        start_recording(format("-F 99 -f json -p %s", g_strchomp(read_file("pid"))));
    kill(errbar, _i ? SIGSTOP : 0);
    write_file("go", "");
    wait_until("[ -e over ]");
    g_usleep(200'000);
    kill(errbar, SIGCONT);
    ck_assert_int_eq(finish(errbar), 0);
    ck_assert_double_eq_tol(json_number(json_parse(read_file("out")), "/weight"), 600e6, 100e6);
}
