/* What each setting and privilege allows, and what errbar says of the rest. */
#include "support/recording.h"

#define PARANOID "kernel.perf_event_paranoid"
#define WITH_PERFMON AS_NOBODY " --inh-caps +perfmon --ambient-caps +perfmon"

static struct ran record_at(int level, const char *user, const char *options)
{
    need_throwaway_machine();
    return run_with_setting(PARANOID, level,
                            format("%s errbar %s -- %s in_kernel", user, options, work_program()));
}

static void assert_refused(struct ran ran, const char *cause)
{
    ck_assert_msg(ran.status == 125, "status %d: %s", ran.status, ran.err);
    assert_contains(format("%s%s", ran.out, ran.err), cause);
}

TEST(level_1_gives_ordinary_users_kernel_frames)
{
    assert_samples(record_at(1, AS_NOBODY, "").out, ";in_kernel;.*read.*_\\[k\\]$", 100);
}

TEST(level_2_counts_the_kernels_time_and_says_how_to_see_it)
{
    const struct ran ran = record_at(2, AS_NOBODY, "");
    assert_lacks(ran.out, "_[k]");
    assert_samples(ran.out, "^work;\\[unsampled\\]$", 150);
    assert_contains(ran.err, "run as root or with CAP_PERFMON");
    assert_refused(record_at(2, AS_NOBODY, "-e context-switches"), PARANOID "=1");
    assert_samples(record_at(2, WITH_PERFMON, "").out, ";in_kernel;.*_\\[k\\]$", 100);
}

TEST(level_3_leaves_only_root)
{
    assert_refused(record_at(3, AS_NOBODY, ""), PARANOID " is 3");
    assert_refused(record_at(3, WITH_PERFMON, ""), PARANOID " is 3");
    assert_refused(run_with_setting(PARANOID, 3, AS_NOBODY " errbar doctor"), PARANOID "=2");
    assert_samples(record_at(3, "", "").out, ";in_kernel;.*read.*_\\[k\\]$", 100);
}

TEST_LOOP(the_machine_and_cgroups_take_level_0, 2)
{
    need_throwaway_machine();
    const char *command =
        format(AS_NOBODY " sh -c '%s split 9000 & errbar -d 400ms %s; s=$?; kill $!; exit $s'",
               work_program(), _i ? "-a" : "--cgroup /sys/fs/cgroup");
    assert_refused(run_with_setting(PARANOID, 1, command), PARANOID "=0");
    assert_samples(run_with_setting(PARANOID, 0, command).out, "^work;_start;.*;split;major", 100);
}

/* Since Linux 5.13, root can ask for names without seeing the addresses. */
TEST_LOOP(hidden_kernel_addresses_give_no_names_and_say_why, 2)
{
    need_throwaway_machine();
    const char *user = _i ? "" : WITH_PERFMON, *hidden = "kernel.kptr_restrict";
    const struct ran ran =
        run_with_setting(hidden, 2, format("%s errbar -- %s in_kernel", user, work_program()));
    const char *doctor = run_with_setting(hidden, 2, format("%s errbar doctor", user)).out;
    if (_i && strstr(doctor, "ok  kernel names")) {
        assert_samples(ran.out, ";in_kernel;.*read.*_\\[k\\]$", 100);
        assert_lacks(ran.err, "kptr_restrict");
        return;
    }
    assert_samples(ran.out, ";in_kernel;.*;\\[kernel\\]_\\[k\\]$", 100);
    assert_contains(ran.err, "kptr_restrict");
    assert_contains(doctor, "no  kernel names");
}

TEST_LOOP(yama_costs_only_the_stacks_of_blocked_threads, 3)
{
    need_throwaway_machine();
    const char *yama = "kernel.yama.ptrace_scope";
    const char *job = format("%s phases 200 600 0", work_program());
    const char *asleep = ";main;phases;.*sleep.*;\\[sleep\\]$";
    const char *unseen = "\\[unsampled\\];\\[(sleep|other)\\]$"; /* 5.10 has no wchan */
    const struct ran launched =
        run_with_setting(yama, _i, format(AS_NOBODY " errbar -m wall -- %s", job));
    assert_samples(launched.out, _i < 2 ? asleep : unseen, 40);
    /* On Linux 5.10, Yama also hides that errbar is recording. */
    write_file("attach",
               format("%s -w phases 200 600 0 & errbar -m wall -p $! & p=$!\n"
                      "for i in $(seq 100); do " IS_RECORDING " && break; sleep 0.01; done\n"
                      "touch go; wait $p",
                      work_program()));
    const struct ran attached = run_with_setting(yama, _i, AS_NOBODY " sh attach");
    assert_samples(attached.out, ";main;phases;first", 5);
    assert_samples(attached.out, _i < 1 ? asleep : unseen, 40);
    if (_i)
        assert_contains(attached.err, _i == 1 ? "ptrace_scope=0" : "CAP_SYS_PTRACE");
}

/* Only a new boot undoes this level, so the test does not set it. */
TEST(yama_level_3_binds_root_too)
{
    need_throwaway_machine();
    if (run("grep -qx 3 /proc/sys/kernel/yama/ptrace_scope").status)
        skip("kernel.yama.ptrace_scope is not 3");
    const char *job = format("%s phases 200 600 0", work_program());
    const struct ran user = run(AS_NOBODY " errbar -m wall -- %s", job);
    assert_samples(user.out, ";main;phases;first", 5);
    assert_samples(user.out, "\\[unsampled\\];\\[(sleep|other)\\]$", 40);
    assert_contains(user.err, "binds root too");
    assert_contains(run("sleep 2 & errbar dump -p $!").err, "binds root too");
}

TEST(a_setuid_command_keeps_its_privilege_and_its_time_is_counted)
{
    need_throwaway_machine();
    run_ok("install -m 4755 /usr/bin/id id; install -m 4755 %s raised", plugin_built("alpha", ""));
    const struct ran seen = run("errbar --own-cgroup -- " AS_NOBODY " ./raised 200");
    ck_assert_msg(seen.status == 0, "%s", seen.err);
    assert_samples(seen.out, "^raised;_start;.*;main;alpha", 170);
    become_ordinary_user();
    ck_assert_str_eq(run_ok("errbar -o p.folded -- ./id -u"), "0\n");
    const struct ran unseen = run("errbar -- ./raised 200");
    assert_contains(unseen.err, "sudo errbar --own-cgroup");
    assert_samples(unseen.out, "^raised;\\[unsampled\\]$", 170);
}

/* Returns the start of a command line for a user who may use sudo, and whose home is "home". */
static const char *as_sudoer(void)
{
    need_throwaway_machine();
    run_ok("install -d -o 4321 home; sed -i /^sudoer:/d /etc/passwd; "
           "echo \"sudoer::4321:65534::$PWD/home:/bin/sh\" >>/etc/passwd; "
           "printf '%%s\\n' 'sudoer ALL=NOPASSWD: ALL' 'Defaults !fqdn,!secure_path' "
           ">/etc/sudoers.d/tests");
    return "env -u XDG_CACHE_HOME HOME=$PWD/home setpriv --reuid 4321 --regid 65534 --clear-groups";
}

TEST(what_is_recorded_under_sudo_belongs_to_the_caller)
{
    const char *user = as_sudoer(), *job = format("%s in_kernel", work_program());
    run_with_setting(PARANOID, 3, format("%s sudo errbar -o p.folded -- %s", user, job));
    assert_samples(read_file("p.folded"), ";in_kernel;.*read.*_\\[k\\]$", 100);
    run_ok("%s script -qec 'sudo errbar -- %s' /dev/null", user, job);
    ck_assert_str_eq(run_ok("find p.folded home ! -uid 4321"), "");
    assert_samples(run_ok("%s errbar report", user), ";in_kernel;first", 70);
}

TEST(time_behind_sudo_is_counted)
{
    const char *user = as_sudoer();
    const struct ran ran = run("%s errbar -- sudo %s phases 300 0 0", user, work_program());
    ck_assert_msg(ran.status == 0, "%s", ran.err);
    assert_contains(ran.err, "sudo is setuid");
    assert_samples(ran.out, "\\[unsampled\\]$", 270);
}
