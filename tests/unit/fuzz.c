/* The fuzz targets, on their seeds: whole, and cut short at many places. Then their findings. */
#include "fuzz/fuzz.h"
#include "support/test.h"

#include <sys/resource.h>

static const struct {
    const char *name;
    fuzz_target *run;
} targets[] = {
    {"ring", fuzz_ring},         {"cfi", fuzz_cfi},         {"proc", fuzz_proc},
    {"perf_map", fuzz_perf_map}, {"jitdump", fuzz_jitdump}, {"folded", fuzz_folded},
    {"pprof", fuzz_pprof},       {"elf", fuzz_elf},
};

TEST_LOOP(every_target_keeps_its_promises_on_its_seeds, G_N_ELEMENTS(targets))
{
    enum { CUTS = 16 };
    need_program("python3");
    if (targets[_i].run == fuzz_elf)
        need_program("ld.lld");
    g_auto(GStrv) seeds =
        g_strsplit(g_strchomp(run_ok("set -e; . $FIXTURES/fuzz/seeds.bash; seed_%s; ls -d $PWD/*",
                                     targets[_i].name)),
                   "\n", -1);
    ck_assert_ptr_nonnull(seeds[0]);
    for (char **seed = seeds; *seed; seed++) {
        g_autofree char *bytes = nullptr;
        size_t size = 0;
        ck_assert(g_file_get_contents(*seed, &bytes, &size, nullptr));
        for (size_t cut = 1; cut <= CUTS; cut++)
            targets[_i].run((const uint8_t *)bytes, size * cut / CUTS);
    }
}

/* Found by fuzz_cfi: DW_CFA_same_value for a register of a huge number. */
TEST(cfi_that_names_a_huge_register_takes_no_memory)
{
    const uint8_t input[] = {0, 5, 0, 0x08, 0xe8, 0xe8, 0xe8, 0x08, 1, 2, 3, 4, 5, 6, 7, 8};
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    fuzz_cfi(input, sizeof input);
    getrusage(RUSAGE_SELF, &after);
    ck_assert_int_lt(after.ru_maxrss - before.ru_maxrss, 100 << 10);
}
