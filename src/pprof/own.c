/* Reads the comments and labels of a file that errbar wrote. */
#include "dialect.h"
#include "reader.h"

/* What follows `prefix` in comment `i`, or nullptr. */
static const char *comment_after(struct reader *reader, size_t i, const char *prefix)
{
    const char *comment = reader_string(reader, reader->file->comments[i]);
    return g_str_has_prefix(comment, prefix) ? comment + strlen(prefix) : nullptr;
}

static const char *find_comment(struct reader *reader, const char *prefix)
{
    const char *rest = nullptr;
    for (size_t i = 0; i < reader->file->n_comments && !rest; i++)
        rest = comment_after(reader, i, prefix);
    return rest;
}

bool written_by_errbar(struct reader *reader)
{
    /* When another tool merges such files, their run numbers clash and mean nothing. */
    size_t first_runs = 0;
    for (size_t i = 0; i < reader->file->n_comments; i++)
        first_runs += comment_after(reader, i, COMMENT_RUN "0 ") != nullptr;
    return first_runs <= 1 && find_comment(reader, COMMENT_FORMAT);
}

static uint8_t choice(struct reader *reader, const char *what, const char *text,
                      const char *const *names, uint8_t count)
{
    for (uint8_t i = 0; i < count; i++)
        if (g_str_equal(text, names[i]))
            return i;
    reader_damaged(reader, "unknown %s '%.40s'", what, text);
    return 0;
}

static void read_comments(struct reader *reader)
{
    struct profile *profile = reader->profile;
    const char *version = find_comment(reader, COMMENT_FORMAT);
    if (!g_ascii_string_to_unsigned(version, 10, 1, PPROF_FORMAT_VERSION, nullptr, nullptr))
        reader_fail(reader,
                    "the profile has format version %.20s, and this errbar reads up to version "
                    "%d; use a newer errbar",
                    version, PPROF_FORMAT_VERSION);
    profile->mode = choice(reader, "mode", find_comment(reader, COMMENT_MODE) ?: "",
                           profile_mode_names, MODE_COUNT);
    profile->event = profile_string(profile, find_comment(reader, COMMENT_EVENT) ?: "");
    for (size_t i = 0; i < reader->file->n_comments && !reader->error; i++) {
        const char *rest = comment_after(reader, i, COMMENT_RUN);
        if (!rest)
            continue;
        const uint32_t run = profile_add_run(profile);
        if (g_ascii_strtoull(rest, nullptr, 10) == run)
            run_parse(&profile->runs.rows[run], rest, &reader->error);
        else
            reader_damaged(reader, "run %" G_GUINT32_FORMAT " is missing", run);
    }
}

struct labels {
    const char *text[LABEL_COUNT]; /* nullptr where the label is absent */
    int64_t number[LABEL_COUNT];
};

/* `keys` are the profile's copies of label_keys, so that addresses can be compared. */
static struct labels read_labels(struct reader *reader, const Pb__Sample *sample,
                                 const char *const *keys)
{
    struct labels labels = {};
    for (size_t i = 0; i < sample->n_labels; i++) {
        const char *key = reader_string(reader, sample->labels[i]->key);
        for (size_t label = 0; label < LABEL_COUNT; label++) {
            if (key != keys[label])
                continue;
            labels.text[label] = reader_string(reader, sample->labels[i]->text);
            labels.number[label] = sample->labels[i]->number;
        }
    }
    return labels;
}

static struct sample_key read_key(struct reader *reader, const Pb__Sample *sample,
                                  const struct labels *labels)
{
    const struct profile_task task = {labels->text[LABEL_PROCESS], labels->text[LABEL_THREAD],
                                      (int32_t)labels->number[LABEL_PID],
                                      (int32_t)labels->number[LABEL_TID]};
    struct sample_key key = {
        .task = profile_task(reader->profile, &task),
        .run = (uint32_t)labels->number[LABEL_RUN],
        .slice = (uint8_t)labels->number[LABEL_SLICE],
        .freed = labels->number[LABEL_FREED],
        .mark = choice(reader, "mark", labels->text[LABEL_MARK] ?: "", mark_labels, MARK_COUNT),
    };
    if (labels->text[LABEL_STATE])
        key.state =
            choice(reader, "state", labels->text[LABEL_STATE], thread_state_names, STATE_COUNT);
    if ((uint64_t)labels->number[LABEL_RUN] >= reader->profile->runs.count ||
        (uint64_t)labels->number[LABEL_SLICE] >= PROFILE_MAX_SLICES)
        reader_damaged(reader, "a sample's run or time slice does not exist");

    const size_t state_frames = key.state != STATE_RUNNING;
    const size_t pseudo_frames = state_frames + (key.mark != MARK_WHOLE);
    if (sample->n_location_ids < pseudo_frames)
        reader_damaged(reader, "a sample lacks the frame of its mark or state");
    key.stack = sample->n_location_ids <= pseudo_frames
                    ? NO_ID
                    : reader_stack(reader, sample->location_ids + state_frames,
                                   sample->n_location_ids - pseudo_frames);
    return key;
}

static void read_sample(struct reader *reader, const Pb__Sample *sample, void *keys)
{
    const struct labels labels = read_labels(reader, sample, keys);
    struct profile_sample row = {
        .key = read_key(reader, sample, &labels),
        .tally.hits = (uint64_t)sample->values[VALUE_HITS],
        .tally.weight = (uint64_t)sample->values[VALUE_WEIGHT],
        .tally.excess = (uint64_t)MAX(labels.number[LABEL_EXCESS], 0),
        .calls = reader->profile->mode == MODE_ALLOC ? (uint64_t)sample->values[VALUE_CALLS] : 0,
    };
    row.tally.variance = even_variance(row.tally.hits, row.tally.weight);
    if (labels.text[LABEL_VARIANCE]) {
        char *end;
        row.tally.variance = g_ascii_strtod(labels.text[LABEL_VARIANCE], &end);
        if (*end || !(row.tally.variance >= 0 && row.tally.variance <= 0x1p126))
            reader_damaged(reader, "a variance is '%.40s'", labels.text[LABEL_VARIANCE]);
    }
    reader_add_sample(reader, &row);
}

void read_own(struct reader *reader)
{
    read_comments(reader);
    if (reader->file->n_sample_types < value_count(reader->profile->mode))
        reader_damaged(reader, "a sample type is missing");
    const char *keys[LABEL_COUNT];
    for (size_t i = 0; i < LABEL_COUNT; i++)
        keys[i] = profile_string(reader->profile, label_keys[i]);
    reader_each_sample(reader, read_sample, keys);
}
