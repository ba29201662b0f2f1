#include "pprof/gzip.h"
#include "support/profiles.h"
#include "support/test.h"

#include <errbar/pprof.h>

#include <pprof.pb-c.h>

static GBytes *file_bytes(const char *path)
{
    char *bytes;
    size_t size;
    ck_assert(g_file_get_contents(path, &bytes, &size, nullptr));
    return g_bytes_new_take(bytes, size);
}

static struct profile *load(const char *path)
{
    g_autoptr(GBytes) bytes = file_bytes(path);
    g_autoptr(GError) error = nullptr;
    struct profile *profile =
        pprof_read(g_bytes_get_data(bytes, nullptr), g_bytes_get_size(bytes), nullptr, &error);
    ck_assert_msg(profile, "%s", error ? error->message : "");
    return profile;
}

/* The error's message, or "" if the bytes are read. */
static char *refusal(const void *bytes, size_t size)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(Profile) profile = pprof_read(bytes, size, nullptr, &error);
    ck_assert(!profile != !error);
    return format("%s", error ? error->message : "");
}

static GByteArray *unpacked(const struct profile *profile)
{
    g_autoptr(GBytes) file = file_bytes(save_profile(profile, "saved"));
    return g_bytes_unref_to_array(
        gzip_unpack(g_bytes_get_data(file, nullptr), g_bytes_get_size(file), nullptr));
}

TEST_LOOP(saving_and_loading_changes_nothing, MODE_COUNT)
{
    for (uint32_t seed = 0; seed < 8; seed++) {
        g_autoptr(Profile) profile = random_profile(seed, (enum profile_mode)_i, seed * 15);
        if (_i == MODE_CPU && seed % 2)
            profile->event = profile_string(profile, "page-faults");
        g_autoptr(Profile) loaded = load(save_profile(profile, "saved"));
        ck_assert(g_str_equal(describe_profile(loaded), describe_profile(profile)));
    }
}

static char *merged_in_order(enum profile_mode mode, const char *seeds)
{
    g_autoptr(Profile) sum = profile_create(mode);
    uint64_t weight = 0;
    for (; *seeds; seeds++) {
        g_autoptr(Profile) part = random_profile((uint32_t)*seeds, mode, 40);
        for (uint32_t i = 0; i < part->samples.count; i++)
            weight += part->samples.rows[i].tally.weight;
        ck_assert(profile_merge(sum, part, nullptr));
    }
    for (uint32_t i = 0; i < sum->samples.count; i++)
        weight -= sum->samples.rows[i].tally.weight;
    ck_assert_uint_eq(weight, 0);
    return describe_profile(sum);
}

TEST_LOOP(merging_ignores_order_and_loses_nothing, MODE_COUNT)
{
    const enum profile_mode mode = (enum profile_mode)_i;
    g_autoptr(Profile) alone = random_profile('a', mode, 40);
    ck_assert(g_str_equal(merged_in_order(mode, "a"), describe_profile(alone)));
    ck_assert(g_str_equal(merged_in_order(mode, "abc"), merged_in_order(mode, "cab")));
    ck_assert(g_str_equal(merged_in_order(mode, "abc"), merged_in_order(mode, "bac")));
}

TEST(recordings_of_one_program_share_their_stacks)
{
    g_autoptr(Profile) sum = random_profile(1, MODE_CPU, 50);
    g_autoptr(Profile) again = random_profile(1, MODE_CPU, 50);
    const uint32_t stacks = sum->stacks.count;
    ck_assert(profile_merge(sum, again, nullptr));
    ck_assert_uint_eq(sum->stacks.count, stacks);
    ck_assert_uint_eq(sum->runs.count, 2 * again->runs.count);
}

TEST(unlike_profiles_do_not_merge)
{
    g_autoptr(Profile) cpu = random_profile(1, MODE_CPU, 5);
    g_autoptr(Profile) wall = random_profile(1, MODE_WALL, 5);
    g_autoptr(Profile) other = random_profile(1, MODE_CPU, 5);
    g_autoptr(GError) error = nullptr;
    ck_assert(!profile_merge(cpu, wall, &error));
    assert_contains(error->message, "cpu and wall");
    other->runs.rows[0].period = UNKNOWN;
    ck_assert(!profile_merge(cpu, other, nullptr));
    other->runs.rows[0].period = 1;
    other->event = profile_string(other, "cycles");
    ck_assert(!profile_merge(cpu, other, nullptr));
}

static char *refusal_with(const char *from, const char *to)
{
    g_autoptr(Profile) profile = random_profile(1, MODE_WALL, 30);
    g_autoptr(GByteArray) bytes = unpacked(profile);
    void *found = memmem(bytes->data, bytes->len, from, strlen(from));
    ck_assert_ptr_nonnull(found);
    memcpy(found, to, strlen(from)); // NOLINT(bugprone-not-null-terminated-result)
    return refusal(bytes->data, bytes->len);
}

TEST(unknown_keys_pass_and_a_newer_version_is_refused)
{
    ck_assert_str_eq(refusal_with("lost=", "next="), "");
    ck_assert_str_eq(refusal_with("slice", "extra"), "");
    assert_contains(refusal_with("format=1", "format=2"), "use a newer errbar");
    assert_contains(refusal_with("mode=wall", "mode=well"), "unknown mode 'well'");
    assert_contains(refusal_with("slice_ns=1", "slice_ns=-"), "slice_ns is '-6000000'");
    assert_contains(refusal_with("run=1", "run=2"), "run 1 is missing");
}

TEST(damage_gets_an_error)
{
    g_autoptr(Profile) profile = random_profile(2, MODE_WALL, 10);
    g_autoptr(GByteArray) file = g_bytes_unref_to_array(file_bytes(save_profile(profile, "saved")));
    assert_contains(refusal(file->data, file->len - 1), "cut short");
    file->data[file->len - 6] ^= 1;
    assert_contains(refusal(file->data, file->len), "incorrect data check");
    assert_contains(refusal("", 0), "not a pprof profile");
    assert_contains(refusal("main;work 12\n", 13), "not a pprof profile");

    g_autoptr(GByteArray) bytes = unpacked(profile);
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    int refused = 0;
    for (int i = 0; i < 500; i++) {
        uint8_t *byte = &bytes->data[g_rand_int(dice) % bytes->len];
        const uint8_t before = *byte;
        *byte = (uint8_t)g_rand_int(dice);
        refused += *refusal(bytes->data, bytes->len) != '\0';
        *byte = before;
    }
    ck_assert_int_gt(refused, 100);
}

TEST(a_stack_past_the_depth_limit_is_refused)
{
    g_autoptr(Profile) profile = random_profile(1, MODE_CPU, 1);
    const uint32_t location = profile_named_location(profile, 0);
    struct sample_key *key = &profile->samples.rows[0].key;
    key->stack = NO_ID;
    for (int depth = 0; depth < PPROF_MAX_DEPTH; depth++)
        key->stack = profile_stack(profile, key->stack, location);
    profile_destroy(load(save_profile(profile, "deepest")));
    key->stack = profile_stack(profile, key->stack, location);
    g_autoptr(GByteArray) bytes = unpacked(profile);
    assert_contains(refusal(bytes->data, bytes->len), "deeper than the limit");
}

TEST(a_full_disk_is_reported)
{
    g_autoptr(Profile) profile = random_profile(1, MODE_CPU, 5);
    g_autoptr(GError) error = nullptr;
    FILE *full = fopen("/dev/full", "we");
    ck_assert(!pprof_write(profile, full, &error));
    assert_contains(error->message, "No space left");
    fclose(full);
}

/* Files of other tools: "type unit" pairs, the last for the period, and two rows of values. */
static const struct foreign {
    const char *types;
    int64_t period, rows[2][4];
    const char *expected;
} foreigners[] = {
    {"samples count cpu nanoseconds cpu nanoseconds", 10, {{3, 30}, {5, 50}}, "cpu '' 8 80 0"},
    {"cpu microseconds cpu milliseconds", 10, {{30000}, {50000}}, "cpu '' 8 80000000 0"},
    {"samples count cpu nanoseconds", 10, {{3}, {5}}, "cpu '' 8 80 0"},
    {"samples count none none", 0, {{3}, {5}}, "cpu '' 8 8 0"},
    /* Nothing in these shows how many samples there were. */
    {"cpu nanoseconds cpu nanoseconds", 10, {{30}, {55}}, "cpu '' 2 85 0"},
    {"cpu nanoseconds cpu nanoseconds", 1, {{3000}, {5000}}, "cpu '' 2 8000 0"},
    {"samples count cpu nanoseconds none none", 0, {{30, 30}, {50, 50}}, "cpu '' 2 80 0"},
    {"contentions count delay nanoseconds contentions count",
     1,
     {{100, 7000}, {200, 1000}},
     "cpu 'delay nanoseconds' 2 8000 0"},
    /* Three small objects, scaled up 8192.5 times, of which one lives; and two large ones. */
    {"alloc_objects count alloc_space bytes inuse_objects count inuse_space bytes space bytes",
     1 << 19,
     {{24577, 1572960, 8192, 524320}, {2, 1 << 26, 0, 0}},
     "alloc '' 5 68681824 524320"},
};

static GBytes *pack_foreign(const struct foreign *foreign)
{
    g_auto(GStrv) strings = g_strsplit(format(" %s", foreign->types), " ", -1);
    Pb__Profile file = PB__PROFILE__INIT;
    file.strings = strings;
    file.n_strings = g_strv_length(strings);
    Pb__ValueType types[5], *type_list[5];
    for (size_t i = 0; i < file.n_strings / 2; i++) {
        pb__value_type__init(type_list[i] = &types[i]);
        types[i].type = 2 * (int64_t)i + 1;
        types[i].unit = 2 * (int64_t)i + 2;
    }
    file.sample_types = type_list;
    file.n_sample_types = file.n_strings / 2 - 1;
    file.period_type = &types[file.n_sample_types];
    file.period = foreign->period;
    uint8_t packed[2][64], whole[512];
    ProtobufCBinaryData samples[2];
    for (size_t i = 0; i < 2; i++) {
        Pb__Sample sample = PB__SAMPLE__INIT;
        sample.values = (int64_t *)foreign->rows[i];
        sample.n_values = file.n_sample_types;
        samples[i] = (ProtobufCBinaryData){pb__sample__pack(&sample, packed[i]), packed[i]};
    }
    file.samples = samples;
    file.n_samples = 2;
    return g_bytes_new(whole, pb__profile__pack(&file, whole));
}

TEST_LOOP(other_tools_get_no_more_samples_than_they_show, G_N_ELEMENTS(foreigners))
{
    g_autoptr(GBytes) bytes = pack_foreign(&foreigners[_i]);
    size_t size;
    const void *data = g_bytes_get_data(bytes, &size);
    ck_assert(pprof_recognize(data, size));
    bool uncounted = false;
    g_autoptr(Profile) profile = pprof_read(data, size, &uncounted, nullptr);
    struct tally total = {};
    uint64_t live = 0;
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.rows[i];
        tally_add(&total, &sample->tally);
        live += profile->mode == MODE_ALLOC && !sample->key.freed ? sample->tally.weight : 0;
    }
    ck_assert_str_eq(format("%s '%s' %.0f %.0f %.0f", profile_mode_names[profile->mode],
                            profile->event, (double)total.hits, (double)total.weight, (double)live),
                     foreigners[_i].expected);
    ck_assert(uncounted == (total.hits == G_N_ELEMENTS(foreigners[_i].rows)));
    ck_assert_double_ge(total.variance * (double)total.hits,
                        (double)total.weight * (double)total.weight);
}

TEST(negative_and_overflowing_values_are_refused)
{
    const struct foreign bad[] = {
        {"samples count a b", 0, {{-1}, {1}}, "negative values"},
        {"samples count a b", 0, {{INT64_MAX}, {1}}, "more than 2^63"},
        {"cpu seconds a b", 0, {{INT64_MAX / 2}, {1}}, "out of range"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        g_autoptr(GBytes) bytes = pack_foreign(&bad[i]);
        assert_contains(refusal(g_bytes_get_data(bytes, nullptr), g_bytes_get_size(bytes)),
                        bad[i].expected);
    }
}
