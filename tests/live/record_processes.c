/* Following threads and processes as they come and go. */
#include "support/recording.h"

#include <errbar/sample.h>

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

TEST_AS_EACH_USER(threads_and_children_from_before_and_after_the_attach_count_alike)
{
    const char *folded = record_scene(start_scene(format("%s pool", work_program())), "--threads");
    const char *const threads[] = {"^work;early-a", "^work;early-b", "^child;child",
                                   "^work;late:a 1", "^work;late\\?\\?-éééé"};
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        assert_share(folded, format("%s.*;first", threads[i]), ";first", 0.2);
    ck_assert(g_utf8_validate(folded, -1, nullptr));
}

TEST(threads_that_start_and_die_during_the_attach_count_once)
{
    need_sampling();
    /* An emulated CPU that stalls is charged to its thread, with no samples. */
    const char *pin = is_emulated() ? format("taskset -c %u", g_get_num_processors() - 1) : "";
    const pid_t scene = start_scene(format("%s %s relay", pin, work_program()));
    for (int attach = 0; attach < 8; attach++) {
        json_object *report = json_parse(run_ok("errbar -p %d -F 4000 -d 200ms -f json", scene));
        const double seen_s =
            json_number(report, "/observed") * json_number(report, "/period_ns") / 1e9;
        const double used_s = json_number(report, "/user_s") + json_number(report, "/system_s");
        ck_assert_msg(seen_s > (is_emulated() ? 0.5 : 0.7) * used_s - 0.005 &&
                          seen_s < 1.25 * used_s + 0.005,
                      "%.3f s seen of %.3f", seen_s, used_s);
    }
}

TEST(thousands_of_threads_need_no_ulimit_from_the_user)
{
    need_sampling();
    if (g_ascii_strtoll(run_ok("ulimit -Hn"), nullptr, 10) < 2100L * g_get_num_processors())
        skip("the hard limit on descriptors is too low");
    const pid_t scene = start_scene(format("%s crowd 2000", work_program()));
    const struct ran refused = run("ulimit -n 512; errbar -p %d", scene);
    ck_assert_int_eq(refused.status, 125);
    assert_contains(refused.err, "out of file descriptors");
    assert_contains(refused.err, "ulimit -n ");
    run_ok("ulimit -Sn 512; errbar -d 10ms -p %d", scene);
    const pid_t errbar = start_recording(format("-p %d", scene));
    /* The worker's CPU would stall while errbar first reads all the threads on another. */
    run_ok("sleep %d; touch go", is_emulated());
    ck_assert_int_eq(finish(errbar), 0);
    assert_samples(read_file("out"), ";worker;first", 70);
}

TEST(following_one_process_too_many_leaves_the_others_followed)
{
    need_sampling();
    const pid_t small = start("sh -c 'until [ -e go ]; do sleep 0.01; done'");
    const pid_t crowd = start_scene(format("%s crowd 200", work_program()));
    const rlim_t limit = 128 + 2 * (rlim_t)sysconf(_SC_NPROCESSORS_ONLN);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, limit});
    g_autoptr(Sampler) sampler =
        sampler_create(&(struct sampler_options){.period = NS_PER_MS}, nullptr, nullptr);
    ck_assert(sampler_follow_thread(sampler, small, nullptr));
    g_autoptr(GError) error = nullptr;
    ck_assert_ptr_null(sampler_follow_processes(sampler, &crowd, 1, &error));
    assert_contains(error->message, "out of file descriptors");
    write_file("go", "");
    finish(small);
    ck_assert_uint_gt(sampler_totals(sampler).counted, 0);
}

TEST_LOOP(a_process_lives_on_after_its_main_thread, 2)
{
    need_sampling();
    const char *command =
        format("%s headless %s", work_program(), plugin_built("alpha", AS_LIBRARY));
    const char *folded =
        _i ? record_scene(start_scene(command), "") : run_ok("touch go; errbar -- %s", command);
    assert_samples(folded, "^work;.*;survivor;first", 35);
    assert_samples(folded, "^work;.*;survivor;run_plugin;alpha", 35);
}

TEST(forked_children_inherit_their_mappings)
{
    need_sampling();
    const char *folded =
        run_ok("errbar -- %s forks %s", work_program(), plugin_built("alpha", AS_LIBRARY));
    assert_samples(folded, "^work;_start;.*;forks;first", 45);
    assert_samples(folded, "^work;_start;.*;forks;run_plugin;alpha", 45);
}

TEST(exec_replaces_the_program_at_the_same_addresses)
{
    need_sampling();
    const char *folded = run_ok("errbar -- %s thread_exec %s 50 %s 50", work_program(),
                                plugin_built("alpha", "-no-pie"), plugin_built("omega", "-no-pie"));
    assert_samples(folded, "^work;.*;execer;first", 35);
    assert_samples(folded, "^alpha;_start;.*;main;alpha", 35);
    assert_samples(folded, "^omega;_start;.*;main;omega", 35);
    ck_assert_int_eq(folded_count(folded, "^alpha;.*omega|^omega;.*alpha"), 0);
}

TEST(short_processes_are_named_from_their_records_alone)
{
    need_sampling();
    const char *folded =
        run_ok("ulimit -n 256; errbar -- bash -c 'for i in {1..60}; do %s 5; done'",
               plugin_built("alpha", ""));
    assert_samples(folded, "^alpha;_start;.*;main;alpha", 200);
}

TEST(children_that_outlive_the_command_are_reported)
{
    need_sampling();
    const struct ran ran = run("errbar -- sh -c 'sleep 1 >/dev/null 2>&1 &'");
    assert_contains(ran.err, "1 of the processes that it started ran on");
}

TEST(a_program_that_the_kernel_shields_at_exec_is_explained)
{
    need_root();
    run_ok("install -m 711 %s hidden", plugin_built("alpha", ""));
    become_ordinary_user();
    const struct ran ran = run("errbar -- ./hidden 100");
    assert_contains(ran.err, "hidden is setuid, has capabilities or is unreadable");
    assert_samples(ran.out, "^hidden;\\[unsampled\\]$", 85);
}

TEST(root_follows_a_setuid_program_again)
{
    need_throwaway_machine();
    const struct ran ran =
        run("install -o 1 -m 4755 %s raised; errbar -- ./raised 1000", plugin_built("alpha", ""));
    assert_contains(ran.err, "raised is setuid");
    assert_samples(ran.out, "^raised;_start;.*;main;alpha", 400);
}

TEST(a_reused_process_id_is_a_new_process)
{
    need_root();
    if (run("unshare -pf --mount-proc sh -c 'echo 99 >/proc/sys/kernel/ns_last_pid'").status != 0)
        skip("no PID namespace can be made here");
    write_file("reuse", format("for program in %s %s; do echo 99 >/proc/sys/kernel/ns_last_pid; "
                               "$program 50 & echo $! >>pids; wait; done",
                               plugin_built("alpha", "-no-pie"), plugin_built("omega", "-no-pie")));
    const char *folded = run_ok("unshare -pf --mount-proc errbar -- sh reuse");
    ck_assert_str_eq(read_file("pids"), "100\n100\n");
    assert_share(folded, "^alpha;_start;.*;main;alpha", ";main;(alpha|omega)", 0.5);
    assert_share(folded, "^omega;_start;.*;main;omega", ";main;(alpha|omega)", 0.5);
}

TEST(lost_records_are_counted_and_mappings_read_again)
{
    need_sampling();
    const pid_t scene = start_scene(
        format(ON_ONE_CPU " %s late_plugin %s", work_program(), plugin_built("alpha", AS_LIBRARY)));
    const pid_t errbar =
        start_recording(format("-p %d -F 4000 --ring-size 8192 -o p.json -o p.folded", scene));
    kill(errbar, SIGSTOP);
    write_file("go", "");
    wait_until("[ -e loaded ]");
    kill(errbar, SIGCONT);
    run_ok("sleep 0.1; touch go2");
    finish(scene);
    ck_assert_int_eq(finish(errbar), 0);
    json_object *report = json_parse(read_file("p.json"));
    ck_assert_double_ge(json_number(report, "/lost"), 50);
    ck_assert_double_ge(json_number(report, "/samples") * json_number(report, "/period_ns"), 390e6);
    assert_samples(read_file("p.folded"), ";late_plugin;run_plugin;alpha", 800);
    assert_contains(read_file("err"), "lost");
}

TEST(a_process_whose_mappings_are_hidden_keeps_its_names_after_a_loss)
{
    need_sampling();
    become_ordinary_user();
    const pid_t errbar = start_recording(format("--ring-size 512 -o p.folded -o p.json -- sh -c "
                                                "'exec " ON_ONE_CPU " %s secretive'",
                                                work_program()));
    wait_until("[ -e ready ]");
    kill(errbar, SIGSTOP);
    write_file("go", "");
    wait_until("[ -e full ]");
    kill(errbar, SIGCONT);
    run_ok("sleep 0.1; touch go2");
    ck_assert_int_eq(finish(errbar), 0);
    ck_assert_double_ge(json_number(json_parse(read_file("p.json")), "/lost"), 50);
    assert_samples(read_file("p.folded"), "^work;_start;.*;secretive;last", 20);
}

TEST(a_loss_at_the_very_end_is_counted)
{
    need_sampling();
    const pid_t scene = start_scene(format(ON_ONE_CPU " %s -w phases 300 0 0", work_program()));
    const pid_t errbar = start_recording(format("-p %d -f json", scene));
    kill(errbar, SIGSTOP);
    write_file("go", "");
    wait_until("grep -q '^State:.Z' /proc/%d/status", scene);
    kill(errbar, SIGCONT);
    ck_assert_int_eq(finish(errbar), 0);
    json_object *report = json_parse(read_file("out"));
    ck_assert_double_ge(json_number(report, "/unsampled"), 100);
    ck_assert_double_ge(json_number(report, "/samples") * json_number(report, "/period_ns"), 293e6);
}

TEST(records_that_wrap_around_a_small_ring_stay_whole)
{
    need_sampling();
    const struct ran ran = run("errbar --ring-size 128 -- %s phases 200 0 0", work_program());
    assert_contains(ran.err, "stacks are cut at 16 KiB");
    assert_share(ran.out, "^work;_start;.*;main;phases;first", ";first", 1);
}

TEST(every_cpu_is_sampled_whatever_our_own_affinity)
{
    need_sampling();
    const char *cpus = "$(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)";
    const char *folded = run_ok("c=%s; taskset -c ${c%%%%[-,]*} errbar -- taskset -c ${c##*[-,]} "
                                "%s phases 100 0 0",
                                cpus, work_program());
    assert_samples(folded, ";first", 70);
}
