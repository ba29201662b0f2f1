/* Protobuf messages that follow each other read as one, so the file is written a row at a time. */
#include "dialect.h"
#include "gzip.h"

#include <errbar/pprof.h>

#include <pprof.pb-c.h>

struct writer {
    ProtobufCBuffer buffer; /* first, so that its callback can find the rest */
    struct gzip_writer *gzip;
    const struct profile *profile;
    GHashTable *string_ids;
    GArray *location_ids; /* of the sample being written */
    GByteArray *packed;
    int64_t label_keys[LABEL_COUNT];
    uint64_t mark_locations[MARK_COUNT], state_locations[STATE_COUNT];
    uint32_t pseudo_frames;
};

static void append_bytes(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    gzip_write(((struct writer *)buffer)->gzip, bytes, size);
}

#define WRITE_ROW(writer, table, row)                                                              \
    do {                                                                                           \
        Pb__Profile piece = PB__PROFILE__INIT;                                                     \
        auto only = (row);                                                                         \
        piece.n_##table = 1;                                                                       \
        piece.table = &only;                                                                       \
        pb__profile__pack_to_buffer(&piece, &(writer)->buffer);                                    \
    } while (0)

static int64_t string_id(struct writer *writer, const char *text)
{
    gpointer known;
    if (g_hash_table_lookup_extended(writer->string_ids, text, nullptr, &known))
        return GPOINTER_TO_UINT(known);
    const guint id = g_hash_table_size(writer->string_ids);
    g_hash_table_insert(writer->string_ids, g_strdup(text), GUINT_TO_POINTER(id));
    WRITE_ROW(writer, strings, (char *)text);
    return id;
}

static int64_t joined_string_id(struct writer *writer, const char *start, const char *end)
{
    g_autofree char *text = g_strconcat(start, end, nullptr);
    return string_id(writer, text);
}

static void write_comments(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    WRITE_ROW(writer, comments,
              joined_string_id(writer, COMMENT_FORMAT, G_STRINGIFY(PPROF_FORMAT_VERSION)));
    WRITE_ROW(writer, comments,
              joined_string_id(writer, COMMENT_MODE, profile_mode_names[profile->mode]));
    if (*profile->event)
        WRITE_ROW(writer, comments, joined_string_id(writer, COMMENT_EVENT, profile->event));
    for (uint32_t run = 0; run < profile->runs.count; run++) {
        g_autofree char *comment = run_comment(&profile->runs.rows[run], run);
        WRITE_ROW(writer, comments, string_id(writer, comment));
    }
}

static Pb__ValueType write_sample_type(struct writer *writer, const char *type, const char *unit)
{
    Pb__ValueType row = PB__VALUE_TYPE__INIT;
    row.type = string_id(writer, type);
    row.unit = string_id(writer, unit);
    WRITE_ROW(writer, sample_types, &row);
    return row;
}

/* In the order of enum value. Returns the weight's type. Go's names serve for allocations. */
static Pb__ValueType write_sample_types(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    write_sample_type(writer, "samples", "count");
    if (profile->mode == MODE_ALLOC) {
        const Pb__ValueType weight = write_sample_type(writer, "alloc_space", "bytes");
        write_sample_type(writer, "alloc_objects", "count");
        write_sample_type(writer, "inuse_space", "bytes");
        write_sample_type(writer, "inuse_objects", "count");
        return weight;
    }
    if (*profile->event)
        return write_sample_type(writer, profile->event, "count");
    const bool timed = !profile->runs.count || profile->runs.rows[0].period != UNKNOWN;
    return write_sample_type(writer, profile_mode_names[profile->mode],
                             timed ? "nanoseconds" : "count");
}

static void write_heading(struct writer *writer)
{
    Pb__ValueType weight = write_sample_types(writer);
    Pb__Profile heading = PB__PROFILE__INIT;
    heading.period_type = &weight;
    heading.default_sample_type = weight.type;
    for (uint32_t i = 0; i < writer->profile->runs.count; i++) {
        const struct profile_run *run = &writer->profile->runs.rows[i];
        if (run->started_ns > 0 && (!heading.time_ns || run->started_ns < heading.time_ns))
            heading.time_ns = run->started_ns;
        heading.duration_ns += CLAMP(run->wall_ns, 0, INT64_MAX - heading.duration_ns);
        heading.period = MAX(heading.period, run->period);
    }
    pb__profile__pack_to_buffer(&heading, &writer->buffer);
}

/* Addresses are link-time ones, so every mapping starts at 0. */
static void write_mapping(struct writer *writer, uint32_t id)
{
    const struct profile_module *module = &writer->profile->modules.rows[id];
    Pb__Mapping row = PB__MAPPING__INIT;
    row.id = id + 1;
    row.limit = INT64_MAX;
    row.path = string_id(writer, module->path);
    row.build_id = string_id(writer, module->build_id);
    row.has_functions = row.has_files = row.has_lines = row.has_inlined = true;
    WRITE_ROW(writer, mappings, &row);
}

/* Other tools take the first mapping for the program's. */
static void write_mappings(struct writer *writer, const bool *used)
{
    const struct profile_module *modules = writer->profile->modules.rows;
    const uint32_t count = writer->profile->modules.count;
    uint32_t program = 0;
    while (program < count && (!used[program] || *modules[program].path != '/' ||
                               strstr(modules[program].name, ".so")))
        program++;
    for (uint32_t i = 0; i < count; i++)
        if (used[(program + i) % count])
            write_mapping(writer, (program + i) % count);
}

static void write_function(struct writer *writer, uint32_t id,
                           const struct profile_function *function)
{
    Pb__Function row = PB__FUNCTION__INIT;
    row.id = id + 1;
    row.name = string_id(writer, function->name);
    row.file = string_id(writer, function->file);
    if (function->kind != CODE_NATIVE)
        row.system_name =
            joined_string_id(writer, function->name, system_name_endings[function->kind]);
    WRITE_ROW(writer, functions, &row);
}

static void write_location(struct writer *writer, uint32_t id,
                           const struct profile_location *location, const struct profile_line *all)
{
    g_autofree Pb__Line *lines = g_new(Pb__Line, location->line_count);
    g_autofree Pb__Line **inner_first = g_new(Pb__Line *, location->line_count);
    for (uint32_t i = 0; i < location->line_count; i++) {
        pb__line__init(&lines[i]);
        lines[i].function_id = all[location->first_line + i].function + 1;
        lines[i].line = all[location->first_line + i].line;
        inner_first[location->line_count - 1 - i] = &lines[i];
    }
    Pb__Location row = PB__LOCATION__INIT;
    row.id = id + 1;
    row.mapping_id = location->module == NO_ID ? 0 : location->module + 1;
    row.address = location->address;
    row.n_lines = location->line_count;
    row.lines = inner_first;
    WRITE_ROW(writer, locations, &row);
}

static bool *used_locations(const struct profile *profile)
{
    bool *locations = g_new0(bool, profile->locations.count);
    g_autofree bool *stacks = g_new0(bool, profile->stacks.count);
    for (uint32_t i = 0; i < profile->samples.count; i++) {
        for (uint32_t at = profile->samples.rows[i].key.stack; at != NO_ID && !stacks[at];
             at = profile->stacks.rows[at].caller)
            stacks[at] = locations[profile->stacks.rows[at].location] = true;
    }
    return locations;
}

/* Only what the samples refer to, so that a narrowed profile tells nothing of the other stacks. */
static void write_code(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    g_autofree bool *locations = used_locations(profile);
    g_autofree bool *functions = g_new0(bool, profile->functions.count);
    g_autofree bool *modules = g_new0(bool, profile->modules.count);
    for (uint32_t i = 0; i < profile->locations.count; i++) {
        const struct profile_location *location = &profile->locations.rows[i];
        if (!locations[i])
            continue;
        if (location->module != NO_ID)
            modules[location->module] = true;
        for (uint32_t line = 0; line < location->line_count; line++)
            functions[profile->lines.rows[location->first_line + line].function] = true;
        write_location(writer, i, location, profile->lines.rows);
    }
    for (uint32_t i = 0; i < profile->functions.count; i++)
        if (functions[i])
            write_function(writer, i, &profile->functions.rows[i]);
    write_mappings(writer, modules);
}

/* Other tools draw no labels, so a mark or a state is also a frame: "[name]". */
static void add_pseudo_frame(struct writer *writer, uint64_t *location_id, const char *name)
{
    if (!*location_id) {
        const uint32_t function = writer->profile->functions.count + writer->pseudo_frames;
        const uint32_t location = writer->profile->locations.count + writer->pseudo_frames++;
        g_autofree char *bracketed = g_strconcat("[", name, "]", nullptr);
        write_function(writer, function, &(struct profile_function){.name = bracketed, .file = ""});
        write_location(writer, location,
                       &(struct profile_location){.module = NO_ID, .line_count = 1},
                       &(struct profile_line){.function = function});
        *location_id = location + 1;
    }
    g_array_append_val(writer->location_ids, *location_id);
}

static void gather_locations(struct writer *writer, const struct sample_key *key)
{
    const struct profile_stack *stacks = writer->profile->stacks.rows;
    g_array_set_size(writer->location_ids, 0);
    if (key->state != STATE_RUNNING)
        add_pseudo_frame(writer, &writer->state_locations[key->state],
                         thread_state_names[key->state]);
    for (uint32_t stack = key->stack; stack != NO_ID; stack = stacks[stack].caller) {
        const uint64_t id = stacks[stack].location + 1;
        g_array_append_val(writer->location_ids, id);
    }
    if (key->mark != MARK_WHOLE)
        add_pseudo_frame(writer, &writer->mark_locations[key->mark], mark_labels[key->mark]);
}

/* Fills `used` with the labels that are neither empty nor 0, and returns how many. */
static size_t gather_labels(struct writer *writer, const struct profile_sample *sample,
                            Pb__Label labels[LABEL_COUNT], Pb__Label *used[LABEL_COUNT])
{
    const struct sample_key *key = &sample->key;
    const struct profile_task *task = &writer->profile->tasks.rows[key->task];
    for (size_t i = 0; i < LABEL_COUNT; i++) {
        labels[i] = (Pb__Label)PB__LABEL__INIT;
        labels[i].key = writer->label_keys[i];
    }
    labels[LABEL_PROCESS].text = string_id(writer, task->process);
    labels[LABEL_THREAD].text = string_id(writer, task->thread);
    labels[LABEL_PID].number = task->pid;
    labels[LABEL_TID].number = task->tid;
    labels[LABEL_RUN].number = key->run;
    labels[LABEL_SLICE].number = key->slice;
    labels[LABEL_FREED].number = key->freed;
    labels[LABEL_EXCESS].number = (int64_t)MIN(sample->tally.excess, INT64_MAX);
    if (key->mark != MARK_WHOLE)
        labels[LABEL_MARK].text = string_id(writer, mark_labels[key->mark]);
    if (key->state != STATE_RUNNING)
        labels[LABEL_STATE].text = string_id(writer, thread_state_names[key->state]);
    if (sample->tally.variance != even_variance(sample->tally.hits, sample->tally.weight)) {
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        g_ascii_dtostr(digits, sizeof digits, sample->tally.variance);
        labels[LABEL_VARIANCE].text = string_id(writer, digits);
    }
    size_t count = 0;
    for (size_t i = 0; i < LABEL_COUNT; i++)
        if (labels[i].text || labels[i].number)
            used[count++] = &labels[i];
    return count;
}

static void write_sample(struct writer *writer, const struct profile_sample *sample)
{
    int64_t values[VALUE_MAX] = {
        [VALUE_HITS] = (int64_t)sample->tally.hits,
        [VALUE_WEIGHT] = (int64_t)sample->tally.weight,
        [VALUE_CALLS] = (int64_t)sample->calls,
        [VALUE_LIVE_WEIGHT] = sample->key.freed ? 0 : (int64_t)sample->tally.weight,
        [VALUE_LIVE_CALLS] = sample->key.freed ? 0 : (int64_t)sample->calls,
    };
    Pb__Label labels[LABEL_COUNT], *used[LABEL_COUNT];
    gather_locations(writer, &sample->key);

    Pb__Sample row = PB__SAMPLE__INIT;
    row.n_location_ids = writer->location_ids->len;
    row.location_ids = (uint64_t *)writer->location_ids->data;
    row.n_values = value_count(writer->profile->mode);
    row.values = values;
    row.n_labels = gather_labels(writer, sample, labels, used);
    row.labels = used;
    g_byte_array_set_size(writer->packed, (guint)pb__sample__get_packed_size(&row));
    const ProtobufCBinaryData packed = {pb__sample__pack(&row, writer->packed->data),
                                        writer->packed->data};
    WRITE_ROW(writer, samples, packed);
}

bool pprof_write(const struct profile *profile, FILE *file, GError **error)
{
    g_autoptr(GHashTable) string_ids =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GArray) location_ids = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GByteArray) packed = g_byte_array_new();
    struct writer writer = {.buffer = {append_bytes},
                            .gzip = gzip_begin(file),
                            .profile = profile,
                            .string_ids = string_ids,
                            .location_ids = location_ids,
                            .packed = packed};
    string_id(&writer, "");
    for (size_t i = 0; i < LABEL_COUNT; i++)
        writer.label_keys[i] = string_id(&writer, label_keys[i]);
    write_heading(&writer);
    write_comments(&writer);
    write_code(&writer);
    for (uint32_t i = 0; i < profile->samples.count; i++)
        write_sample(&writer, &profile->samples.rows[i]);
    return gzip_end(writer.gzip, error);
}
