/* errbar report, and through it the handling of output files. */
#include "support/test.h"

#define STACKS "main;a 800\nmain;b 200\n"

static void assert_refused(struct ran ran, int status, const char *message)
{
    ck_assert_msg(ran.status == status, "status %d: %s", ran.status, ran.err);
    assert_contains(ran.err, message);
}

TEST(inputs_merge_whatever_their_format_and_endings_pick_the_output)
{
    write_file("in", STACKS);
    run_ok(
        "errbar report in -o saved.pb.gz -o r.json -o r.txt -o r.folded && mv saved.pb.gz saved");
    ck_assert_str_eq(read_file("r.folded"), STACKS);
    assert_contains(read_file("r.txt"), "80.00% ±1.3");
    ck_assert_double_eq(json_number(json_parse(read_file("r.json")), "/functions/0/self/share"),
                        0.8);
    ck_assert_str_eq(run_ok("errbar report in - saved <in"), "main;a 2400\nmain;b 600\n");
    ck_assert_str_eq(run_ok("gunzip <saved | errbar report - --focus b --invert"), "b;main 200\n");
    ck_assert_str_eq(run_ok("errbar report in --focus b --invert -f pprof | errbar report -"),
                     "main;b 200\n");
    assert_contains(run_ok("errbar report in -f tree -o any.name && cat any.name"), "its callees");
}

TEST(a_name_may_be_copied_with_its_suffix)
{
    write_file("in", "main;read_[k] 3\nmain 1\n");
    ck_assert_str_eq(run_ok("errbar report in --callers 'read_[k]'"), "read_[k];main 3\n");
}

TEST(weights_are_announced_and_samples_can_be_given)
{
    write_file("in", "a 75000001\nb 25000002\n");
    assert_contains(run("errbar report -q in").err, "--samples N");
    json_object *json = json_parse(run_ok("errbar report in --samples 300 -f json"));
    ck_assert_double_eq(json_number(json, "/functions/0/self/samples"), 225);
    ck_assert_double_eq_tol(json_number(json, "/functions/0/self/se"), 0.025, 1e-6);
    write_file("plain", STACKS);
    assert_refused(run("errbar report in plain"), 125, "cannot merge");
}

TEST(bad_input_gets_its_file_line_and_cause)
{
    const char *const cases[][2] = {
        {"printf 'a 1\\n\\nmain;f\\n'", "stdin:3: expected a stack, a space and a count"},
        {"echo 'main;f 1,000'",
         "stdin:1: expected a count at the end of the line, but found '1,000'"},
        {"echo 'main;f -3'", "stdin:1: the count '-3' is negative"},
        {"echo 'main;f 99999999999999999999'", "stdin:1: the counts add up to more than"},
        {"printf '\\xff\\xfea\\0 \\0002\\0'", "UTF-16"},
        {"cat /dev/zero", "stdin:1: a zero byte"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(run("%s | errbar report -", cases[i][0]), 125, cases[i][1]);
    assert_refused(run("errbar report ."), 125, "Is a directory");
    assert_refused(run("errbar report x --focus '('"), 2, "regular expression");
}

TEST(a_bad_destination_is_refused_before_any_work)
{
    become_ordinary_user();
    run_ok(
        "mkdir folder.txt; mkdir -m 500 shut; touch kept.txt; chmod 400 kept.txt; ln -s loop loop");
    const char *const cases[][2] = {
        {"gone/p.txt", "No such file"},    {"shut/p.txt", "Permission denied"},
        {"kept.txt", "Permission denied"}, {"folder.txt", "Is a directory"},
        {"p.svg", "add -f FORMAT"},        {"loop", "Too many levels"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(run("errbar report missing -o good.txt -o %s", cases[i][0]), 125,
                       cases[i][1]);
    ck_assert_str_eq(run_ok("ls -A | grep -c 'good\\|errbar' || true"), "0\n");
}

TEST(streams_are_written_in_place)
{
    write_file("in", STACKS);
    become_ordinary_user();
    ck_assert_str_eq(run_ok("errbar report in -o /dev/null -o /dev/stdout"), STACKS);
    ck_assert_str_eq(run_ok("errbar report in -o >(cat >piped); wait $!; cat piped"), STACKS);
    ck_assert_str_eq(run_ok("mkfifo fifo; errbar report in -o fifo & cat fifo; wait $!"), STACKS);
    ck_assert_str_eq(run_ok("{ echo 1; errbar report in -o /dev/stdout; echo 2; } >log; cat log"),
                     "1\n" STACKS "2\n");
}

TEST(a_reader_that_leaves_early_gets_no_complaint_and_costs_no_file)
{
    const struct ran ran = run("seq -f 'main;f%%.0f 1' 30000 >in\n"
                               "errbar report in -o /dev/stdout -o other.txt | head -1");
    ck_assert_int_eq(ran.status, 141);
    ck_assert_str_eq(ran.err, "");
    assert_contains(read_file("other.txt"), "30,000 samples");
}

TEST(a_failed_write_is_an_error_and_leaves_the_old_file)
{
    run_ok("seq -f 'main;f%%.0f 1' 30000 >in; echo old >out.folded");
    assert_refused(run("errbar report in -o /dev/full -o other.txt"), 125, "No space left");
    assert_contains(read_file("other.txt"), "30,000 samples");
    assert_refused(run("ulimit -f 8; errbar report in -o out.folded"), 125, "File too large");
    ck_assert_str_eq(run_ok("cat out.folded; find . -name '.errbar*'"), "old\n");
}

TEST(a_users_own_link_is_followed_and_the_mode_kept)
{
    write_file("in", STACKS);
    become_ordinary_user();
    ck_assert_str_eq(run_ok("touch real; chmod 640 real; ln -s real link.folded;"
                            "errbar report in -o link.folded; stat -c %%a real; cat real"),
                     "640\n" STACKS);
}

TEST(root_follows_no_planted_link_and_gives_the_file_to_sudos_caller)
{
    need_root();
    write_file("in", STACKS);
    run_ok(
        "mkdir private; echo secret >private/p.txt; ln -s private/p.txt p.txt; ln -s private way;"
        "chown -h 65534 p.txt way");
    assert_refused(run("errbar report in -o p.txt"), 125, "symbolic link");
    assert_refused(run("errbar report in -o way/p.txt"), 125, "symbolic link");
    ck_assert_str_eq(read_file("private/p.txt"), "secret\n");
    ck_assert_str_eq(
        run_ok("SUDO_UID=1234 SUDO_GID=567 errbar report in -o mine.txt; stat -c %%u:%%g mine.txt"),
        "1234:567\n");
}

static char *on_terminal(const char *no_color, const char *arguments)
{
    return run("env -u COLUMNS TERM=xterm NO_COLOR=%s script -qec "
               "'stty cols 60; errbar report in %s' /dev/null </dev/null | tr -d '\\r'",
               no_color, arguments)
        .out;
}

TEST(a_terminal_gets_text_that_fits_and_colour_unless_refused)
{
    need_program("script");
    write_file("in", format("main;%0200d_f 50\n", 0));
    assert_contains(on_terminal("", ""), "\033[1m");
    write_file("plain", on_terminal("1", ""));
    assert_lacks(read_file("plain"), "\033");
    assert_contains(read_file("plain"), "0_f\n");
    ck_assert_str_eq(run_ok("LC_ALL=C.UTF-8 wc -L <plain"), "60\n");
    assert_contains(on_terminal("1", "-f pprof"), "not for a terminal");
}

TEST(a_bare_report_opens_the_kept_recording)
{
    write_file("in", STACKS);
    assert_refused(run("XDG_CACHE_HOME=$PWD errbar report"), 125, "no recording is kept");
    ck_assert_str_eq(run_ok("mkdir errbar; errbar report in -o errbar/last.pb.gz;"
                            "XDG_CACHE_HOME=$PWD errbar report"),
                     STACKS);
}

TEST(a_recording_that_was_not_saved_is_kept)
{
    need_sampling();
    need_program("script");
    write_file("work", "for ((i = 0; i < 20000; i++)); do :; done");
    const char *cache = "export XDG_CACHE_HOME=$PWD";
    assert_contains(run_ok("%s; script -qec 'errbar -- bash work' /dev/null </dev/null", cache),
                    "'errbar report' opens it");
    assert_contains(run_ok("%s; errbar report; rm errbar/last.pb.gz", cache), "bash;");
    assert_refused(run("%s; errbar -o /dev/full -- bash work", cache), 125,
                   "the profile is kept in");
    assert_contains(run_ok("%s; errbar report", cache), "bash;");

    assert_contains(run("%s; errbar -o p.folded -- bash work", cache).err, "Verdict: ");
    assert_lacks(run("%s; errbar -q -o p.folded -- bash work", cache).err, "Verdict: ");
    assert_refused(run("errbar -o gone/p.folded -- touch ran"), 125, "cannot write");
    run_ok("test ! -e ran");
}

TEST(no_change_can_save_more_than_everything)
{
    write_file("before", "a;b 3\na;c 2\n");
    write_file("after", "a;b 2\n");
    const char *text = run_ok("errbar diff before after -f text");
    assert_contains(text, "-100.0% to +");
}
