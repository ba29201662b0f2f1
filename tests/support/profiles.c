#include "profiles.h"
#include "runner.h"

#include <errbar/pprof.h>

#include <inttypes.h>

enum { RUN_FIELDS = sizeof(struct profile_run) / sizeof(int64_t), LOCATIONS = 24, RUNS = 2 };

static uint32_t below(GRand *dice, uint32_t limit)
{
    return (uint32_t)g_rand_int_range(dice, 0, (int32_t)limit);
}

static void add_location(struct profile *profile, GRand *dice)
{
    static const char *const names[] = {"parse",  "main",  "v<int>::at", "[odd]",
                                        "a;b 12", "é\033", "x_[k]",      "</script><!--"};
    static const char *const paths[] = {"/bin/prog", "[kernel]", "[jit]"};
    const uint32_t kind = below(dice, 4);
    const uint32_t module = kind == 3 ? NO_ID : profile_module(profile, paths[kind], "0a1b");
    struct profile_line lines[3];
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        /* Only native code has the first name, so that it is one row of a report. */
        const uint32_t first = kind % 3 != CODE_NATIVE;
        const char *name = names[first + below(dice, G_N_ELEMENTS(names) - first)];
        const struct profile_function function = {name, below(dice, 2) ? "src/a.c" : "", module,
                                                  kind % 3};
        lines[i] = (struct profile_line){profile_function(profile, &function), below(dice, 3)};
    }
    const uint64_t address = (uint64_t)below(dice, 4) << 62 | below(dice, 4);
    profile_set_lines(profile, profile_add_location(profile, module, address), lines,
                      1 + below(dice, 3));
}

static void add_run(struct profile *profile, GRand *dice)
{
    int64_t fields[RUN_FIELDS];
    for (size_t i = 0; i < RUN_FIELDS; i++)
        fields[i] = below(dice, 8) ? 1 + (int64_t)below(dice, 2000000000) : UNKNOWN;
    const uint32_t run = profile_add_run(profile);
    memcpy(&profile->runs.rows[run], fields, sizeof fields);
    profile->runs.rows[run].period = 500000 + below(dice, 1000000);
    profile->runs.rows[run].slice_ns = 16 * NS_PER_MS;
}

static void add_sample(struct profile *profile, GRand *dice)
{
    const int32_t tid = (int32_t)below(dice, 3);
    const struct profile_task task = {"prog", tid ? format("worker %d", tid) : "", 7, tid};
    struct profile_sample sample = {.key = {.stack = NO_ID, .task = profile_task(profile, &task)}};
    sample.key.run = below(dice, RUNS);
    sample.key.slice = (uint8_t)below(dice, PROFILE_MAX_SLICES);
    sample.key.mark = (uint8_t)(below(dice, 4) ? MARK_WHOLE : below(dice, 3));
    for (uint32_t depth = below(dice, 6); depth-- && sample.key.mark != MARK_UNSAMPLED;)
        sample.key.stack =
            profile_stack(profile, sample.key.stack, below(dice, 1 + below(dice, LOCATIONS)));
    sample.tally = tally_at_period(1 + below(dice, 1 + below(dice, 40)),
                                   (uint64_t)profile->runs.rows[sample.key.run].period);
    sample.tally.excess = sample.tally.hits % 3 ? 0 : 8 * sample.tally.hits;
    if (profile->mode == MODE_ALLOC) {
        sample.key.freed = below(dice, 2);
        sample.calls = below(dice, 1000);
        sample.tally.weight += below(dice, 1000);
        sample.tally.variance *= g_rand_double(dice);
    } else if (profile->mode != MODE_CPU) {
        sample.key.state = (uint8_t)below(dice, STATE_COUNT);
    }
    profile_add_sample(profile, &sample);
}

struct profile *random_profile(uint32_t seed, enum profile_mode mode, uint32_t samples)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(seed);
    struct profile *profile = profile_create(mode);
    for (int i = 0; i < LOCATIONS; i++)
        add_location(profile, dice);
    for (int i = 0; i < RUNS; i++)
        add_run(profile, dice);
    while (samples--)
        add_sample(profile, dice);
    return profile;
}

static void describe_module(GString *text, const struct profile *profile, uint32_t id)
{
    if (id != NO_ID)
        g_string_append_printf(text, " in %s %s", profile->modules.rows[id].path,
                               profile->modules.rows[id].build_id);
}

static void describe_location(GString *text, const struct profile *profile, uint32_t id)
{
    const struct profile_location *location = &profile->locations.rows[id];
    g_string_append_printf(text, " | %" PRIx64, location->address);
    describe_module(text, profile, location->module);
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct profile_line *line = &profile->lines.rows[location->first_line + i];
        const struct profile_function *function = &profile->functions.rows[line->function];
        g_string_append_printf(text, ", %s %s:%u kind %d", function->name, function->file,
                               line->line, function->kind);
        describe_module(text, profile, function->module);
    }
}

static char *describe_key(const struct profile *profile, const struct sample_key *key)
{
    const struct profile_task *task = &profile->tasks.rows[key->task];
    GString *text = g_string_new(nullptr);
    g_string_printf(text, "%s/%s %d/%d slice %d state %d mark %d freed %d run", task->process,
                    task->thread, task->pid, task->tid, key->slice, key->state, key->mark,
                    key->freed);
    int64_t fields[RUN_FIELDS];
    memcpy(fields, &profile->runs.rows[key->run], sizeof fields);
    for (size_t i = 0; i < RUN_FIELDS; i++)
        g_string_append_printf(text, " %" PRId64, fields[i]);
    for (uint32_t stack = key->stack; stack != NO_ID; stack = profile->stacks.rows[stack].caller)
        describe_location(text, profile, profile->stacks.rows[stack].location);
    return keep(g_string_free(text, false));
}

char *describe_profile(const struct profile *profile)
{
    /* Two rows may differ only in the ids of equal locations, so rows add up by description. */
    g_autoptr(GTree) rows = g_tree_new((GCompareFunc)strcmp);
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        const struct profile_sample *sample = &profile->samples.rows[i];
        char *key = describe_key(profile, &sample->key);
        struct profile_sample *sum = g_tree_lookup(rows, key) ?: keep(g_malloc0(sizeof *sum));
        tally_add(&sum->tally, &sample->tally);
        sum->calls += sample->calls;
        g_tree_insert(rows, key, sum);
    }
    GString *text = g_string_new(nullptr);
    g_string_printf(text, "%s '%s' %u runs\n", profile_mode_names[profile->mode], profile->event,
                    profile->runs.count);
    for (GTreeNode *row = g_tree_node_first(rows); row; row = g_tree_node_next(row)) {
        const struct profile_sample *sum = g_tree_node_value(row);
        g_string_append_printf(text, "%s = %" PRIu64 " %" PRIu64 " %a %" PRIu64 " %" PRIu64 "\n",
                               (char *)g_tree_node_key(row), sum->tally.hits, sum->tally.weight,
                               sum->tally.variance, sum->tally.excess, sum->calls);
    }
    return keep(g_string_free(text, false));
}

char *save_profile(const struct profile *profile, const char *name)
{
    char *path = format("%s/%s", scratch(), name);
    FILE *file = fopen(path, "we");
    ck_assert(file && pprof_write(profile, file, nullptr) && fclose(file) == 0);
    return path;
}
