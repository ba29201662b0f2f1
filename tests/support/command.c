/* Running commands and building fixtures. */
#include "runner.h"

#include <grp.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOBODY = 65534 };
static bool as_ordinary_user;

void need_program(const char *name)
{
    if (!keep(g_find_program_in_path(name)))
        skip("%s is not installed", name);
}

void need_root(void)
{
    if (geteuid() != 0)
        skip("it needs root");
}

void need_sampling(void)
{
    struct perf_event_attr attr = {.size = sizeof attr,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = 1};
    const long fd = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    if (fd < 0)
        skip("perf_event_open is not allowed here; 'errbar doctor' says why");
    close((int)fd);
}

void become_ordinary_user(void)
{
    as_ordinary_user = geteuid() == 0;
    if (as_ordinary_user &&
        g_ascii_strtoll(read_file("/proc/sys/kernel/perf_event_paranoid"), nullptr, 10) > 2)
        skip("perf_event_paranoid keeps ordinary users from sampling");
}

static void prepare_child(void *folder)
{
    if (as_ordinary_user && (setgroups(0, nullptr) || setgid(NOBODY) || setuid(NOBODY)))
        _exit(99);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    g_setenv("XDG_CACHE_HOME", format("%s/cache", (const char *)folder), true);
    g_unsetenv("SUDO_UID");
    g_unsetenv("SUDO_GID");
}

static int shell_status(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static struct ran run_script(char *script)
{
    char *argv[] = {"/bin/bash", "-o", "pipefail", "-c", script, nullptr};
    struct ran ran = {};
    ck_assert(g_spawn_sync(scratch(), argv, nullptr, 0, prepare_child, (void *)scratch(), &ran.out,
                           &ran.err, &ran.status, nullptr));
    return (struct ran){shell_status(ran.status), keep(ran.out), keep(ran.err)};
}

struct ran run(const char *format, ...)
{
    return run_script(VFORMAT(format));
}

char *run_ok(const char *format, ...)
{
    char *script = VFORMAT(format);
    const struct ran ran = run_script(script);
    ck_assert_msg(ran.status == 0, "status %d from %s\n%.3000s", ran.status, script, ran.err);
    return ran.out;
}

pid_t start(const char *command, ...)
{
    char *argv[] = {"/bin/bash", "-c", format("exec %s", VFORMAT(command)), nullptr};
    GPid pid = 0;
    ck_assert(g_spawn_async(scratch(), argv, nullptr, G_SPAWN_DO_NOT_REAP_CHILD, prepare_child,
                            (void *)scratch(), &pid, nullptr));
    return pid;
}

int finish(pid_t pid)
{
    int status = 0;
    ck_assert_int_eq(waitpid(pid, &status, 0), pid);
    return shell_status(status);
}

void wait_until(const char *format, ...)
{
    run_ok(
        "until %s; do ((SECONDS < 10 * ${CK_TIMEOUT_MULTIPLIER:-1})) || exit 1; sleep 0.01; done",
        VFORMAT(format));
}

char *fixture(const char *name, const char *command, ...)
{
    const char *script = VFORMAT(command);
    const char *digest = keep(g_compute_checksum_for_string(G_CHECKSUM_MD5, script, -1));
    const char *folder = format("%s/built/%.12s", session(), digest);
    char *path = format("%s/%s", folder, name);
    if (access(path, F_OK) != 0) {
        const bool was_ordinary = as_ordinary_user;
        as_ordinary_user = false;
        run_ok("set -e; mkdir -p '%s'; cd \"$FIXTURES\"; OUT='%s'; %s", folder, path, script);
        as_ordinary_user = was_ordinary;
    }
    return path;
}
