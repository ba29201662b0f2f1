/* errbar's unwinder and libunwind on the same samples of real programs. */
#include "support/test.h"
#include "support/tracee.h"

static const struct {
    const char *program, *arguments;
} programs[] = {
    {"sqlite3",
     ":memory: 'with recursive n(i) as (select 1 union all select i + 1 from n limit 9000000) "
     "select count(distinct hex(i * 7919)) from n'"},
    {"/usr/bin/python3", "-c 'import json, re\nwhile 1: re.sub(\"1+\", str, "
                         "json.dumps(sorted(map(str, range(999)))))'"},
    {"g++", "-quiet -O2 -fpreprocessed big.ii -o big.s"},
#ifndef __aarch64__ /* where libunwind believes the CFI of clang 14's prologues */
    {"clang++", "-O2 -S big.cc"},
#endif
};

struct tally {
    unsigned samples, whole, agreed;
};

static bool is_prefix(struct unwind_result part, struct unwind_result whole)
{
    return part.count <= whole.count &&
           memcmp(part.frames, whole.frames, part.count * sizeof *part.frames) == 0;
}

/* libunwind may stop early, where there is no CFI or a register's slot is below sp. It may never
 * find another frame, or go further. */
static void compare(struct unwind_result ours, struct unwind_result theirs, struct tally *tally)
{
    ck_assert_msg(is_prefix(theirs, ours), "errbar: %s (end %d)\nlibunwind: %s (end %d)",
                  frames_text(ours.frames, ours.count), ours.end,
                  frames_text(theirs.frames, theirs.count), theirs.end);
    tally->samples++;
    tally->whole += ours.end == UNWIND_ROOT || ours.end == UNWIND_DEEP;
    tally->agreed += theirs.count == ours.count;
}

TEST_LOOP(libunwind_finds_the_same_frames, G_N_ELEMENTS(programs))
{
    const char *program = programs[_i].program;
    need_program(program);
    write_file(
        "big.cc",
        "#include <regex>\nbool f(char *s) { return std::regex_match(s, std::regex(s)); }\n");
    /* Only the driver knows where the headers are. */
    if (g_str_equal(program, "g++"))
        program = g_strchomp(run_ok("g++ -E big.cc -o big.ii && g++ -print-prog-name=cc1plus"));
    struct tracee *tracee = tracee_start(format("%s %s", program, programs[_i].arguments));
    struct unwinder *ours = unwinder_create(UNWIND_AUTO),
                    *theirs = unwinder_create(UNWIND_LIBUNWIND);
    struct tally tally = {};
    while (tally.samples < 120 && tracee_run_for(tracee, 700)) {
        struct unwind_input input = tracee_sample(tracee);
        compare(unwinder_walk(ours, &input), unwinder_walk(theirs, &input), &tally);
    }
    unwinder_destroy(ours);
    unwinder_destroy(theirs);
    tracee_end(tracee);
    ck_assert_uint_ge(tally.samples, 20);
    ck_assert_uint_ge(tally.whole, tally.samples * 98 / 100);
    ck_assert_uint_ge(tally.agreed, tally.samples * 90 / 100);
}
