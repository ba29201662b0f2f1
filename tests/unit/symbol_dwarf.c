/* One program, built and packaged in many ways, must always give the same frames. */
#include "symbol_support.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

/* Whether gcc asks for a build id by itself depends on who packaged it. */
#define GCC "gcc -O2 -g -Wl,--build-id"
#define SPLIT "objcopy --only-keep-debug shop shop.debug && strip shop"
#define LINK(path) " && objcopy --add-gnu-debuglink=" path " shop"
#define OVERWRITE_INFO(offset)                                                                     \
    "start=$(objdump -h shop | awk '/debug_info/ {print $6}') && "                                 \
    "echo junk | dd of=shop conv=notrunc bs=1 seek=$((0x$start + " #offset "))"
#define LINK_TO_FIFO(file)                                                                         \
    "mkfifo fifo && printf '%s\\0id' $PWD/fifo >link && objcopy --add-section "                    \
    ".gnu_debugaltlink=link " file
#define DISCARD " -ffunction-sections -Wl,--gc-sections"

static const struct {
    const char *build, *then;
} whole[] = {
    {GCC, ":"},
    {"gcc -O0 -gdwarf-4 -no-pie", ":"},
    {"gcc -O2 -gdwarf-3 -static", ":"},
    {GCC " -gdwarf64 -fuse-ld=mold", ":"},
    {GCC " -flto", ":"},
    {GCC DISCARD, ":"},
    {GCC " -gsplit-dwarf", ":"},
    {"gcc -O2 -gdwarf-4 -gsplit-dwarf", ":"},
    {"clang -O2 -g", ":"},
    {"clang -O2 -gdwarf-4 -fuse-ld=lld" DISCARD, ":"},
    {"clang -O2 -g -gsplit-dwarf", ":"},
    {"clang -O2 -g --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -Wl,-e,main", ":"},
    {"clang -O2 -g --target=i386-linux-gnu -fuse-ld=lld -nostdlib -Wl,-e,main -gz", ":"},
    {GCC, "objcopy --compress-debug-sections=zlib shop"},
    {GCC, "objcopy --compress-debug-sections=zlib-gnu shop"},
    {GCC, "objcopy --compress-debug-sections=zstd shop"},
    {GCC, SPLIT LINK("shop.debug")},
    {GCC, SPLIT " && mkdir .debug && mv shop.debug .debug/shop" LINK(".debug/shop")},
    {GCC " -Wl,--build-id=none -fuse-ld=lld", SPLIT LINK("shop.debug")},
    {GCC, SPLIT " && mkdir -p symbols/a/b && mv shop.debug symbols/a/b/any-name"},
    {GCC, "cp shop twin && dwz -m common -M common shop twin && test -f common"},
    {GCC, "cp shop twin && dwz -m common -M $PWD/common shop twin && "
          "objcopy --compress-debug-sections common && " SPLIT LINK("shop.debug")},
};

TEST_LOOP(every_build_gives_the_same_frames, G_N_ELEMENTS(whole))
{
    build_shop(whole[_i].build);
    run_ok("mkdir -p symbols; %s", whole[_i].then);
    const char *const folders[] = {format("%s/symbols", scratch()), nullptr};
    struct bench *bench = bench_start(&(struct symbol_options){.folders = folders});
    struct module *shop = bench_open("shop");
    ck_assert_str_eq(describe_probe(bench, shop, 1), SHOP_STACK);
    ck_assert_str_eq(describe_probe(bench, shop, 2), "shop::checkout:410");
    ck_assert_str_eq(describe_probe(bench, shop, 3), "private_work:500");
    for (uint32_t i = 0; i < bench->profile->functions.count; i++)
        ck_assert_str_eq(bench->profile->functions.rows[i].file,
                         format("%s/symbol/shop.cc", g_getenv("FIXTURES")));
    ck_assert_str_eq(notes_text(bench->notes), "");
}

static const struct {
    const char *build, *then, *note;
} symbols_only[] = {
    {GCC, "strip --strip-debug shop", nullptr},
    {GCC,
     "objcopy --only-keep-debug shop mini && strip --strip-debug mini && xz mini && strip shop && "
     "objcopy --add-section .gnu_debugdata=mini.xz shop",
     nullptr},
    {GCC, "objcopy --compress-debug-sections shop && " OVERWRITE_INFO(0), "neither zlib nor zstd"},
    {GCC, "objcopy --compress-debug-sections shop && " OVERWRITE_INFO(30),
     ".debug_info is damaged"},
    {GCC, "cp shop twin && dwz -m common -M common shop twin && rm common && mkfifo common",
     "depends on common"},
    {GCC,
     "cp shop twin && dwz -m common -M $PWD/common shop twin && rm common && mkfifo common && "
     "objcopy --rename-section .gnu_debugaltlink=.zgnu_debugaltlink shop",
     "link to a dwz file"},
    {GCC, "cp shop twin && dwz -m common -M common shop twin && " LINK_TO_FIFO("common"),
     "further file"},
};

TEST_LOOP(unreadable_dwarf_leaves_the_symbols_and_one_note, G_N_ELEMENTS(symbols_only))
{
    build_shop(symbols_only[_i].build);
    run_ok("%s", symbols_only[_i].then);
    struct bench *bench = bench_start(nullptr);
    struct module *shop = bench_open("shop");
    ck_assert_str_eq(describe_probe(bench, shop, 1), "shop::checkout");
    ck_assert_str_eq(describe_probe(bench, shop, 3), "private_work");
    const char *notes = notes_text(bench->notes), *note = symbols_only[_i].note;
    assert_contains(notes, note ? note : "");
    ck_assert_ptr_eq(strchr(notes, '\n'), note ? notes + strlen(notes) - 1 : nullptr);
}

TEST_LOOP(minimal_debug_information_has_the_same_calls, 2)
{
    build_shop(_i ? "clang -O2 -g1" : "gcc -O2 -g1");
    const char *text = describe_probe(bench_start(nullptr), bench_open("shop"), 1);
    const char *pattern =
        "^shop::checkout:400;[^;]*total:300;[^;]*price[^;]*:200;[^;]*round_up:100$";
    ck_assert_msg(g_regex_match_simple(pattern, text, 0, 0), "%s", text);
}

TEST(a_missing_dwo_file_leaves_symbols_and_a_note)
{
    run_ok(GCC " -gsplit-dwarf " SHOP_SOURCE " -o shop && "
               "for dwo in *.dwo; do rm $dwo; mkfifo $dwo; done");
    struct bench *bench = bench_start(nullptr);
    ck_assert_str_eq(describe_probe(bench, bench_open("shop"), 2), "shop::checkout:410");
    assert_contains(notes_text(bench->notes), ".dwo");
}

/* A plain open would wait for the lease to end. */
TEST(a_dwo_file_that_does_not_open_is_given_up)
{
    const char *name =
        run_ok(GCC " -gsplit-dwarf " SHOP_SOURCE " -o shop && printf %%s $PWD/*.dwo");
    scoped_fd int held = open(name, O_RDONLY);
    signal(SIGIO, SIG_IGN);
    if (fcntl(held, F_SETLEASE, F_WRLCK) != 0)
        skip("this file system has no leases");
    struct bench *bench = bench_start(nullptr);
    ck_assert_str_eq(describe_probe(bench, bench_open("shop"), 2), "shop::checkout:410");
    assert_contains(notes_text(bench->notes), ".dwo");
}

TEST(units_without_aranges_are_found_beside_those_with)
{
    run_ok("echo 'int other(void) { return 1; }' | gcc -g -xc -c - -o other.o && "
           "clang -O2 -g other.o " SHOP_SOURCE " -o shop");
    ck_assert_str_eq(describe_probe(bench_start(nullptr), bench_open("shop"), 1), SHOP_STACK);
}

TEST_LOOP(lambdas_are_whole_and_distinct, 2)
{
    build_shop(_i ? "clang -O2 -g" : GCC);
    struct bench *bench = bench_start(&(struct symbol_options){.no_lines = true});
    struct module *shop = bench_open("shop");
    const char *first = describe_probe(bench, shop, 4), *second = describe_probe(bench, shop, 5);
    const char *nested = describe_probe(bench, shop, 6);
    ck_assert_msg(
        g_regex_match_simple("^with_lambdas;with_lambdas.*::operator\\(\\)$", first, 0, 0), "%s",
        first);
    ck_assert_msg(g_regex_match_simple("^with_lambdas[^;]*::operator\\(\\)$", second, 0, 0), "%s",
                  second);
    ck_assert_str_ne(strchr(first, ';') + 1, second);
    assert_contains(nested, format("%s;with_lambdas", second));
}

static const char *modern(void)
{
    return fixture("modern", "g++ -std=c++23 -O2 -g -Wl,--build-id symbol/modern.cc -o $OUT");
}

TEST_LOOP(what_the_demangler_cannot_read_is_named_all_the_same, 2)
{
    struct bench *bench = bench_start(&(struct symbol_options){.no_lines = true, .signatures = _i});
    struct module *program = bench_open(modern());
    const char *const stacks[] = {"^shop::pack<int>[^;]*;shop::weigh<int>[^;]*$",
                                  "^shop::ship<int>[^;]*$", "^shop::bill<int>[^;]*$"};
    for (uint32_t i = 0; i < G_N_ELEMENTS(stacks); i++) {
        const char *text = describe_probe(bench, program, i + 1);
        ck_assert_msg(g_regex_match_simple(stacks[i], text, 0, 0), "%s", text);
    }
}

TEST(a_half_read_name_is_completed_later)
{
    run_ok("mkdir symbols; cp %s symbols; strip --strip-debug symbols/modern -o modern", modern());
    struct bench *bench = bench_start(nullptr);
    assert_contains(describe_probe(bench, bench_open("modern"), 1), "shop::pack<");
    const char *const folders[] = {format("%s/symbols", scratch()), nullptr};
    symbolize_saved_profile(
        bench->profile, &(struct symbol_options){.folders = folders, .no_lines = true}, nullptr);
    ck_assert_str_eq(location_text(bench->profile, 0), "shop::pack<int>;shop::weigh<int>");
}

TEST(options_choose_the_detail)
{
    build_shop(GCC);
    struct module *shop = bench_open("shop");
    struct bench *bench =
        bench_start(&(struct symbol_options){.no_dwarf = true, .signatures = true});
    ck_assert_str_eq(describe_probe(bench, shop, 1), "shop::checkout(int)");
    bench = bench_start(&(struct symbol_options){.no_lines = true});
    ck_assert_str_eq(describe_probe(bench, shop, 1),
                     "shop::checkout;shop::cart::total;shop::cart::price<7>;"
                     "shop::(anonymous namespace)::round_up");
}

TEST_LOOP(another_builds_debug_file_is_refused, 2)
{
    build_shop("clang -O2 -g");
    run_ok("objcopy --only-keep-debug shop other.debug");
    build_shop(_i ? GCC " -Wl,--build-id=none -fuse-ld=lld" : GCC);
    run_ok(SPLIT LINK("shop.debug") " && mv other.debug shop.debug");
    struct bench *bench = bench_start(nullptr);
    assert_contains(describe_probe(bench, bench_open("shop"), 1), "shop+0x");
    assert_contains(notes_text(bench->notes), "warning: ignored the debug file");
}

TEST(a_file_cut_short_keeps_earlier_names_and_then_gives_offsets)
{
    build_shop(GCC);
    struct bench *bench = bench_start(nullptr);
    struct module *shop = bench_open("shop");
    const uint64_t early = probe(shop, 1), late = probe(shop, 3);
    ck_assert_str_eq(describe(bench, shop, early), SHOP_STACK);
    run_ok("truncate -s 100 shop");
    ck_assert_str_eq(describe(bench, shop, late), format("shop+0x%" PRIx64, late));
    ck_assert_str_eq(describe(bench, shop, early), SHOP_STACK);
    assert_contains(notes_text(bench->notes), "changed while in use");
}

TEST(damage_anywhere_still_gives_every_address_a_frame)
{
    build_shop(GCC);
    const uint64_t first = probe(bench_open("shop"), 1) - 256;
    const char *path = format("%s/damaged", scratch());
    g_autofree char *intact = nullptr;
    size_t size = 0;
    ck_assert(g_file_get_contents(format("%s/shop", scratch()), &intact, &size, nullptr));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 200; round++) {
        g_autofree char *bytes = g_memdup2(intact, size);
        for (int i = 0; i < 30; i++)
            bytes[g_rand_int_range(random, 64, (int)size)] = (char)g_rand_int(random);
        unlink(path);
        ck_assert(g_file_set_contents_full(path, bytes, (gssize)size, 0, 0644, nullptr));
        struct module *module = module_open(path);
        struct bench *bench = bench_start(nullptr);
        for (uint64_t address = first; address < first + 512; address++)
            symbolizer_locate(bench->symbolizer, &(struct frame){module, address}, 0);
        symbolizer_resolve(bench->symbolizer, true);
        uint32_t without_frames = 0;
        for (uint32_t i = 0; i < bench->profile->locations.count; i++)
            without_frames += !bench->profile->locations.rows[i].line_count;
        ck_assert_uint_eq(without_frames, 0);
        module_unref(module);
    }
}

TEST(a_saved_profile_gets_its_names_later)
{
    build_shop(GCC);
    run_ok(
        "mkdir -p symbols/deep && objcopy --only-keep-debug shop symbols/deep/x && strip shop && "
        "cp shop symbols/stripped && mkfifo symbols/fifo && echo text > symbols/readme");
    struct bench *bench = bench_start(nullptr);
    assert_contains(describe_probe(bench, bench_open("shop"), 1), "shop+0x");

    const char *folders[] = {format("%s/symbols/absent", scratch()), nullptr};
    symbolize_saved_profile(bench->profile, &(struct symbol_options){.folders = folders},
                            bench->notes);
    assert_contains(notes_text(bench->notes), "found no symbols for");
    folders[0] = format("%s/symbols", scratch());
    for (int pass = 0; pass < 2; pass++) {
        struct bench *fresh = bench_start(nullptr);
        describe_probe(fresh, bench_open("shop"), 1);
        symbolize_saved_profile(fresh->profile, &(struct symbol_options){.folders = folders},
                                nullptr);
        ck_assert_str_eq(location_text(fresh->profile, 0), SHOP_STACK);
        run_ok("rm -f symbols/stripped");
    }
}

TEST(a_new_profile_starts_afresh)
{
    build_shop(GCC);
    struct bench *bench = bench_start(nullptr);
    struct module *shop = bench_open("shop");
    describe_probe(bench, shop, 2);
    describe_probe(bench, shop, 1);
    describe_probe(bench, shop, 1);
    ck_assert_uint_eq(bench->profile->locations.count, 2);
    for (int profiles = 1; profiles <= 2; profiles++) {
        for (int i = 0; i < profiles; i++) {
            profile_destroy(bench->profile);
            bench->profile = profile_create(MODE_CPU);
            symbolizer_begin(bench->symbolizer, bench->profile);
        }
        ck_assert_str_eq(describe_probe(bench, shop, 1), SHOP_STACK);
        ck_assert_uint_eq(bench->profile->locations.count, 1);
    }
}
