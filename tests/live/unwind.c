/* Stacks from the kernel's samples to folded output, however the program was built. */
#include "support/test.h"

#include <errbar/arch.h>

/* Anything, as long as it starts at a root. */
#define WHOLE "^chain;(?!\\[truncated\\])(?:[^;]+;)*"
#define CUT "^chain;\\[truncated\\];"

/* Where main's frame is not in the copy of the stack. On arm64, gcc keeps frame pointers. */
#ifdef __aarch64__
#define PAST_THE_COPY WHOLE "main;"
#else
#define PAST_THE_COPY CUT "(?:main;)?"
#endif

static char *build(const char *compiler)
{
    need_sampling();
    if (strstr(compiler, "-m32") && !arch_host_compat())
        skip("this machine has no 32-bit x86");
    return fixture("chain", "%s -pthread unwind/chain.c -o $OUT", compiler);
}

static char *profile(const char *options, const char *program, const char *arguments)
{
    return run_ok("errbar -q -F 2000 --no-inline %s -- %s %s", options, program, arguments);
}

/* Every sample in `inner` has this stack. */
static void assert_callers(const char *folded, const char *pattern)
{
    long all = folded_count(folded, "[;.]inner$");
    ck_assert_msg(all >= 10 && folded_count(folded, format("%sinner$", pattern)) == all,
                  "not all %s in:\n%.3000s", pattern, folded);
}

static const char *const compilers[] = {
    "gcc -O2",
    "gcc -O0 -no-pie -fuse-ld=gold -gdwarf-4",
    "gcc -O2 -fno-omit-frame-pointer -fuse-ld=lld -gdwarf-5",
    "gcc -O2 -no-pie -fuse-ld=mold",
    "gcc -O2 -static",
    "gcc -O2 -static-pie -fuse-ld=lld",
    "gcc -O2 -Wl,--no-eh-frame-hdr",
    "gcc -O2 -g -gz -fno-asynchronous-unwind-tables -fno-unwind-tables",
    "gcc -O2 -fno-asynchronous-unwind-tables -fno-unwind-tables",
    (GCC_32 " -O2"),
    (GCC_32 " -O0 -static"),
    "clang -O2 -fuse-ld=mold",
    "clang -O0 -no-pie -fuse-ld=lld",
    "clang -O2 -gdwarf-4 -fno-asynchronous-unwind-tables -fno-unwind-tables -fuse-ld=gold",
    "clang -O2 -m32 -fno-omit-frame-pointer",
};

TEST_LOOP(every_build_gives_the_same_stack, G_N_ELEMENTS(compilers))
{
    char *folded = profile("", build(compilers[_i]), "");
    assert_callers(folded, "^chain;_start;(?:[^;]+;){1,2}main;outer;");
}

TEST_LOOP(so_does_a_shared_library_from_every_linker, 4)
{
    need_sampling();
    const char *linker = (const char *[]){"bfd", "gold", "lld", "mold"}[_i];
    char *program = fixture(
        "chain",
        "gcc -O2 -fPIC -shared -fuse-ld=%s unwind/chain.c -o $OUT.so && gcc $OUT.so -o $OUT",
        linker);
    assert_callers(profile("", program, ""), "^chain;_start;(?:[^;]+;){1,2}main;outer;");
}

static const char *const libcs[] = {"gcc -O2", GCC_32 " -O2", "musl-gcc -O2"};

TEST_LOOP(threads_handlers_and_the_vdso_reach_a_root, G_N_ELEMENTS(libcs))
{
    if (g_str_has_prefix(libcs[_i], "musl"))
        need_program("musl-gcc");
    char *program = build(libcs[_i]);
    assert_callers(profile("", program, "thread"),
                   "^chain;(?!\\[truncated\\])(?:[^;]+;){2}thread;outer;");
    assert_callers(profile("", program, "signal"), WHOLE "main;(?:[^;]+;){2,}handler;outer;");
    assert_callers(profile("", program, "trap"),
                   WHOLE "main;traps_at_once;[^;]+;last_handler;outer;");
    char *folded = profile("", program, "clock");
    ck_assert_msg(
        folded_count(folded, WHOLE "main;reads_clock;clock_gettime;[^;]*(vdso|clock_gettime)") >= 5,
        "%s", folded);
    ck_assert_msg(folded_count(folded, CUT ".*(reads_clock|vdso|clock_gettime)") == 0, "%s",
                  folded);
}

TEST_LOOP(other_stacks_end_where_they_begin, 2)
{
    char *program = build(libcs[_i]);
    char *folded = profile("", program, "fiber");
    assert_callers(folded, "^chain;(?!\\[truncated\\])[^;]+;fiber;outer;");
    assert_lacks(folded, "decoy");
    folded = profile("", program, "signal alternate");
    assert_callers(folded, PAST_THE_COPY "(?:[^;]+;)+handler;outer;");
    assert_lacks(folded, "decoy");
}

TEST(deep_stacks_are_exact_or_marked)
{
    char *program = build("gcc -O2");
    assert_callers(profile("", program, "recurse 500 16"), WHOLE "main;(?:recurse;){500}outer;");
    assert_callers(profile("", program, "recurse 5000 200"), CUT "(?:recurse;)+outer;");
    assert_callers(profile("", program, "recurse 1 131072"), PAST_THE_COPY "recurse;outer;");
}

TEST(frame_pointers_lead_past_the_end_of_the_copy)
{
    char *program = build("gcc -O2 -fno-omit-frame-pointer -fuse-ld=lld -gdwarf-5");
    char *folded = profile("", program, "recurse 20 131072");
    assert_callers(folded, ";main;(?:recurse;){20}outer;");
    if (arch_host() == &arch_arm64) /* where libc has them too */
        assert_callers(folded, WHOLE "main;(?:recurse;){20}outer;");
}

TEST_LOOP(each_method_finds_the_chain, 3)
{
    const char *method = (const char *[]){"dwarf", "fp", "libunwind"}[_i];
    char *program = build("gcc -O2 -fno-omit-frame-pointer -fuse-ld=lld -gdwarf-5");
    char *folded = profile(format("--unwind %s", method), program, "");
    assert_callers(folded, g_str_equal(method, "fp") ? ";main;outer;" : WHOLE "main;outer;");
}

TEST(one_stack_runs_through_native_and_jit_code)
{
    need_sampling();
    need_program("node");
    write_file("parse.js", "const text = JSON.stringify(Array(999).fill({a: 'b'}));\n"
                           "function hot() { return JSON.parse(text).length; }\n"
                           "for (let i = 0; i < 1000; i++) hot();\n");
    char *folded = profile("", "node", "parse.js");
    long all = folded_count(folded, "JsonParse"),
         whole = folded_count(folded, "^[^;]+;_start;.*JsonParse");
    if (all == 0)
        skip("node has no symbols");
    ck_assert_msg(whole >= all * 9 / 10, "%.3000s", folded);
}

TEST(goroutines_have_a_root)
{
    need_sampling();
    need_program("go");
    char *program = fixture("chain", " go build -o $OUT unwind/chain.go");
    assert_callers(profile("", program, ""),
                   "^chain;runtime.goexit[^;]*;runtime.main;main.main;main.outer;main.");
}

TEST_LOOP(what_is_left_on_a_go_system_stack_is_no_caller, 2)
{
    need_sampling();
    need_program("go");
    char *program =
        fixture("chain", "go build -ldflags='%s' -o $OUT unwind/switches.go", _i ? "-s -w" : "");
    char *folded = profile("", program, "");
    ck_assert_int_ge(folded_count(folded, "^chain;runtime.morestack[^;]*;runtime.newstack"), 10);
    ck_assert_msg(!folded_count(folded, "^chain;.*;runtime.(morestack;runtime.newstack|mcall;"
                                        "runtime.(goexit0|park_m))|runtime.newproc;runtime.mcall"),
                  "%.3000s", folded);
    ck_assert_msg(
        !folded_count(folded, CUT "(main.grow;runtime.duff|crosscall|(crypto[^;]*;)+crypto[^;]*$)"),
        "%.3000s", folded);
}

/* `middle` is never compiled, so the stack goes from compiled code to the interpreter and back. */
TEST(java_stacks_run_through_the_interpreter)
{
    need_sampling();
    need_program("javac");
    char *classes = fixture("classes", "javac -d $OUT unwind/Chain.java");
    char *folded = run_ok(
        "errbar -q -- sh -c 'echo $$ >pid; exec java -XX:+PreserveFramePointer -XX:-Inline -Xbatch "
        "-XX:CompileCommand=exclude,Chain::middle -XX:+UnlockDiagnosticVMOptions "
        "-XX:+DumpPerfMapAtExit -cp %s Chain'; rm /tmp/perf-$(cat pid).map",
        classes);
    long all = folded_count(folded, "Chain.inner"),
         whole = folded_count(folded, "^java;(?!\\[truncated\\]).*;JavaMain;.*Chain.outer[^;]*;"
                                      "Interpreter_\\[j\\];void Chain.inner");
    ck_assert_msg(all >= 30 && whole >= all * 9 / 10, "%.3000s", folded);
}
