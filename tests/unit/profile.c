#include "support/test.h"

#include <errbar/profile.h>

TEST(equal_stacks_share_a_row)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    for (int pass = 0; pass < 2; pass++) {
        uint32_t stack = NO_ID;
        for (uint32_t depth = 0; depth < 10000; depth++)
            stack = profile_stack(profile, stack, depth % 7);
        ck_assert_uint_eq(stack, 9999);
    }
    ck_assert_uint_eq(profile->stacks.count, 10000);
}

TEST(strings_lose_control_bytes_and_broken_characters)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    ck_assert_str_eq(profile_string(profile, "a\033[1m\n\xc2\x9b é\xc3"), "a?[1m?? é\uFFFD");
    ck_assert_ptr_eq(profile_string(profile, "a\n"), profile_string(profile, "a?"));
}

TEST(slices_merge_in_pairs_and_keep_every_sample)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    const uint32_t run = profile_add_run(profile);
    profile->runs.rows[run].slice_ns = 10;
    for (uint64_t time = 0; time < 2560; time++) {
        const struct sample_key key = {.slice = profile_slice_at(profile, run, time)};
        profile_add_sample(profile,
                           &(struct profile_sample){.key = key, .tally = tally_at_period(1, 5)});
    }
    ck_assert_int_eq(profile->runs.rows[run].slice_ns, 40);
    ck_assert_uint_eq(profile->samples.count, PROFILE_MAX_SLICES);
    for (uint32_t i = 0; i < profile->samples.count; i++)
        ck_assert_uint_eq(profile->samples.rows[i].tally.weight, 200);
}
