#include "dialect.h"

#include <inttypes.h>

const char *const label_keys[LABEL_COUNT] = {"process", "thread",   "pid",   "tid",
                                             "run",     "slice",    "state", "mark",
                                             "freed",   "variance", "excess"};
const char *const mark_labels[MARK_COUNT] = {"", "truncated", "unsampled"};
const char *const system_name_endings[CODE_KIND_COUNT] = {"", "_[k]", "_[j]"};

/* Saved files hold these keys, so a key outlives any renaming of its field. */
#define AT(field) offsetof(struct profile_run, field)
static const struct run_field {
    const char *key;
    size_t offset;
    int64_t least;
} run_fields[] = {
    {"period", AT(period), 1},
    {"started_ns", AT(started_ns), 0},
    {"slice_ns", AT(slice_ns), 1},
    {"wall_ns", AT(wall_ns), 0},
    {"user_ns", AT(user_ns), 0},
    {"system_ns", AT(system_ns), 0},
    {"stolen_ns", AT(stolen_ns), 1},
    {"allowed_cpus", AT(allowed_cpus), 0},
    {"quota_millicpus", AT(quota_millicpus), 0},
    {"quota_throttled_ns", AT(quota_throttled_ns), 0},
    {"cpu_stall_ns", AT(cpu_stall_ns), 0},
    {"io_stall_ns", AT(io_stall_ns), 0},
    {"memory_stall_ns", AT(memory_stall_ns), 0},
    {"kernel_sampled", AT(kernel_sampled), 0},
    {"lost", AT(lost), 0},
    {"throttled", AT(throttled), 0},
    {"in_step", AT(in_step), 1},
    {"tasks", AT(tasks), 0},
    {"truncated_deep", AT(truncated[TRUNCATED_DEEP]), 0},
    {"truncated_unreadable", AT(truncated[TRUNCATED_UNREADABLE]), 0},
    {"truncated_no_rule", AT(truncated[TRUNCATED_NO_RULE]), 0},
    {"truncated_no_code", AT(truncated[TRUNCATED_NO_CODE]), 0},
    {"left_out", AT(left_out), 1},
    {"state_running_ns", AT(state_ns[STATE_RUNNING]), 0},
    {"state_runnable_ns", AT(state_ns[STATE_RUNNABLE]), 0},
    {"state_lock_ns", AT(state_ns[STATE_LOCK]), 0},
    {"state_cond_ns", AT(state_ns[STATE_COND]), 0},
    {"state_io_ns", AT(state_ns[STATE_IO]), 0},
    {"state_net_ns", AT(state_ns[STATE_NET]), 0},
    {"state_sleep_ns", AT(state_ns[STATE_SLEEP]), 0},
    {"state_idle_ns", AT(state_ns[STATE_IDLE]), 0},
    {"state_other_ns", AT(state_ns[STATE_OTHER]), 0},
};
static_assert(G_N_ELEMENTS(run_fields) * sizeof(int64_t) == sizeof(struct profile_run),
              "each field of struct profile_run needs a row here, and a line in man/errbar.5");

char *run_comment(const struct profile_run *run, uint32_t id)
{
    GString *comment = g_string_new(nullptr);
    g_string_printf(comment, COMMENT_RUN "%" PRIu32, id);
    for (size_t i = 0; i < G_N_ELEMENTS(run_fields); i++) {
        const int64_t value = G_STRUCT_MEMBER(int64_t, run, run_fields[i].offset);
        if (value >= run_fields[i].least)
            g_string_append_printf(comment, " %s=%" PRId64, run_fields[i].key, value);
    }
    return g_string_free(comment, false);
}

bool run_parse(struct profile_run *run, const char *words, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(run_fields); i++) {
        const struct run_field *field = &run_fields[i];
        g_autofree char *start = g_strconcat(" ", field->key, "=", nullptr);
        const char *found = strstr(words, start);
        if (!found)
            continue;
        found += strlen(start);
        g_autofree char *digits = g_strndup(found, strcspn(found, " "));
        if (!g_ascii_string_to_signed(digits, 10, field->least, INT64_MAX,
                                      &G_STRUCT_MEMBER(int64_t, run, field->offset), nullptr))
            return fail(error, "damaged profile: a run's %s is '%.40s'", field->key, digits);
    }
    return true;
}
