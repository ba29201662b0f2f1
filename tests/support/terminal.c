#include "terminal.h"

void press(const char *keys)
{
    run_ok(TMUX "send-keys %s", keys);
}

char *screen(void)
{
    return run_ok(TMUX "capture-pane -p");
}

void see(const char *pattern)
{
    const struct ran ran = run("until " TMUX "capture-pane -p -S -200 | grep -E -- '%s'; do "
                               "((SECONDS < 60)) || exit 1; sleep 0.03; done",
                               pattern);
    ck_assert_msg(ran.status == 0, "no '%s' in:\n%s", pattern, screen());
}

void start_terminal(const char *shell)
{
    need_program("tmux");
    g_setenv("LC_ALL", "C.UTF-8", true);
    start(TMUX "-f /dev/null -D </dev/null >/dev/null");
    wait_until("[ -S socket ]");
    run_ok(TMUX "new-session -d -x 130 -y 20 '%s'", shell);
    see("ready");
}
