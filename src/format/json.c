/* The JSON report. It is streamed, since a tree may have millions of nodes. */
#include "private.h"

#include <inttypes.h>
#include <json.h>

const char *const frame_role_names[] = {"function", "process", "thread", "marker", "state"};
const char *const code_kind_names[] = {"native", "kernel", "jit"};
static const char *const topic_names[] = {"headline", "scope", "clocks", "verdict", "gap"};
static const char *const truncation_names[TRUNCATION_COUNT] = {"deep", "unreadable", "no_rule",
                                                               "no_code"};

struct writer {
    const struct tree *tree;
    FILE *file;
    json_object *string;
    struct tally_texts estimates;
};

/* The text lasts until the next call. An empty string stands for null. */
static const char *quote(struct writer *writer, const char *text)
{
    if (!*text)
        return "null";
    json_object_set_string(writer->string, text);
    return json_object_to_json_string_ext(writer->string, JSON_C_TO_STRING_NOSLASHESCAPE);
}

static void spell_estimate(GString *text, const struct estimate *estimate)
{
    g_string_printf(
        text, "{\"samples\":%" PRIu64 ",\"share\":%.15g,\"se\":%.15g,\"lo\":%.15g,\"hi\":%.15g}",
        estimate->samples, estimate->share, estimate->se, estimate->lo, estimate->hi);
}

static const char *estimate_of(struct writer *writer, const struct tally *tally)
{
    return tally_text(&writer->estimates, tally)->str;
}

/* Writes value / unit, or null. */
static void write_number(struct writer *writer, const char *key, int64_t value, double unit)
{
    if (value == UNKNOWN)
        fprintf(writer->file, ",\"%s\":null", key);
    else
        fprintf(writer->file, ",\"%s\":%.15g", key, (double)value / unit);
}

static void write_bytes(struct writer *writer, const struct tally *tally)
{
    const struct byte_range range = estimate_bytes(writer->tree->profile, tally);
    fprintf(writer->file, ",\"bytes\":%" PRIu64 ",\"bytes_lo\":%" PRIu64 ",\"bytes_hi\":%" PRIu64,
            tally->weight, range.lo, range.hi);
}

static void write_totals(struct writer *writer, const struct profile_run *run)
{
    const struct tree *tree = writer->tree;
    const struct profile *profile = tree->profile;
    const bool mode_known = profile->mode != MODE_CPU || *profile->event || measures_time(profile);
    fprintf(writer->file, "{\"schema\":1,\"mode\":%s",
            quote(writer, mode_known ? profile_mode_names[profile->mode] : ""));
    fprintf(writer->file,
            ",\"event\":%s,\"samples\":%" PRIu64 ",\"observed\":%" PRIu64 ",\"truncated\":%" PRIu64
            ",\"unsampled\":%" PRIu64 ",\"weight\":%" PRIu64
            ",\"samples_before_narrowing\":%" PRIu64 ",\"runs\":%" PRIu32,
            quote(writer, profile->event), tree->total.hits,
            tree->total.hits - tree->unsampled.hits, tree->truncated.hits, tree->unsampled.hits,
            tree->total.weight, tree->before_narrowing.hits, profile->runs.count);
    if (profile->mode == MODE_ALLOC)
        write_bytes(writer, &tree->total);
    write_number(writer, "lost", run->lost, 1);
    write_number(writer, "throttled", run->throttled, 1);
    write_number(writer, "in_step", run->user_ns == UNKNOWN ? UNKNOWN : MAX(run->in_step, 0), 1);
    write_number(writer, "period", run->period, 1);
    write_number(writer, "period_ns", measures_time(profile) ? run->period : UNKNOWN, 1);
    write_number(writer, "wall_s", run->wall_ns, 1e9);
    write_number(writer, "user_s", run->user_ns, 1e9);
    write_number(writer, "system_s", run->system_ns, 1e9);
    const bool sees_theft = profile->mode == MODE_CPU && !*profile->event && run_has_clocks(run);
    write_number(writer, "stolen_s", sees_theft ? MAX(run->stolen_ns, 0) : UNKNOWN, 1e9);
    write_number(writer, "allowed_cpus", run->allowed_cpus, 1);
    write_number(writer, "quota_cpus", run->quota_millicpus, 1e3);
    write_number(writer, "quota_throttled_s", run->quota_throttled_ns, 1e9);
    write_number(writer, "cpu_stall_s", run->cpu_stall_ns, 1e9);
    write_number(writer, "io_stall_s", run->io_stall_ns, 1e9);
    write_number(writer, "memory_stall_s", run->memory_stall_ns, 1e9);
    for (size_t cause = 0; cause < TRUNCATION_COUNT; cause++) {
        g_autofree char *key = g_strconcat("truncated_", truncation_names[cause], nullptr);
        write_number(writer, key, run->truncated[cause], 1);
    }
}

static void write_remarks(struct writer *writer)
{
    g_autoptr(GArray) remarks = describe_tree(writer->tree);
    fputs(",\n\"remarks\":[", writer->file);
    for (guint i = 0; i < remarks->len; i++) {
        const struct remark *said = &g_array_index(remarks, struct remark, i);
        fprintf(writer->file, "%s\n{\"topic\":\"%s\",\"warning\":%s,\"text\":%s}", i ? "," : "",
                topic_names[said->topic], said->level == NOTE_WARNING ? "true" : "false",
                quote(writer, said->text));
    }
    fputs("]", writer->file);
}

static void write_states(struct writer *writer)
{
    fputs(",\n\"states\":{", writer->file);
    for (size_t state = 0; state < STATE_COUNT; state++)
        fprintf(writer->file, "%s\n\"%s\":%s", state ? "," : "", thread_state_names[state],
                estimate_of(writer, &writer->tree->states[state]));
    fputs("}", writer->file);
}

static void write_function(struct writer *writer, const struct tree_function *row, const char *name)
{
    fprintf(writer->file,
            "{\"name\":%s,\"module\":%s,\"role\":\"%s\",\"kind\":\"%s\",\"self\":%s,"
            "\"cumulative\":%s,\"noisy\":%s",
            name, quote(writer, row->module), frame_role_names[row->role],
            code_kind_names[row->kind], estimate_of(writer, &row->self),
            estimate_of(writer, &row->cumulative),
            row->cumulative.hits < NOISE_HITS ? "true" : "false");
    if (row->line)
        fprintf(writer->file, ",\"file\":%s,\"line\":%" PRIu32, quote(writer, row->file),
                row->line);
    if (writer->tree->profile->mode == MODE_ALLOC) {
        write_bytes(writer, &row->cumulative);
        fprintf(writer->file,
                ",\"self_bytes\":%" PRIu64 ",\"self_calls\":%" PRIu64 ",\"calls\":%" PRIu64,
                row->self.weight, row->self_calls, row->calls);
    }
    fputs("}", writer->file);
}

static void write_node(struct writer *writer, uint32_t id, const char *name)
{
    const struct tree *tree = writer->tree;
    const struct tree_node *node = &tree->nodes.rows[id];
    char parent[16] = "null";
    if (node->parent != NO_ID)
        snprintf(parent, sizeof parent, "%" PRIu32, node->parent);
    fprintf(writer->file, "{\"name\":%s,\"parent\":%s,\"inlined\":%s,\"self\":%s,\"cumulative\":%s",
            name, parent, node->inlined ? "true" : "false", estimate_of(writer, &node->self),
            estimate_of(writer, &node->cumulative));
    if (tree->calls_of_node) {
        write_bytes(writer, &node->cumulative);
        fprintf(writer->file, ",\"calls\":%" PRIu64, tree->calls_of_node[id]);
    }
    fputs("}", writer->file);
}

bool json_write(const struct tree *tree, const struct format_options *, FILE *file, GError **)
{
    struct writer writer = {tree, file, json_object_new_string(""),
                            .estimates = {.spell = spell_estimate, .whole = &tree->total}};
    const struct profile_run run = combine_runs(tree->profile);
    write_totals(&writer, &run);
    write_remarks(&writer);
    if (mode_waits(tree->profile->mode))
        write_states(&writer);

    g_auto(GStrv) names = g_new0(char *, tree->functions.count + 1);
    for (uint32_t i = 0; i < tree->functions.count; i++)
        names[i] = g_strdup(quote(&writer, tree->functions.rows[i].name));
    g_autoptr(GArray) ranked = rank_functions(tree);
    fputs(",\n\"functions\":[", file);
    for (guint i = 0; i < ranked->len; i++) {
        const uint32_t id = g_array_index(ranked, uint32_t, i);
        fputs(i ? ",\n" : "\n", file);
        write_function(&writer, &tree->functions.rows[id], names[id]);
    }
    fputs("],\n\"nodes\":[", file);
    for (uint32_t id = 0; id < tree->nodes.count && !ferror(file); id++) {
        fputs(id ? ",\n" : "\n", file);
        write_node(&writer, id, names[tree->nodes.rows[id].function]);
    }
    fputs("]}\n", file);
    tally_texts_deinit(&writer.estimates);
    json_object_put(writer.string);
    return true;
}
