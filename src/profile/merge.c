#include <errbar/index.h>
#include <errbar/profile.h>

#include <stdckdint.h>

/* Each array gives the id in `into` for an id in `from`. */
struct merge {
    struct profile *into;
    const struct profile *from;
    uint32_t *modules, *functions, *locations, *stacks, *tasks;
};

static uint32_t mapped(const uint32_t *ids, uint32_t id)
{
    return id == NO_ID ? NO_ID : ids[id];
}

static void merge_names(const struct merge *merge)
{
    const struct profile *from = merge->from;
    for (uint32_t i = 0; i < from->modules.count; i++)
        merge->modules[i] =
            profile_module(merge->into, from->modules.rows[i].path, from->modules.rows[i].build_id);
    for (uint32_t i = 0; i < from->functions.count; i++) {
        struct profile_function function = from->functions.rows[i];
        function.module = mapped(merge->modules, function.module);
        merge->functions[i] = profile_function(merge->into, &function);
    }
    for (uint32_t i = 0; i < from->tasks.count; i++)
        merge->tasks[i] = profile_task(merge->into, &from->tasks.rows[i]);
}

struct location_key {
    uint64_t address;
    uint32_t module, line_count;
    const struct profile_line *lines;
};

static bool location_matches(const void *rows, uint32_t row, const void *wanted)
{
    const struct profile *profile = rows;
    const struct profile_location *location = &profile->locations.rows[row];
    const struct location_key *key = wanted;
    return location->address == key->address && location->module == key->module &&
           location->line_count == key->line_count &&
           (!key->line_count || memcmp(profile->lines.rows + location->first_line, key->lines,
                                       key->line_count * sizeof *key->lines) == 0);
}

static uint32_t find_location(struct row_index *index, const struct profile *profile,
                              const struct location_key *key, uint32_t new_row)
{
    uint64_t hash = hash_mix(hash_mix(key->address) + key->module);
    for (uint32_t i = 0; i < key->line_count; i++)
        hash = hash_mix(hash_mix(hash + key->lines[i].function) + key->lines[i].line);
    return row_index_intern(index, hash, key, location_matches, profile, new_row);
}

/* Equal locations become one, so that many recordings of one program share their stacks. */
static void merge_locations(const struct merge *merge)
{
    struct profile *into = merge->into;
    struct row_index index = {};
    for (uint32_t i = 0; i < into->locations.count; i++) {
        const struct profile_location *row = &into->locations.rows[i];
        const struct location_key key = {row->address, row->module, row->line_count,
                                         row->line_count ? into->lines.rows + row->first_line
                                                         : nullptr};
        find_location(&index, into, &key, i);
    }
    for (uint32_t i = 0; i < merge->from->locations.count; i++) {
        const struct profile_location *row = &merge->from->locations.rows[i];
        g_autofree struct profile_line *lines = g_new(struct profile_line, row->line_count);
        for (uint32_t line = 0; line < row->line_count; line++) {
            lines[line] = merge->from->lines.rows[row->first_line + line];
            lines[line].function = merge->functions[lines[line].function];
        }
        const struct location_key key = {row->address, mapped(merge->modules, row->module),
                                         row->line_count, lines};
        merge->locations[i] = find_location(&index, into, &key, into->locations.count);
        if (merge->locations[i] == into->locations.count)
            profile_set_lines(into, profile_add_location(into, key.module, key.address), lines,
                              key.line_count);
    }
    row_index_deinit(&index);
}

static void merge_samples(const struct merge *merge)
{
    const struct profile *from = merge->from;
    const uint32_t first_run = merge->into->runs.count;
    for (uint32_t i = 0; i < from->runs.count; i++)
        TABLE_APPEND(merge->into->runs, from->runs.rows[i]);
    for (uint32_t i = 0; i < from->stacks.count; i++)
        merge->stacks[i] =
            profile_stack(merge->into, mapped(merge->stacks, from->stacks.rows[i].caller),
                          merge->locations[from->stacks.rows[i].location]);
    for (uint32_t i = 0; i < from->samples.count; i++) {
        struct profile_sample sample = from->samples.rows[i];
        sample.key.stack = mapped(merge->stacks, sample.key.stack);
        sample.key.task = merge->tasks[sample.key.task];
        sample.key.run += first_run;
        profile_add_sample(merge->into, &sample);
    }
}

static const char *kind_name(const struct profile *profile)
{
    return *profile->event ? profile->event : profile_mode_names[profile->mode];
}

static bool lacks_period(const struct profile *profile)
{
    return profile->runs.rows[0].period == UNKNOWN;
}

static bool sums_fit(const struct profile *a, const struct profile *b)
{
    int64_t hits = 0, weight = 0, calls = 0;
    bool overflow = false;
    for (uint32_t i = 0; i < a->samples.count + b->samples.count; i++) {
        const struct profile_sample *row =
            i < a->samples.count ? &a->samples.rows[i] : &b->samples.rows[i - a->samples.count];
        overflow |= ckd_add(&hits, hits, row->tally.hits) ||
                    ckd_add(&weight, weight, row->tally.weight) ||
                    ckd_add(&calls, calls, row->calls);
    }
    return !overflow;
}

bool profile_merge(struct profile *into, const struct profile *from, GError **error)
{
    if (into->mode != from->mode || !g_str_equal(into->event, from->event))
        return fail(error, "cannot merge profiles that measure different things: %s and %s",
                    kind_name(into), kind_name(from));
    /* A bare count would weigh as much as one nanosecond, and vanish. */
    if (into->runs.count && from->runs.count && lacks_period(into) != lacks_period(from))
        return fail(error, "cannot merge a profile that has a sampling period with one that has "
                           "only counts; convert both to folded stacks first");
    if (!sums_fit(into, from))
        return fail(error, "the merged values would add up to more than 2^63");

    g_autofree uint32_t *modules = g_new(uint32_t, from->modules.count);
    g_autofree uint32_t *functions = g_new(uint32_t, from->functions.count);
    g_autofree uint32_t *locations = g_new(uint32_t, from->locations.count);
    g_autofree uint32_t *stacks = g_new(uint32_t, from->stacks.count);
    g_autofree uint32_t *tasks = g_new(uint32_t, from->tasks.count);
    const struct merge merge = {into, from, modules, functions, locations, stacks, tasks};
    merge_names(&merge);
    merge_locations(&merge);
    merge_samples(&merge);
    return true;
}

static void add_known(int64_t *sum, int64_t more)
{
    if (*sum < 0 || more < 0 || ckd_add(sum, *sum, more))
        *sum = UNKNOWN;
}

static void keep_if_equal(int64_t *setting, int64_t other)
{
    *setting = *setting == other ? other : UNKNOWN;
}

/* For a count that is UNKNOWN rather than 0. */
static void add_if_any(int64_t *sum, uint64_t more)
{
    if (more)
        *sum = (int64_t)MIN((uint64_t)MAX(*sum, 0) + more, INT64_MAX);
}

void profile_run_leave_out(struct profile_run *run, uint64_t weight)
{
    add_if_any(&run->left_out, weight);
}

void profile_run_add(struct profile_run *sum, const struct profile_run *run)
{
    sum->started_ns = MIN(sum->started_ns, run->started_ns);
    keep_if_equal(&sum->period, run->period);
    keep_if_equal(&sum->slice_ns, run->slice_ns);
    keep_if_equal(&sum->allowed_cpus, run->allowed_cpus);
    keep_if_equal(&sum->quota_millicpus, run->quota_millicpus);
    keep_if_equal(&sum->kernel_sampled, run->kernel_sampled);
    add_known(&sum->wall_ns, run->wall_ns);
    add_known(&sum->user_ns, run->user_ns);
    add_known(&sum->system_ns, run->system_ns);
    add_known(&sum->quota_throttled_ns, run->quota_throttled_ns);
    add_known(&sum->cpu_stall_ns, run->cpu_stall_ns);
    add_known(&sum->io_stall_ns, run->io_stall_ns);
    add_known(&sum->memory_stall_ns, run->memory_stall_ns);
    add_known(&sum->lost, run->lost);
    add_known(&sum->throttled, run->throttled);
    add_known(&sum->tasks, run->tasks);
    add_if_any(&sum->stolen_ns, (uint64_t)MAX(run->stolen_ns, 0));
    add_if_any(&sum->in_step, (uint64_t)MAX(run->in_step, 0));
    add_if_any(&sum->left_out, (uint64_t)MAX(run->left_out, 0));
    for (size_t cause = 0; cause < TRUNCATION_COUNT; cause++)
        add_known(&sum->truncated[cause], run->truncated[cause]);
    for (size_t state = 0; state < STATE_COUNT; state++)
        add_known(&sum->state_ns[state], run->state_ns[state]);
}
