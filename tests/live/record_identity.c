/* Code gets its own file's names, or none, and never another file's. */
#include "support/recording.h"

#define STATIC_WITH_ID "-g -static -Wl,--build-id=0x0123456789abcdef"

static const char *const with_and_without_id[] = {"-Wl,--build-id", "-Wl,--build-id=none"};

static const char *library(const char *name, int without_id)
{
    return plugin_built(name, format(AS_LIBRARY " %s", with_and_without_id[without_id]));
}

TEST_LOOP(two_plugins_at_one_address_stay_apart, 2)
{
    need_sampling();
    const char *addresses =
        run_ok("errbar -F 2000 -o p.folded -- %s plugins %s %s | sort -u | wc -l", work_program(),
               library("alpha", _i), library("omega", _i));
    ck_assert_str_eq(addresses, "1\n");
    const char *folded = read_file("p.folded");
    assert_share(folded, "^work;_start;.*;plugins;run_plugin;alpha", "alpha|omega", 0.75);
    assert_share(folded, "^work;_start;.*;plugins;run_plugin;omega", "alpha|omega", 0.25);
}

static char *record_with_replaced_files(void)
{
    run_ok("cp %s app; cp %s lib.so", work_program(), library("alpha", 0));
    const pid_t scene = start_scene("./app held_plugin ./lib.so");
    run_ok("cp %s new; mv new lib.so; cp %s new; mv new app", library("omega", 0),
           plugin_built("omega", ""));
    char *folded = record_scene(scene, "");
    assert_lacks(folded, "omega");
    assert_samples(folded, "^app;_start;.*;held_plugin;first", 35);
    return folded;
}

TEST(root_still_reaches_replaced_files)
{
    need_root();
    assert_samples(record_with_replaced_files(), ";run_plugin;alpha", 35);
}

TEST(a_replaced_library_out_of_reach_gets_offsets_and_a_warning)
{
    need_sampling();
    become_ordinary_user();
    assert_samples(record_with_replaced_files(), ";lib\\.so\\+0x[0-9a-f]+", 35);
    assert_contains(read_file("err"), "lib.so was deleted, replaced or out of reach");
}

TEST_LOOP(programs_that_take_turns_at_one_path_never_swap_names, 4)
{
    need_sampling();
    const char *flags = format("-no-pie %s", with_and_without_id[_i % 2]);
    const char *folded =
        run_ok("errbar --threads -- sh -c 'cp %s app; ln -s app first; ln -s app second; "
               "./first 60; %s cp %s app; ./second 60'",
               plugin_built("alpha", flags), _i / 2 ? "rm app;" : "", plugin_built("omega", flags));
    ck_assert_int_eq(folded_count(folded, "^first;.*omega|^second;.*alpha"), 0);
    assert_samples(folded, "^first;.*(;alpha|;app\\+0x)", 45);
    assert_samples(folded, "^second;.*;main;omega", 45);
}

TEST_AS_EACH_USER(two_memfds_of_one_name_stay_apart)
{
    const char *folded = run_ok("errbar -- %s memfds %s %s", work_program(), library("alpha", 1),
                                library("omega", 1));
    assert_samples(folded, ";memfds;run_plugin;alpha", 100);
    assert_samples(folded, ";memfds;run_plugin;omega", 100);
}

TEST_LOOP(a_container_has_its_own_file_at_our_path, 2)
{
    need_namespaces();
    run_ok("cp %s lib.so", library("omega", _i));
    const char *command =
        format("unshare -mpf sh -c 'mount --bind %s lib.so; exec %s held_plugin ./lib.so'",
               library("alpha", _i), work_program());
    const char *folded = record_scene(start_scene(command), "");
    assert_samples(folded, ";held_plugin;run_plugin;alpha", 35);
    assert_lacks(folded, "omega");
}

TEST(a_chroot_has_its_own_paths)
{
    need_root();
    const char *folded =
        run_ok("mkdir -p jail/bin; cp %s jail/bin/sh; errbar -- chroot jail /bin/sh 250",
               plugin_built("alpha", "-static -Wl,--build-id=none"));
    assert_samples(folded, "^sh;_start;.*;main;alpha", 200);
}

TEST(a_process_that_left_its_container_before_we_looked_has_its_names)
{
    need_root();
    run_ok("cp %s parent; cp %s child", fixture("parent", "gcc -static record/parent.c -o $OUT"),
           plugin_built("alpha", STATIC_WITH_ID));
    const pid_t errbar =
        start_recording(format("-p %d", start_scene("chroot . /parent /child 10")));
    run_ok("kill -STOP %d; touch go", errbar);
    wait_until("[ -e done ]");
    run_ok("kill -CONT %d; kill -INT %d", errbar, errbar);
    finish(errbar);
    assert_samples(read_file("out"), "^child;_start;.*;main;alpha", 2);
}

/* Where a container keeps the debug file of its /bin/app. A link's target is its own file too. */
static const char *const debug_places[] = {
    "to=bin/app.debug",
    "to=usr/lib/debug/bin/app.debug",
    "to=usr/lib/debug/.build-id/01/23456789abcdef.debug",
    ("to=kept; mkdir -p jail/usr/lib/debug/.build-id/01; "
     "ln -s /kept jail/usr/lib/debug/.build-id/01/23456789abcdef.debug"),
};

TEST_LOOP(a_container_has_its_own_debug_files, G_N_ELEMENTS(debug_places))
{
    need_namespaces();
    run_ok("mkdir -p jail/bin jail/old; cp %s app; objcopy --only-keep-debug app app.debug; "
           "objcopy --strip-all --add-gnu-debuglink=app.debug app jail/bin/app; "
           "%s; install -D app.debug jail/$to",
           plugin_built("alpha", STATIC_WITH_ID), debug_places[_i]);
    /* The second root exists only in a mount namespace, which ends with the program. */
    const char *enter = _i % 2 ? "unshare -mpf sh -c 'mkdir new; mount -t tmpfs none new; "
                                 "cp -a jail/* new; cd new; pivot_root . old; exec /bin/app 150'"
                               : "chroot jail /bin/app 150";
    assert_samples(run_ok("errbar -- %s", enter), "^app;_start;.*;main;alpha;burn_\\[i\\]", 100);
}

TEST(a_file_on_an_overlay_is_known_despite_its_device_number)
{
    need_namespaces();
    const char *mount = "mkdir -p low up work top; mount -t tmpfs none low && cp %s low/app && "
                        "mount -t overlay none -o lowerdir=low,upperdir=up,workdir=work top";
    write_file("overlay", format(mount, plugin_built("alpha", "-Wl,--build-id=none")));
    if (run("unshare -m sh overlay").status != 0)
        skip("no overlay can be mounted here");
    assert_samples(run_ok("unshare -m sh -c '. ./overlay; errbar -- top/app 60'"), ";main;alpha",
                   45);
}

TEST_LOOP(odd_paths_are_only_paths, 2)
{
    need_sampling();
    become_ordinary_user();
    const char *path = "$'./a b\\né\\xff/lib (deleted)'";
    run_ok("mkdir \"$(dirname %s)\"; cp %s %s", path, library("alpha", 1), path);
    const char *command = format("%s held_plugin %s", work_program(), path);
    assert_samples(_i ? record_scene(start_scene(command), "")
                      : run_ok("touch go; errbar -- %s", command),
                   ";run_plugin;alpha", 35);
}

TEST(very_many_mappings_do_no_harm)
{
    need_sampling();
    const pid_t scene = start_scene(format("%s mappings %s", work_program(), library("alpha", 0)));
    assert_samples(record_scene(scene, ""), "^work;_start;.*;run_plugin;alpha", 35);
}

TEST(a_file_truncated_during_the_recording_costs_only_its_names)
{
    need_sampling();
    const struct ran ran =
        run("touch go; cp %s lib.so; errbar -- sh -c '%s held_plugin ./lib.so; "
            ": >lib.so; %s phases 50 0 0'",
            plugin_built("alpha", AS_LIBRARY " -g"), work_program(), work_program());
    ck_assert_int_eq(ran.status, 0);
    assert_samples(ran.out, ";alpha|;lib\\.so\\+0x", 35);
    assert_samples(ran.out, ";main;phases;first", 35);
}
