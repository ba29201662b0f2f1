/* Files that the target controls: damaged ones, and links that lead out of its root. */
#include "support/recording.h"

#define OVERWRITE(section)                                                                         \
    "read -r size at < <(objdump -h lib.so | awk '$2 == \"" section "\" {print $3, $6}'); "        \
    "yes $'\\xff\\x7f\\x01' | dd of=lib.so conv=notrunc iflag=count_bytes,fullblock "              \
    "oflag=seek_bytes count=$((0x$size - 12)) seek=$((0x$at + 12)); [ $((0x$size)) -gt 12 ]"

/* The loader needs none of what is damaged. */
static const struct {
    const char *damage, *leaf;
} damages[] = {
    {OVERWRITE(".debug_info"), "alpha"},
    {OVERWRITE(".debug_abbrev"), "alpha"},
    {OVERWRITE(".debug_line"), "alpha"},
    {OVERWRITE(".eh_frame"), "alpha"},
    {"truncate -s -2000 lib.so", "lib\\.so\\+0x"},
    {"printf '\\377\\377\\377\\177' | dd of=lib.so conv=notrunc bs=1 seek=41", "lib\\.so\\+0x"},
};

TEST_LOOP(a_damaged_file_costs_only_its_own_names, G_N_ELEMENTS(damages))
{
    need_sampling();
    const char *intact = plugin_built("alpha", AS_LIBRARY " -g");
    run_ok("cp %s lib.so; %s && ! cmp -s %s lib.so", intact, damages[_i].damage, intact);
    const char *folded = run_ok("touch go; errbar --lines -- sh -c '%s held_plugin ./lib.so; "
                                "exec %s phases 50 0 0'",
                                work_program(), work_program());
    assert_samples(folded, format(";%s", damages[_i].leaf), 35);
    assert_samples(folded, ";main \\(work.c:\\d+\\);phases \\(work.c:\\d+\\);first", 35);
}

static const char *const cfi_places[] = {"", "-Wl,--no-eh-frame-hdr",
                                         "-g -fno-asynchronous-unwind-tables"};

TEST_LOOP(cfi_that_names_a_huge_register_takes_no_memory, G_N_ELEMENTS(cfi_places))
{
    need_sampling();
    need_program("python3");
    write_file("app.c", "int main(void) { __asm__(\".cfi_same_value 60000000\");\n"
                        "while (clock() < 60000) for (volatile int i = 0; i < 100000; i++); }\n");
    write_file("peak.py", "import resource, subprocess, sys\n"
                          "subprocess.run(sys.argv[1:], check=True)\n"
                          "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)\n");
    const char *peak_kib = run_ok("gcc -O1 -include time.h %s app.c -o app && "
                                  "python3 peak.py errbar -o p.folded -- ./app",
                                  cfi_places[_i]);
    ck_assert_int_lt(g_ascii_strtoll(peak_kib, nullptr, 10), 250 << 10);
    assert_samples(read_file("p.folded"), ";main", 30);
}

/* Each makes jail/app, whose debug information needs a file in the folder $there. */
static const struct {
    const char *flags, *then;
} split_programs[] = {
    {"", "objcopy --only-keep-debug jail/app $there/app.debug; strip -g jail/app; "
         "objcopy --add-gnu-debuglink=$there/app.debug jail/app; ln -s $there/app.debug jail"},
    {"", "cp jail/app twin; dwz -m $there/common -M $there/common jail/app twin"},
    {"-gsplit-dwarf -dumpdir $there/", ":"},
};

TEST_LOOP(a_debug_file_outside_the_targets_root_is_not_read, G_N_ELEMENTS(split_programs))
{
    need_root();
    need_sampling();
    write_file("app.c", "static inline __attribute__((always_inline)) void inlined(void)\n"
                        "{ for (volatile int i = 0; i < 100000; i++); }\n"
                        "int main(void) { while (clock() < 60000) inlined(); }\n");
    run_ok("set -e; there=$PWD/outside; mkdir jail $there; "
           "gcc -O1 -g -static -include time.h %s app.c -o jail/app; %s",
           split_programs[_i].flags, split_programs[_i].then);
    const char *record = "errbar -- chroot jail /app";
    const char *folded = run_ok("%s", record);
    assert_samples(folded, ";main", 30);
    assert_lacks(folded, "inlined");
    assert_samples(run_ok("mkdir -p jail$PWD; mv outside jail$PWD; %s", record), ";inlined", 30);
}

static const char *toy_jit(void)
{
    return fixture("static_jit", "gcc -O1 -static symbol/toy_jit.c -o $OUT");
}

/* The same link leads to an empty folder from our root. */
TEST(a_containers_perf_map_is_sought_inside_its_root)
{
    need_root();
    need_sampling();
    if (run("unshare -pf true").status != 0)
        skip("no namespace can be made here");
    run_ok("mkdir -p outside jail$PWD/outside; ln -s $PWD/outside jail/tmp; cp %s jail/toy",
           toy_jit());
    const char *folded = run_ok("errbar -- unshare -pf chroot jail /toy map");
    assert_samples(folded, ";toy two_\\[j\\]", 80);
}
