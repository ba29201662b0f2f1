#include "recording.h"

#include <math.h>

bool is_emulated(void)
{
    return g_getenv("ERRBAR_THROWAWAY_MACHINE");
}

void need_throwaway_machine(void)
{
    need_root();
    if (!is_emulated())
        skip("it reaches beyond its own processes, so it runs only under scripts/vm-test");
}

void need_namespaces(void)
{
    need_root();
    if (run("unshare -mpf true").status != 0)
        skip("no namespace can be made here");
}

struct ran run_with_setting(const char *name, int value, const char *command)
{
    need_throwaway_machine();
    const char *before = run_ok("sysctl -n %s; sysctl -q %s=%d", name, name, value);
    const struct ran ran = run("%s", command);
    run_ok("sysctl -q %s=%s", name, before);
    return ran;
}

const char *work_program(void)
{
    return fixture("work",
                   "gcc -w -O2 -g -fno-optimize-sibling-calls -pthread record/work.c -o $OUT");
}

const char *plugin_built(const char *name, const char *flags)
{
    return fixture(name, "gcc -O2 -DNAME=%s -DPAD=%d %s record/plugin.c -o $OUT", name,
                   200 + 16 * (name[0] % 16), flags);
}

pid_t start_scene(const char *command)
{
    const pid_t pid = start("%s >/dev/null", command);
    wait_until("[ -e ready ]");
    return pid;
}

pid_t start_recording(const char *arguments)
{
    const pid_t pid = start("errbar %s >out 2>err", arguments);
    wait_until("p=%d; if grep -q '^State:.Z' /proc/$p/status; then cat err >&2; exit 2; "
               "fi; " IS_RECORDING,
               pid);
    return pid;
}

char *record_scene(pid_t scene, const char *options)
{
    const pid_t errbar = start_recording(format("-p %d %s", scene, options));
    write_file("go", "");
    ck_assert_int_eq(finish(scene), 0);
    ck_assert_msg(finish(errbar) == 0, "%s", read_file("err"));
    return read_file("out");
}

void assert_share(const char *folded, const char *part, const char *whole, double truth)
{
    const double total = (double)folded_count(folded, whole);
    const double share = (double)folded_count(folded, part) / total;
    ck_assert_msg(
        total >= 50 && fabs(share - truth) <= 4 * sqrt(truth * (1 - truth) / total) + 0.01,
        "%s is %.3f of %.0f samples, not %.3f, in:\n%.6000s", part, share, total, truth, folded);
}
