/* What -m alloc cannot see is refused or named, and never an empty success. */
#include "support/recording.h"

static const struct {
    const char *name, *compiler, *reason;
} unseen[] = {
    {"static", "gcc -static", "is linked statically"},
    {"static-pie", "gcc -static-pie", "is linked statically"},
    {"on-musl", "musl-gcc", "is built on musl"},
    {"own-malloc", "gcc -DOWN_MALLOC", "has a malloc of its own"},
#ifdef __x86_64__
    {"narrow", GCC_32, "is a 32-bit program"},
#endif
};

static const char *other_built(const char *name, const char *compiler)
{
    return fixture(name, "%s -fno-builtin alloc/other.c -o $OUT", compiler);
}

TEST_LOOP(a_program_that_takes_no_library_is_refused_or_as_a_child_named, G_N_ELEMENTS(unseen))
{
    need_sampling();
    const char *program = other_built(unseen[_i].name, unseen[_i].compiler);
    const struct ran refused = run("errbar -m alloc -o p.folded -- %s", program);
    ck_assert_int_eq(refused.status, 125);
    assert_contains(refused.err, unseen[_i].reason);
    ck_assert_str_eq(refused.out, "");

    const struct ran child = run("errbar -q -m alloc -o p.folded -- sh -c '%s; true'", program);
    ck_assert_str_eq(child.out, "ran\n");
    assert_contains(child.err, format("misses the allocations of %s.", unseen[_i].name));
}

TEST(a_setuid_program_is_refused)
{
    need_sampling();
    const char *program = other_built("plain", "gcc");
    need_throwaway_machine();
    need_root();
    const struct ran ran =
        run("cp %s s && chown nobody s && chmod u+s s && errbar -m alloc -o p.folded ./s", program);
    ck_assert_int_eq(ran.status, 125);
    assert_contains(ran.err, "is setuid");
}

TEST(a_script_whose_interpreter_is_static_fails)
{
    need_sampling();
    write_file("script", format("#!%s\n", other_built("static", "gcc -static")));
    const struct ran ran = run("chmod +x script; errbar -m alloc -o p.folded -- ./script");
    ck_assert_int_eq(ran.status, 125);
    assert_contains(ran.err, "no allocations were recorded");
}

TEST(a_child_with_no_environment_is_named)
{
    need_sampling();
    const struct ran ran = run("errbar -q -m alloc -- env -i %s", other_built("plain", "gcc"));
    assert_contains(ran.err, "misses the allocations of plain.");
}

TEST(a_child_in_another_pid_namespace_gets_no_false_stack)
{
    need_sampling();
    if (run("unshare -rpf true").status)
        skip("this user may not make namespaces");
    const struct ran ran = run("errbar -q -m alloc --alloc-interval 1K -- unshare -rpf %s",
                               other_built("plain", "gcc"));
    assert_contains(ran.err, "another PID, time or network namespace");
    ck_assert_int_lt(folded_count(ran.out, ""), 1 << 20);
}

TEST(taking_the_address_of_malloc_is_not_defining_it)
{
    need_sampling();
    const struct ran ran = run("errbar -q -m alloc --alloc-interval 1K -- %s",
                               other_built("fixed", "gcc -fno-pie -no-pie"));
    ck_assert_str_eq(ran.err, "ran\n");
    ck_assert_int_eq(folded_count(ran.out, ";main;malloc$"), 1 << 20);
}

TEST(a_program_with_address_sanitizer_still_runs)
{
    need_sampling();
    const struct ran ran =
        run("ASAN_OPTIONS=detect_leaks=0 errbar -q -m alloc --alloc-interval 1K %s",
            other_built("sanitized", "gcc -fsanitize=address"));
    ck_assert_int_eq(ran.status, 0);
    ck_assert_int_eq(folded_count(ran.out, ";main;malloc$"), 1 << 20);
}

TEST(the_library_needs_libc_alone_and_is_found_under_the_prefix)
{
    need_sampling();
    run_ok("mkdir -p bin lib/errbar && cp \"$(command -v errbar)\" bin");
    assert_contains(run("bin/errbar -m alloc -- true").err, "lib/errbar/liberrbar-alloc.so");
    run_ok("cp \"$(dirname \"$(command -v errbar)\")\"/liberrbar-alloc.so lib/errbar");
    run_ok("bin/errbar -m alloc -- true");
    ck_assert_str_eq(run_ok("readelf -d lib/errbar/* | awk '/NEEDED/ { print $NF }'"),
                     "[libc.so.6]\n");
}

static const char *const misuses[][2] = {
    {"-m alloc -p $PPID", "cannot attach"},
    {"-m cpu,alloc -p $PPID", "cannot attach"},
    {"-m alloc -F 99 true", "use --alloc-interval"},
    {"-m alloc --alloc-interval 0 true", "takes a size"},
    {"-m alloc --alloc-interval 5x true", "takes a size"},
    {"-m alloc --every 1s -o %s.pb.gz true", "not for -m alloc"},
    {"--alloc-interval 1K true", "only for -m alloc"},
    {"--live true", "only for -m alloc"},
    {"top -m cpu,alloc true", "no live view"},
};

TEST_LOOP(a_misuse_is_a_usage_error, G_N_ELEMENTS(misuses))
{
    const struct ran ran = run("errbar %s", misuses[_i][0]);
    ck_assert_int_eq(ran.status, 2);
    assert_contains(ran.err, misuses[_i][1]);
}
