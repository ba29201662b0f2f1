/* Names in recordings of real programs and runtimes. */
#include "support/recording.h"

#define assert_at_least(folded, pattern, least)                                                    \
    ck_assert_msg(folded_share(folded, pattern) >= (least), "too little of %s in:\n%.3000s",       \
                  pattern, folded)

/* Profiles a runtime, and removes the perf map that it leaves. */
static char *profile_runtime(const char *command)
{
    need_sampling();
    return run_ok("errbar -- sh -c 'echo $$ > pid; exec \"$@\"' sh %s; status=$?; "
                  "rm -f /tmp/perf-$(cat pid).map; exit $status",
                  command);
}

static const char *toy(void)
{
    return fixture("toy_jit", "gcc -O1 -fno-omit-frame-pointer symbol/toy_jit.c -o $OUT");
}

static char *profile_toy(const char *how)
{
    return profile_runtime(format("%s %s", toy(), how));
}

TEST(a_jitdump_tells_two_uses_of_one_address_apart)
{
    const char *folded = profile_toy("dump");
    assert_at_least(folded, ";toy one_\\[j\\]$", 0.1);
    assert_at_least(folded, ";toy two_\\[j\\]$", 0.5);
}

TEST(a_perf_map_names_generated_code)
{
    assert_at_least(profile_toy("map"), ";toy two_\\[j\\]$", 0.5);
}

TEST(a_forked_child_has_its_own_names_and_then_its_parents)
{
    const char *folded = profile_toy("fork");
    run_ok("rm /tmp/perf-$(cat child).map");
    assert_lacks(folded, "toy parent");
    assert_at_least(folded, ";toy child_\\[j\\]$", 0.25);
    assert_at_least(folded, ";toy one_\\[j\\]$", 0.25);
}

TEST_LOOP(a_container_has_its_own_process_ids_and_tmp, 2)
{
    need_namespaces();
    const char *folded =
        run_ok("errbar -- unshare -mpf sh -c 'exec 3<%s; mount -t tmpfs none /tmp; cd /tmp; "
               "cat <&3 >toy; chmod +x toy; ./toy %s; :'",
               toy(), _i ? "dump" : "map");
    assert_at_least(folded, ";toy two_\\[j\\]$", 0.4);
}

TEST(undescribed_code_is_one_frame)
{
    assert_at_least(profile_toy("none"), ";\\[jit\\]_\\[j\\]$", 0.7);
}

TEST_LOOP(node_functions_have_names, 2)
{
    need_program("node");
    write_file("hot.js",
               "function hot() { let x = 0; for (let i = 0; i < 1e6; i++) x ^= i; return x }\n"
               "while (process.cpuUsage().user < 300000) hot()\n");
    const char *flag = _i ? "--perf-prof" : "--perf-basic-prof";
    assert_at_least(profile_runtime(format("node %s hot.js", flag)), "hot [^;]*hot.js[^;]*_\\[j\\]",
                    0.2);
}

TEST_LOOP(rust_names_are_readable_in_inlined_frames_too, 2)
{
    need_sampling();
    if (run("rustc -V").status != 0)
        skip("there is no working rustc");
    const char *program = fixture("shop", "rustc -O -g %s symbol/shop.rs -o $OUT",
                                  _i ? "-Csymbol-mangling-version=v0" : "");
    assert_at_least(run_ok("errbar -- %s", program),
                    ";shop::main;<\\[[^;]*: [^;]*\\] as shop::Pay>::pay;shop::spin[^;]*_\\[i\\]",
                    0.7);
}

TEST(a_stripped_program_gets_its_names_and_source_later)
{
    need_sampling();
    const char *program =
        fixture("app", "gcc -O2 -g -Wl,--build-id -DNAME=alpha -DPAD=8 record/plugin.c -o $OUT");
    run_ok("mkdir debug; objcopy --only-keep-debug %s debug/any; strip %s -o app; "
           "errbar -o p.pb.gz -- ./app 80; rm app",
           program, program);
    assert_lacks(run_ok("errbar report p.pb.gz"), "alpha");
    assert_samples(run_ok("errbar report p.pb.gz --symbols debug"), ";main;alpha", 50);
    assert_contains(run_ok("errbar report p.pb.gz --symbols debug --source alpha"), "burn(ms);");
}

TEST(a_stripped_program_with_no_build_id_is_told_of_and_needs_a_debug_link)
{
    need_sampling();
    const char *program = fixture(
        "app", "gcc -O2 -g -Wl,--build-id=none -DNAME=alpha -DPAD=8 record/plugin.c -o $OUT");
    run_ok("mkdir debug; objcopy --only-keep-debug %s debug/any; strip %s -o app", program,
           program);
    assert_contains(run("errbar -o p.pb.gz -- ./app 80").err,
                    "app is stripped and has no build id");
    const struct ran later = run("errbar report p.pb.gz --symbols debug");
    assert_lacks(later.out, "alpha");
    assert_contains(later.err, "app, which was recorded without a build id");

    const struct ran linked =
        run("objcopy --add-gnu-debuglink=debug/any app && errbar --symbols debug -- ./app 80");
    assert_samples(linked.out, ";main;alpha", 50);
    assert_lacks(linked.err, "build id");
}
