/* Code keeps its name and its callers wherever it is linked, mapped or moved. */
#include "support/recording.h"

#define UNDER_RUN "^[^;]+;_start;[^ ]*;main;run;"

static const char *placed(const char *flags)
{
    need_sampling();
    return fixture("placed", "gcc -O2 %s record/placed.c -o $OUT", flags);
}

static const struct {
    const char *flags, *way;
} layouts[] = {
    {"-Wl,--section-start=apart=0x10000000", "plain"},
    {"-no-pie -fuse-ld=lld -Wl,--section-start=apart=0x10000000", "plain"},
    {"-fuse-ld=lld -Wl,--section-start=apart=0x10000000", "plain"},
    {"-Wl,--section-start=apart=0x10000000", "mapped-again"},
    {"-fuse-ld=lld", "mapped-again"},
    {"-fuse-ld=lld", "anonymous"},
    {"-fuse-ld=lld", "memfd"},
};

TEST_LOOP(each_mapping_goes_through_its_own_segment, G_N_ELEMENTS(layouts))
{
    const char *program = placed(layouts[_i].flags);
    become_ordinary_user();
    assert_samples(run_ok("errbar -- %s %s", program, layouts[_i].way), UNDER_RUN "hot", 60);
}

TEST(libraries_linked_at_one_address_stay_apart)
{
    need_sampling();
    const char *flags = AS_LIBRARY " -Wl,-Ttext-segment=0x20000000";
    const char *folded = run_ok("errbar -- %s memfds %s %s", work_program(),
                                plugin_built("alpha", flags), plugin_built("omega", flags));
    assert_samples(folded, "^work;_start;.*;run_plugin;alpha", 100);
    assert_samples(folded, "^work;_start;.*;run_plugin;omega", 100);
}

TEST(a_program_with_no_usable_section_table_keeps_its_stacks)
{
    run_ok("cp %s app; printf '\\377\\377\\377\\177' | dd of=app bs=1 seek=40 conv=notrunc",
           placed("-fuse-ld=lld"));
    const char *folded = run_ok("errbar -- ./app plain");
    assert_samples(folded, "^app;app\\+0x[^;]*;[^ ]*;app\\+0x[^;]*;app\\+0x[^;]*$", 60);
}

TEST(folded_functions_get_the_same_name_whichever_was_called)
{
    need_sampling();
    write_file("twins.c", "#include \"record/burn.h\"\n"
                          "FRAME void left(void) { burn(60); }\n"
                          "FRAME void right(void) { burn(60); }\n"
                          "int main(int argc) { (argc > 1 ? left : right)(); return 0; }\n");
    const char *folded = run_ok(
        "gcc -O2 -I$FIXTURES -ffunction-sections -fuse-ld=lld -Wl,--icf=all twins.c -o twins "
        "&& errbar -- sh -c './twins; ./twins left'");
    assert_samples(folded, ";main;left", 80);
    assert_lacks(folded, "right");
}

TEST(any_thread_name_is_one_frame_of_valid_text)
{
    const char *folded =
        run_ok("errbar --threads -- %s named $'a;b\\n\\e<&> 1 \\xe2\\x82'", placed("-fuse-ld=lld"));
    ck_assert(g_utf8_validate(folded, -1, nullptr));
    assert_lacks(folded, "\033");
    assert_samples(folded, "^a:b[^;]*<&>[^;]*;a:b[^;]*;_start;.*;main;run;hot", 60);
}
