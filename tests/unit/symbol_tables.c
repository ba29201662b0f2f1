/* Names that need no DWARF: symbols, stubs, unwind tables, Go's table and the kernel's. */
#include "symbol_support.h"

#include "symbol/demangle.h"
#include "symbol/kernel.h"
#include "symbol/sections.h"

static char *build_library(const char *compiler)
{
    return fixture("library", "%s -fPIC -shared -nostdlib symbol/library.c -o $OUT", compiler);
}

TEST(aliases_and_labels_get_the_readable_name)
{
    struct bench *bench = bench_start(nullptr);
    struct module *library = bench_open(build_library("gcc -fno-toplevel-reorder"));
    ck_assert_str_eq(describe_probe(bench, library, 1), "allocate");
    ck_assert_str_eq(describe_probe(bench, library, 2), "label");
    ck_assert_str_eq(describe_probe(bench, library, 3), "hidden");
    ck_assert_str_eq(describe(bench, nullptr, 0x1234), "[unknown]");
}

TEST_LOOP(stripped_code_is_one_frame_for_each_function, 2)
{
    const char *path = build_library(_i ? "gcc -fno-toplevel-reorder -Wl,--no-eh-frame-hdr"
                                        : "gcc -fno-toplevel-reorder");
    const char *expected = run_ok("strip %s -o library && printf library+0x%%x 0x$(nm %s | awk '$3 "
                                  "== \"hidden\" {print $1}')",
                                  path, path);
    struct bench *bench = bench_start(nullptr);
    struct module *library = bench_open("library");
    ck_assert_str_eq(describe_probe(bench, library, 1), "allocate");
    ck_assert_str_eq(describe_probe(bench, library, 3), expected);
    ck_assert_str_eq(describe_probe(bench, library, 4), expected);
}

/* Where the call instruction at an address goes. */
static uint64_t call_target(const struct module *module, uint64_t address, bool is_arm64)
{
    const struct section text = section_named(module->names_elf, ".text");
    const uint32_t word = u32_at(section_bytes(&text), address - text.header.sh_addr + !is_arm64);
    return address + (uint64_t)(is_arm64 ? (int32_t)(word << 6) / 16 : (int32_t)word + 5);
}

#define ARM64 "clang --target=aarch64-linux-gnu -fuse-ld="
static const char *const linkers[] = {
    "gcc",
    "gcc -Wl,-z,now",
    "gcc -fcf-protection -Wl,-z,ibtplt",
    "gcc -fuse-ld=gold",
    "gcc -fuse-ld=lld",
    "gcc -fuse-ld=mold",
    "clang --target=x86_64-linux-gnu -fuse-ld=lld -Wl,-z,force-ibt",
    "clang --target=i386-linux-gnu -fuse-ld=lld",
    "clang --target=i386-linux-gnu -fuse-ld=mold",
    ARM64 "lld",
    ARM64 "lld -Wl,-z,force-bti,-z,pac-plt",
    ARM64 "mold",
#ifdef __x86_64__
    "gcc -m32",
    "gcc -m32 -fcf-protection -Wl,-z,ibtplt",
#endif
};

TEST_LOOP(stubs_are_named_after_their_targets, G_N_ELEMENTS(linkers))
{
    struct bench *bench = bench_start(nullptr);
    struct module *library = bench_open(build_library(linkers[_i]));
    GElf_Ehdr header;
    const bool is_arm64 = gelf_getehdr(library->names_elf, &header)->e_machine == EM_AARCH64;
    const char *const names[] = {"first", "second", "address_taken", "shop::pay", "chosen"};
    for (uint32_t i = 0; i < G_N_ELEMENTS(names); i++) {
        const uint64_t stub = call_target(library, probe(library, 5 + i), is_arm64);
        for (uint64_t offset = 0; offset < (is_arm64 ? 16 : 8); offset++)
            ck_assert_str_eq(describe(bench, library, stub + offset), format("%s@plt", names[i]));
    }
}

TEST(a_stripped_go_binary_has_names)
{
    need_program("go");
    const char *path =
        fixture("small", "GOCACHE=$OUT.cache go build -ldflags='-s -w' -o $OUT symbol/small.go");
    const uint64_t address = g_ascii_strtoull(run("%s", path).err, nullptr, 10);
    ck_assert_str_eq(describe(bench_start(nullptr), bench_open(path), address),
                     "main.(*cart).cold");
}

static const char *const demangled[][2] = {
    {"malloc@@GLIBC_2.2.5", "malloc"},
    {"parse.isra.0.cold", "parse"},
    {"parse.constprop.0", "parse"},
    {"worker._omp_fn.0", "worker._omp_fn.0"},
    {"runtime.partition", "runtime.partition"},
    {"_Znonsense", "_Znonsense"},
    {"_ZN4shop3payEi.part.0", "shop::pay"},
    {"_ZNK4shop4cartclEi", "shop::cart::operator()"},
    {"_ZN12_GLOBAL__N_14spinEv", "(anonymous namespace)::spin"},
    {"_Z4spinIL5color1EEvv", "spin<(color)1>"},
    {"_ZZ4mainENKUliE0_clEi", "main::{lambda(int)#2}::operator()"},
    {"_ZN2v88internal19FastJsonStringifierIhE18AppendStringScalarIhQeqstTL0__Lm1EEEbPKT_m",
     "v8::internal::FastJsonStringifier<unsigned char>::AppendStringScalar<unsigned char>"},
    {"_Z3payI5QueueI2IQEQ$", "pay<Queue<IQ> >"},
    {"_ZZ3payIiQ$EvvENKUlvE_clEv", "_ZZ3payIiQ$EvvENKUlvE_clEv"},
    {"_ZN4shop3pay17h0123456789abcdefE.llvm.42", "shop::pay"},
    {"_ZN40_$LT$shop..Cart$u20$as$u20$shop..Pay$GT$3pay17h0123456789abcdefE",
     "<shop::Cart as shop::Pay>::pay"},
    {"_RNCNvCs1234_4shop4main0B3_.llvm.42", "shop::main::{closure#0}"},
};

TEST(symbols_become_readable_names)
{
    g_autoptr(GString) name = g_string_new(nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(demangled); i++) {
        demangle(name, demangled[i][0], false);
        ck_assert_str_eq(name->str, demangled[i][1]);
    }
}

TEST(unreadable_parameters_cost_only_the_signature)
{
    g_autoptr(GString) name = g_string_new(nullptr);
    ck_assert(demangle(name, "_ZN4shop3payE$", true));
    ck_assert_str_eq(name->str, "shop::pay");
}

TEST(unreadable_template_arguments_are_left_out_and_stay_distinct)
{
    g_autoptr(GString) one = g_string_new(nullptr);
    g_autoptr(GString) other = g_string_new(nullptr);
    ck_assert(!demangle(one, "_ZN4shop3payIiTk$cEEvv", false));
    ck_assert(!demangle(other, "_ZN4shop3payIiTk$lEEvv", false));
    ck_assert(g_str_has_prefix(one->str, "shop::pay<int, ...>#"));
    ck_assert_str_ne(one->str, other->str);
}

/* spin<P<P<...>, P<...>>, last>, whose text doubles with each level. */
static char *nested_symbol(int depth, char last)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    char *type = format("IiiE");
    for (int level = 1; level < depth; level++)
        type = format("IS0_%sS%c_E", type, digits[level]);
    return format("_Z4spinI1P%s%cEvv", type, last);
}

TEST(huge_names_are_bounded_and_stay_distinct)
{
    g_autoptr(GString) one = g_string_new(nullptr);
    g_autoptr(GString) other = g_string_new(nullptr);
    demangle(one, nested_symbol(2, 'c'), false);
    ck_assert_str_eq(one->str, "spin<P<P<int, int>, P<int, int> >, char>");
    for (int depth = 10; depth <= 35; depth += 5) {
        demangle(one, nested_symbol(depth, 'c'), false);
        demangle(other, nested_symbol(depth, 'l'), false);
        ck_assert(g_str_has_prefix(one->str, "spin<P<P<"));
        ck_assert_uint_le(one->len, 1024);
        ck_assert_str_ne(one->str, other->str);
    }
    demangle(one, format("_ZN2001x%02000d4spinEv", 0), false);
    assert_contains(one->str, "0::spin#");
    ck_assert_uint_le(one->len, 1024);
}

TEST(kallsyms_names_the_kernel_and_its_unsorted_modules)
{
    const char *path = write_file("kallsyms", "0000000000000000 A fixed_percpu_data\n"
                                              "ffffffff81000000 T first\n"
                                              "ffffffff81000000 T _stext\n"
                                              "ffffffff81000100 t second\n"
                                              "ffffffff81000200 T _etext\n"
                                              "ffffffff82000000 D data\n"
                                              "ffffffffc0003000 t late\t[disk]\n"
                                              "ffffffffc0001000 t early\t[disk]\n");
    struct kernel_names *names = kernel_names_create(path, nullptr);
    ck_assert_str_eq(kernel_name(names, 0xffffffff81000010), "first");
    ck_assert_str_eq(kernel_name(names, 0xffffffff81000100), "second");
    ck_assert_ptr_null(kernel_name(names, 0xffffffff81000210));
    ck_assert_str_eq(kernel_name(names, 0xffffffffc0001010), "early");
    ck_assert_str_eq(kernel_name(names, 0xffffffffc0003010), "late");
    ck_assert_ptr_null(kernel_name(names, 0xffffffffd0000000));
    kernel_names_destroy(names);
}

TEST(hidden_kallsyms_gives_one_hint)
{
    struct notes *notes = bench_start(nullptr)->notes;
    struct kernel_names *names = kernel_names_create(
        write_file("kallsyms", "0000000000000000 T first\n0000000000000000 T second\n"), notes);
    ck_assert_ptr_null(kernel_name(names, 0xffffffff81000010));
    assert_contains(notes_text(notes), "kptr_restrict");
    kernel_names_destroy(names);
}

TEST(the_running_kernel_names_its_scheduler)
{
    const uint64_t address =
        g_ascii_strtoull(run("grep -m1 ' T schedule$' /proc/kallsyms").out, nullptr, 16);
    if (!address)
        skip("/proc/kallsyms hides its addresses from this user");
    struct module *kernel = module_create_kernel();
    struct bench *bench = bench_start(nullptr);
    ck_assert_str_eq(describe(bench, kernel, address + 4), "schedule");
    ck_assert_str_eq(describe(bench, kernel, 0x1000), "[kernel]");
    ck_assert_int_eq(bench->profile->functions.rows[0].kind, CODE_KERNEL);
    module_unref(kernel);
}

TEST(thousands_of_files_that_are_no_longer_in_use_are_closed)
{
    build_shop("g++ -O1");
    struct bench *bench = bench_start(&(struct symbol_options){.no_dwarf = true});
    const uint64_t address = probe(bench_open("shop"), 1);
    const char *expected = describe(bench, bench_open("shop"), address);
    const char *path = format("%s/shop", scratch());
    uint32_t location = NO_ID;
    for (int i = 0; i < 5000; i++) {
        struct module *module = module_open(path);
        location = symbolizer_locate(bench->symbolizer, &(struct frame){module, address}, 0);
        if (i > 4500)
            symbolizer_retire(bench->symbolizer, module);
        module_unref(module);
    }
    ck_assert_str_eq(location_text(bench->profile, location), expected);
    ck_assert_int_le(g_ascii_strtoll(run_ok("grep -c /shop /proc/%d/maps", getpid()), nullptr, 10),
                     2 * 4510);
}
