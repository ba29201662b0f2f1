#include "tables.h"

/* A column may have millions of numbers. Browsers load them far sooner in this form than as JSON:
 * seven bits a byte, the lowest first, with the top bit set if more follow; then base64. */
static void append_number(GString *numbers, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        g_string_append_c(numbers, (char)(number | 0x80));
    g_string_append_c(numbers, (char)number);
}

static void put_column(json_object *object, const char *key, GString *numbers)
{
    g_autofree char *text = g_base64_encode((const guchar *)numbers->str, numbers->len);
    put_text(object, key, text);
    g_string_free(numbers, true);
}

static json_object *functions_json(const struct tree *tree)
{
    json_object *list = json_object_new_array();
    for (uint32_t i = 0; i < tree->functions.count; i++) {
        const struct tree_function *function = &tree->functions.rows[i];
        json_object *row = append_object(list);
        put_text(row, "name", function->name);
        put_text(row, "module", function->module);
        put_text(row, "role", frame_role_names[function->role]);
        put_text(row, "kind", code_kind_names[function->kind]);
    }
    return list;
}

/* Lists only the tasks in view, and gives each one's place in that list. */
static json_object *tasks_json(const struct tree *tree, uint32_t *place)
{
    const struct profile *profile = tree->profile;
    g_autofree bool *in_view = g_new0(bool, profile->tasks.count);
    for (uint32_t i = 0; i < profile->samples.count; i++)
        in_view[profile->samples.rows[i].key.task] |= tree->leaf_of_sample[i] != NO_ID;
    json_object *list = json_object_new_array();
    for (uint32_t i = 0; i < profile->tasks.count; i++) {
        if (!in_view[i])
            continue;
        place[i] = (uint32_t)json_object_array_length(list);
        json_object *row = append_object(list);
        put_text(row, "process", profile->tasks.rows[i].process);
        put_text(row, "thread", profile->tasks.rows[i].thread);
        put_number(row, "tid", profile->tasks.rows[i].tid);
    }
    return list;
}

/* Lists the nodes depth first under a new root, and gives each node's place in that list. */
static json_object *nodes_json(const struct tree *tree, uint32_t *place)
{
    const struct tree_node *nodes = tree->nodes.rows;
    const uint32_t count = tree->nodes.count;
    g_autofree struct tree_span *spans = tree_spans(tree);
    g_autofree uint32_t *node_at = g_new0(uint32_t, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        place[i] = spans[i].start + 1;
        node_at[place[i]] = i;
    }

    GString *keys = g_string_new(nullptr), *sizes = g_string_new(nullptr);
    append_number(keys, 0);
    append_number(sizes, count + 1);
    for (uint32_t at = 1; at <= count; at++) {
        append_number(keys, 2 * (uint64_t)nodes[node_at[at]].function + nodes[node_at[at]].inlined);
        append_number(sizes, spans[node_at[at]].end - spans[node_at[at]].start);
    }
    json_object *columns = json_object_new_object();
    put_column(columns, "key", keys);
    put_column(columns, "size", sizes);
    return columns;
}

/* The timeline has the longest slices of any run, or none if a run has no times. */
static int64_t timeline_slice_ns(const struct profile *profile)
{
    int64_t longest = 0;
    for (uint32_t i = 0; i < profile->runs.count; i++) {
        if (profile->runs.rows[i].slice_ns <= 0)
            return 0;
        longest = MAX(longest, profile->runs.rows[i].slice_ns);
    }
    return longest;
}

/* A slice goes where its middle lies, as it does for --from and --to. */
static uint64_t timeline_slice(const struct profile *profile, const struct sample_key *key,
                               int64_t slice_ns)
{
    const double middle = (key->slice + 0.5) * (double)profile->runs.rows[key->run].slice_ns;
    return slice_ns ? (uint64_t)(middle / (double)slice_ns) : 0;
}

/* Null is short for the variance of hits that all weigh the same. */
static json_object *variance_json(const struct tally *tally)
{
    const double squared = (double)tally->weight * (double)tally->weight;
    const bool even =
        G_APPROX_VALUE(tally->variance * (double)tally->hits, squared, squared * 1e-14);
    return even ? nullptr : json_object_new_double(tally->variance);
}

static json_object *samples_json(const struct tree *tree, const uint32_t *place,
                                 const uint32_t *task_place, int64_t slice_ns)
{
    static const char *const names[] = {"node", "task",   "slice", "state", "freed",
                                        "hits", "weight", "calls", "excess"};
    GString *numbers[G_N_ELEMENTS(names)];
    json_object *variances = json_object_new_array();
    for (size_t column = 0; column < G_N_ELEMENTS(names); column++)
        numbers[column] = g_string_new(nullptr);
    for (uint32_t i = 0; i < tree->profile->samples.count; i++) {
        if (tree->leaf_of_sample[i] == NO_ID)
            continue;
        const struct profile_sample *sample = &tree->profile->samples.rows[i];
        const uint64_t values[G_N_ELEMENTS(names)] = {
            place[tree->leaf_of_sample[i]],
            task_place[sample->key.task],
            timeline_slice(tree->profile, &sample->key, slice_ns),
            sample->key.state,
            sample->key.freed,
            sample->tally.hits,
            sample->tally.weight,
            sample->calls,
            sample->tally.excess,
        };
        for (size_t column = 0; column < G_N_ELEMENTS(names); column++)
            append_number(numbers[column], values[column]);
        json_object_array_add(variances, variance_json(&sample->tally));
    }
    json_object *columns = json_object_new_object();
    for (size_t column = 0; column < G_N_ELEMENTS(names); column++)
        put_column(columns, names[column], numbers[column]);
    json_object_object_add(columns, "variance", variances);
    return columns;
}

json_object *tables_json(const struct tree *tree)
{
    g_autofree uint32_t *place = g_new(uint32_t, tree->nodes.count);
    g_autofree uint32_t *task_place = g_new(uint32_t, tree->profile->tasks.count);
    const int64_t slice_ns = timeline_slice_ns(tree->profile);
    json_object *tables = json_object_new_object();
    put_count(tables, "runs", tree->profile->runs.count);
    put_count(tables, "sliceNs", (uint64_t)slice_ns);
    json_object_object_add(tables, "functions", functions_json(tree));
    json_object_object_add(tables, "tasks", tasks_json(tree, task_place));
    json_object_object_add(tables, "nodes", nodes_json(tree, place));
    json_object_object_add(tables, "samples", samples_json(tree, place, task_place, slice_ns));
    return tables;
}
