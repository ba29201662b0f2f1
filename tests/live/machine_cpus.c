/* Many CPUs, with little locked memory for their rings, and CPUs that come and go. */
#include "support/recording.h"

/* Writes a script that runs a program named cpuN on each CPU N, after `then`: ";" or "&". */
static void write_tour(const char *then)
{
    write_file("tour", format("for cpu in $(seq 0 %u); do ln -s %s cpu$cpu; "
                              "taskset -c $cpu ./cpu$cpu phases 40 0 0 %s done; wait",
                              g_get_num_processors() - 1, work_program(), then));
}

static struct ran record_tour(int locked_kb, const char *options)
{
    const struct ran ran =
        run_with_setting("kernel.perf_event_mlock_kb", locked_kb,
                         format("prlimit --memlock=0 " AS_NOBODY " errbar %s -- sh tour", options));
    ck_assert_msg(ran.status == 0, "%s", ran.err);
    return ran;
}

/* The kernel's default allowance for each CPU, and one that holds only the smallest ring. */
TEST_LOOP(every_cpu_is_sampled_within_the_locked_memory, 2)
{
    need_throwaway_machine();
    write_tour(";");
    const struct ran ran = record_tour(_i ? 68 : 516, "");
    for (unsigned cpu = 0; cpu < g_get_num_processors(); cpu++)
        assert_samples(ran.out, format("^cpu%u;_start;.*;main;phases;first", cpu), 20);
    if (_i)
        assert_contains(ran.err, "stacks are cut at 8 KiB");
    else
        assert_lacks(ran.err, "stacks are cut");
}

TEST(small_rings_on_busy_cpus_leave_no_time_uncounted)
{
    need_throwaway_machine();
    write_tour("&");
    json_object *report = json_parse(record_tour(68, "-F 4000 -f json").out);
    const double cpu_s = json_number(report, "/user_s") + json_number(report, "/system_s");
    ck_assert_double_ge(cpu_s, 0.04 * g_get_num_processors());
    ck_assert_double_gt(json_number(report, "/observed"), 0);
    ck_assert_double_eq_tol(json_number(report, "/samples") * json_number(report, "/period_ns"),
                            cpu_s * 1e9, cpu_s * 1e9 / 10);
}

/* No ring is there for a CPU that came late, and the kernel ends the events of one that goes. */
TEST_LOOP(time_on_a_cpu_that_comes_or_goes_is_counted, 2)
{
    need_throwaway_machine();
    if (g_get_num_processors() < 2)
        skip("it needs two CPUs");
    write_file("plug", format("f=/sys/devices/system/cpu/cpu1/online; echo 0 >$f; echo 1 >$f; "
                              "exec taskset -c 1 %s phases 300 0 0",
                              work_program()));
    const char *folded =
        run_ok("echo %d >/sys/devices/system/cpu/cpu1/online; errbar -- sh plug", _i);
    assert_samples(folded, ";first|;\\[unsampled\\]$", 250);
}

TEST(offline_cpus_are_left_out)
{
    need_throwaway_machine();
    if (g_get_num_processors() < 3)
        skip("it needs three CPUs");
    const struct ran ran = run("f=/sys/devices/system/cpu/cpu1/online; echo 0 >$f; "
                               "errbar -- taskset -c %u %s phases 100 0 0; echo 1 >$f",
                               g_get_num_processors() - 1, work_program());
    assert_samples(ran.out, ";first", 60);
}
