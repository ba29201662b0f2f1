#include <errbar/index.h>
#include <errbar/profile.h>

const char *const profile_mode_names[MODE_COUNT] = {"cpu", "wall", "off", "lock", "alloc"};
const char *const thread_state_names[STATE_COUNT] = {"running", "runnable", "lock", "cond", "io",
                                                     "net",     "sleep",    "idle", "other"};

struct profile_indexes {
    GStringChunk *text;
    GHashTable *strings;
    struct row_index modules, functions, stacks, tasks, samples;
    TABLE_OF(uint32_t) named_locations; /* by function */
};

struct profile *profile_create(enum profile_mode mode)
{
    struct profile *profile = g_new0(struct profile, 1);
    profile->mode = mode;
    profile->indexes = g_new0(struct profile_indexes, 1);
    profile->indexes->text = g_string_chunk_new(1 << 16);
    profile->indexes->strings = g_hash_table_new(g_str_hash, g_str_equal);
    profile->event = profile_string(profile, "");
    return profile;
}

void profile_destroy(struct profile *profile)
{
    if (!profile)
        return;
    struct profile_indexes *indexes = profile->indexes;
    g_hash_table_unref(indexes->strings);
    g_string_chunk_free(indexes->text);
    row_index_deinit(&indexes->modules);
    row_index_deinit(&indexes->functions);
    row_index_deinit(&indexes->stacks);
    row_index_deinit(&indexes->tasks);
    row_index_deinit(&indexes->samples);
    g_free(indexes->named_locations.rows);
    g_free(indexes);
    g_free(profile->modules.rows);
    g_free(profile->functions.rows);
    g_free(profile->lines.rows);
    g_free(profile->locations.rows);
    g_free(profile->stacks.rows);
    g_free(profile->tasks.rows);
    g_free(profile->samples.rows);
    g_free(profile->runs.rows);
    g_free(profile);
}

const char *profile_string(struct profile *profile, const char *text)
{
    char *known = g_hash_table_lookup(profile->indexes->strings, text);
    if (known)
        return known;
    if (!text_is_clean(text)) {
        g_autofree char *clean = text_clean(text);
        return profile_string(profile, clean);
    }
    known = g_string_chunk_insert(profile->indexes->text, text);
    g_hash_table_add(profile->indexes->strings, known);
    return known;
}

/* Rows of these types have no padding, and their strings are interned, so their bytes are the key.
 */
#define DEFINE_INTERNER(table, type, key_size)                                                     \
    static bool table##_match(const void *rows, uint32_t row, const void *key)                     \
    {                                                                                              \
        return memcmp((const type *)rows + row, key, key_size) == 0;                               \
    }                                                                                              \
    static uint32_t table##_intern(struct profile *profile, const type *row)                       \
    {                                                                                              \
        const uint32_t id =                                                                        \
            row_index_intern(&profile->indexes->table, hash_words(row, key_size), row,             \
                             table##_match, profile->table.rows, profile->table.count);            \
        if (id == profile->table.count)                                                            \
            TABLE_APPEND(profile->table, *row);                                                    \
        return id;                                                                                 \
    }

static inline uint64_t hash_words(const void *key, size_t size)
{
    uint64_t hash = 0;
    for (struct cursor words = cursor_over(key, size); cursor_left(&words);)
        hash = hash_mix(hash + cursor_u64(&words));
    return hash;
}

DEFINE_INTERNER(modules, struct profile_module, sizeof(struct profile_module))
DEFINE_INTERNER(functions, struct profile_function, sizeof(struct profile_function))
DEFINE_INTERNER(stacks, struct profile_stack, sizeof(struct profile_stack))
DEFINE_INTERNER(tasks, struct profile_task, sizeof(struct profile_task))
DEFINE_INTERNER(samples, struct profile_sample, sizeof(struct sample_key))

uint32_t profile_module(struct profile *profile, const char *path, const char *build_id)
{
    const struct profile_module module = {
        .path = profile_string(profile, path),
        .name = profile_string(profile, basename(path)),
        .build_id = profile_string(profile, build_id),
    };
    return modules_intern(profile, &module);
}

uint32_t profile_function(struct profile *profile, const struct profile_function *function)
{
    struct profile_function row = *function;
    row.name = profile_string(profile, row.name);
    row.file = profile_string(profile, row.file ? row.file : "");
    return functions_intern(profile, &row);
}

uint32_t profile_stack(struct profile *profile, uint32_t caller, uint32_t location)
{
    /* Most stacks are added straight after their caller. Those are found there, with no cache miss,
     * and stay out of the index. */
    const struct profile_stack stack = {caller, location};
    const uint32_t after = caller + 1;
    if (after == profile->stacks.count)
        TABLE_APPEND(profile->stacks, stack);
    return stacks_match(profile->stacks.rows, after, &stack) ? after
                                                             : stacks_intern(profile, &stack);
}

uint32_t profile_task(struct profile *profile, const struct profile_task *task)
{
    struct profile_task row = *task;
    row.process = profile_string(profile, row.process ? row.process : "");
    row.thread = profile_string(profile, row.thread ? row.thread : "");
    return tasks_intern(profile, &row);
}

uint32_t profile_add_location(struct profile *profile, uint32_t module, uint64_t address)
{
    TABLE_APPEND(profile->locations,
                 (struct profile_location){.address = address, .module = module});
    return profile->locations.count - 1;
}

void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       uint32_t count)
{
    profile->locations.rows[location].first_line = profile->lines.count;
    profile->locations.rows[location].line_count = count;
    for (uint32_t i = 0; i < count; i++)
        TABLE_APPEND(profile->lines, lines[i]);
}

uint32_t profile_named_location(struct profile *profile, uint32_t function)
{
    while (profile->indexes->named_locations.count <= function)
        TABLE_APPEND(profile->indexes->named_locations, NO_ID);
    uint32_t *location = &profile->indexes->named_locations.rows[function];
    if (*location == NO_ID) {
        *location = profile_add_location(profile, profile->functions.rows[function].module, 0);
        profile_set_lines(profile, *location, &(struct profile_line){.function = function}, 1);
    }
    return *location;
}

uint32_t profile_add_run(struct profile *profile)
{
    struct profile_run run;
    memset(&run, 0xff, sizeof run); /* UNKNOWN in every field */
    TABLE_APPEND(profile->runs, run);
    return profile->runs.count - 1;
}

uint32_t profile_add_sample(struct profile *profile, const struct profile_sample *sample)
{
    const uint32_t id = samples_intern(profile, &(struct profile_sample){.key = sample->key});
    tally_add(&profile->samples.rows[id].tally, &sample->tally);
    profile->samples.rows[id].calls += sample->calls;
    return id;
}

void profile_allow_for_theft(struct profile *profile, uint32_t run, uint64_t timer_period)
{
    struct profile_sample *samples = profile->samples.rows;
    uint64_t hits = 0;
    for (uint32_t i = 0; i < profile->samples.count; i++)
        hits += samples[i].key.run == run ? samples[i].tally.hits : 0;
    const uint64_t period =
        timer_period - (uint64_t)profile->runs.rows[run].stolen_ns / MAX(hits, 1);
    profile->runs.rows[run].period = (int64_t)period;
    for (uint32_t i = 0; i < profile->samples.count; i++)
        if (samples[i].key.run == run)
            samples[i].tally = tally_at_period(samples[i].tally.hits, period);
}

static void expect_row(const struct row_index *index, const void *key, size_t size)
{
    if (index->slots)
        __builtin_prefetch(&index->slots[hash_words(key, size) >> 32 & index->mask]);
}

void profile_expect_stack(const struct profile *profile, uint32_t caller, uint32_t location)
{
    const struct profile_stack stack = {caller, location};
    expect_row(&profile->indexes->stacks, &stack, sizeof stack);
}

void profile_expect_sample(const struct profile *profile, const struct sample_key *key)
{
    expect_row(&profile->indexes->samples, key, sizeof *key);
}

static void merge_slices_in_pairs(struct profile *profile, uint32_t run)
{
    const uint32_t count = profile->samples.count;
    row_index_deinit(&profile->indexes->samples);
    /* Rows are added again in place, which is safe because they only move toward the front. */
    profile->samples.count = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct profile_sample sample = profile->samples.rows[i];
        if (sample.key.run == run)
            sample.key.slice /= 2;
        profile_add_sample(profile, &sample);
    }
    profile->runs.rows[run].slice_ns *= 2;
}

uint8_t profile_slice_at(struct profile *profile, uint32_t run, uint64_t elapsed_ns)
{
    if (profile->runs.rows[run].slice_ns == UNKNOWN)
        return 0;
    while (elapsed_ns / (uint64_t)profile->runs.rows[run].slice_ns >= PROFILE_MAX_SLICES)
        merge_slices_in_pairs(profile, run);
    return (uint8_t)(elapsed_ns / (uint64_t)profile->runs.rows[run].slice_ns);
}
