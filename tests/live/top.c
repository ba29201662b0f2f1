/* The live view, in a tmux server of the test's own. */
#include "support/recording.h"
#include "support/terminal.h"

#include <signal.h>

#define LEAF "葉の仕事"

static const char *loop_program(void)
{
    return fixture("loop", "gcc -O2 -fno-optimize-sibling-calls top/loop.c -o $OUT");
}

/* Types a command into an interactive shell, which notes the terminal's modes at each prompt. */
static void type_in_shell(const char *command)
{
    need_sampling();
    g_setenv("TMPDIR", scratch(), true);
    g_unsetenv("NO_COLOR");
    write_file("rc", "PS1='ready$ '; HISTFILE=; ulimit -c 0; stty -g >modes-before\n"
                     "PROMPT_COMMAND='echo status=$?; stty -g >modes'");
    start_terminal("bash --rcfile rc");
    run_ok(TMUX "send-keys \"clear; %s\" Enter", command);
}

/* The shell repairs the modes after a signal, so those of the screen are what tells then. */
static void assert_restored(int status)
{
    see(format("status=%d$", status));
    wait_until("[ \"$(" TMUX "display -p '#{alternate_on} #{cursor_flag} #{keypad_flag}')\" = "
               "'0 1 0' ] && cmp modes modes-before");
}

static pid_t errbar_pid(void)
{
    return (pid_t)g_ascii_strtoll(
        run_ok("shell=$(" TMUX "display -p '#{pane_pid}'); cat /proc/$shell/task/$shell/children"),
        nullptr, 10);
}

static double number_on_screen(const char *pattern)
{
    return g_ascii_strtod(run_ok(TMUX "capture-pane -p | tr -d , | grep -oP '%s'", pattern),
                          nullptr);
}

TEST(a_session_from_launch_to_quit)
{
    type_in_shell(format("errbar top -o last.pb.gz -- %s", loop_program()));
    see("^ *[0-9.]+% ±[0-9.]+ .* " LEAF " +loop$");
    assert_lacks(screen(), "from std");
    press("p");
    see("PAUSED");
    const char *paused = screen();

    press("c");
    see("Callers of " LEAF);
    see("^ *[0-9.]+% ±[0-9.]+ .* descend +loop$");
    press("Enter");
    see("Callees of descend");
    const double whole = number_on_screen("total \\K[0-9.]+");
    ck_assert_double_eq_tol(number_on_screen("^ *\\K[0-9.]+(?=%.* descend +loop$)"), whole, 5);
    press("Left Left s s");
    see("by name");
    press("o");
    see("\\?\\[31mfrom stdout, with stdin empty");
    press("o s w");
    see("wrote errbar-.*pb.gz");
    assert_samples(run_ok("errbar report errbar-*.pb.gz"), "main;(descend;){6}" LEAF, 50);
    press("Home");
    see("q quit");
    ck_assert_str_eq(screen(), paused);

    run_ok(TMUX "resize-window -x 5 -y 2 && " TMUX "resize-window -x 50 -y 30");
    wait_until(TMUX "capture-pane -p | sed -n 30p | grep 'q quit.*…'");
    press("C-z");
    assert_restored(128 + SIGTSTP);
    press("clear Enter fg Enter");
    see("PAUSED");

    press("r");
    see("Waiting for the first samples");
    press("q");
    see("^from stdout");
    see("^from stderr");
    assert_restored(0);
    /* What follows the reset began after what was written before it. */
    run_ok("start() { zcat $1 | grep -aoP 'started_ns=\\K[0-9]+'; };"
           "(($(start last.pb.gz) - $(start errbar-*.pb.gz) > 1000000000))");
    ck_assert_str_eq(run_ok("find . -name '*.log'"), "");
}

TEST_LOOP(the_terminal_is_restored_after_a_signal, 3)
{
    const int number = (const int[]){SIGINT, SIGTERM, SIGUSR1}[_i];
    type_in_shell(format("errbar top -q -o p.txt -p %d", start("sleep 100")));
    see("q quit");
    wait_until("grep -qx errbar-drain /proc/%d/task/*/comm", errbar_pid());
    if (number == SIGINT)
        press("C-c");
    else
        kill(errbar_pid(), number);
    if (number != SIGUSR1)
        wait_until("[ -s p.txt ]");
    see("ready");
    assert_restored(number == SIGUSR1 ? 128 + number : 0);
}

TEST(the_terminal_is_restored_at_the_commands_end_and_after_an_error)
{
    type_in_shell("errbar top -q -o p.txt -- sh -c 'echo so long; exit 3'");
    assert_restored(3);
    see("^so long");
    press("'errbar top -- ./missing' Enter");
    assert_restored(127);
    see("cannot run ./missing");
    press("'TERM=dumb errbar top -- true' Enter");
    assert_restored(125);
    see("TERM=.dumb");
    assert_contains(run("setsid -w errbar top -- true").err, "needs a terminal");
}

TEST(output_that_comes_after_the_view_is_not_lost)
{
    type_in_shell("errbar top -q -o p.txt -- sh -c '(until [ -e go ]; do sleep 0.02; done; echo "
                  "late) & exit 4'");
    assert_restored(4);
    see("run on write their output to");
    write_file("go", "");
    wait_until("grep -qx late errbar-top-*.log");
}

TEST_LOOP(only_no_color_turns_colour_off, 2)
{
    type_in_shell(format("NO_COLOR=%s errbar top -- sleep 100", _i ? "1" : ""));
    see("q quit");
    press("r");
    wait_until(TMUX "capture-pane -pe | tee styled | grep -E 'Resetting|No samples'");
    ck_assert_int_eq(!strstr(read_file("styled"), "\033[33m"), _i);
}
