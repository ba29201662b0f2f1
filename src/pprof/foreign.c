/* Reads another tool's file. A bound needs the number of samples behind each value, and the format
 * does not promise one. Where nothing shows it, a row counts as one sample, the fewest there can
 * have been, so that bounds err on the wide side. */
#include "reader.h"

#include <math.h>
#include <stdckdint.h>

constexpr size_t NO_COLUMN = SIZE_MAX;
constexpr uint64_t UNCOUNTED = UINT64_MAX;

/* Which of a sample's values hold what. */
struct columns {
    size_t weight, hits;
    size_t calls, live_weight, live_calls; /* of a heap profile */
    uint64_t scale;                        /* turns a value into a weight */
    uint64_t period;                       /* in the weight's unit, or 0 */
    bool period_divides;                   /* every weight is a multiple of the period */
    bool hits_are_weights;                 /* the "samples" are the same numbers as the weights */
};

static size_t column_of(struct reader *reader, const char *type)
{
    for (size_t i = 0; i < reader->file->n_sample_types; i++)
        if (g_str_equal(reader_string(reader, reader->file->sample_types[i]->type), type))
            return i;
    return NO_COLUMN;
}

/* 0 for a unit that is not a time. */
static uint64_t nanoseconds_in(const char *unit)
{
    static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds", "seconds"};
    uint64_t nanoseconds = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++, nanoseconds *= 1000)
        if (g_str_equal(unit, units[i]))
            return nanoseconds;
    return 0;
}

static uint64_t product(struct reader *reader, int64_t value, uint64_t factor)
{
    int64_t result;
    if (ckd_mul(&result, value, factor) || result < 0) {
        reader_damaged(reader, "a value is out of range");
        return 0;
    }
    return (uint64_t)result;
}

static size_t weight_column(struct reader *reader)
{
    const char *const preferred[] = {"alloc_space", "inuse_space", "cpu",
                                     reader_string(reader, reader->file->default_sample_type)};
    for (size_t i = 0; i < G_N_ELEMENTS(preferred); i++)
        if (column_of(reader, preferred[i]) != NO_COLUMN)
            return column_of(reader, preferred[i]);
    return reader->file->n_sample_types - 1;
}

/* Sets the profile's mode and event too. */
static struct columns choose_columns(struct reader *reader)
{
    const Pb__Profile *file = reader->file;
    struct columns columns = {.weight = weight_column(reader),
                              .hits = column_of(reader, "samples"),
                              .period_divides = true};
    const Pb__ValueType *weight = file->sample_types[columns.weight];
    const char *period_unit =
        reader_string(reader, file->period_type ? file->period_type->unit : 0);
    const uint64_t period = product(reader, file->period, nanoseconds_in(period_unit) ?: 1);
    const bool only_counts = columns.weight == columns.hits;
    if (only_counts && period && file->period_type)
        weight = file->period_type;

    const char *type = reader_string(reader, weight->type);
    const char *unit = reader_string(reader, weight->unit);
    const bool timed = nanoseconds_in(unit);
    columns.scale = weight == file->period_type ? period : nanoseconds_in(unit) ?: 1;
    columns.hits_are_weights = !only_counts;
    if (g_str_equal(unit, period_unit) || (timed && nanoseconds_in(period_unit)))
        columns.period = period;

    if (g_str_has_suffix(type, "space") && g_str_equal(unit, "bytes")) {
        reader->profile->mode = MODE_ALLOC;
        const bool only_live = g_str_equal(type, "inuse_space");
        columns.calls = column_of(reader, only_live ? "inuse_objects" : "alloc_objects");
        columns.live_weight = column_of(reader, "inuse_space");
        columns.live_calls = column_of(reader, "inuse_objects");
    } else if (!g_str_equal(type, "samples") && !(timed && g_str_equal(type, "cpu"))) {
        g_autofree char *event = g_strconcat(type, timed ? " nanoseconds" : "", nullptr);
        reader->profile->event = profile_string(reader->profile, event);
    }
    return columns;
}

static void survey_sample(struct reader *reader, const Pb__Sample *sample, void *context)
{
    struct columns *columns = context;
    const int64_t value = sample->values[columns->weight];
    const uint64_t weight = product(reader, value, columns->scale);
    columns->period_divides &= columns->period > 1 && weight % columns->period == 0;
    columns->hits_are_weights &=
        columns->hits != NO_COLUMN && sample->values[columns->hits] == value;
}

static void add_row(struct reader *reader, struct sample_key key, uint64_t hits, uint64_t weight,
                    uint64_t calls)
{
    if (!weight)
        return;
    reader->uncounted |= hits == UNCOUNTED;
    hits = hits == UNCOUNTED ? 1 : CLAMP(hits, 1, weight);
    const struct tally tally = {hits, weight, (double)weight * (double)weight / (double)hits, 0};
    reader_add_sample(reader, &(struct profile_sample){key, tally, calls});
}

/* A heap profile scales up what it sampled. It catches an object with the chance 1 - e^(-size /
 * period), so undoing that gives the samples. Without the calls, sizes are unknown. */
static uint64_t heap_hits(uint64_t bytes, uint64_t calls, uint64_t period)
{
    if (!calls || !period)
        return UNCOUNTED;
    const double size = (double)bytes / (double)calls;
    return (uint64_t)round((double)calls * -expm1(-size / (double)period));
}

static uint64_t value_at(const Pb__Sample *sample, size_t column, uint64_t most)
{
    return column == NO_COLUMN ? 0 : MIN((uint64_t)sample->values[column], most);
}

static void add_heap_rows(struct reader *reader, const Pb__Sample *sample, struct sample_key key,
                          const struct columns *columns, uint64_t bytes)
{
    const uint64_t calls = value_at(sample, columns->calls, INT64_MAX);
    const uint64_t live = value_at(sample, columns->live_weight, bytes);
    const uint64_t live_calls = value_at(sample, columns->live_calls, calls);
    add_row(reader, key, heap_hits(live, live_calls, columns->period), live, live_calls);
    key.freed = true;
    add_row(reader, key, heap_hits(bytes - live, calls - live_calls, columns->period), bytes - live,
            calls - live_calls);
}

static void read_sample(struct reader *reader, const Pb__Sample *sample, void *context)
{
    const struct columns *columns = context;
    const struct sample_key key = {
        .stack = reader_stack(reader, sample->location_ids, sample->n_location_ids)};
    const uint64_t weight = product(reader, sample->values[columns->weight], columns->scale);
    if (reader->profile->mode == MODE_ALLOC)
        add_heap_rows(reader, sample, key, columns, weight);
    else if (columns->hits != NO_COLUMN && !columns->hits_are_weights)
        add_row(reader, key, (uint64_t)sample->values[columns->hits], weight, 0);
    else
        add_row(reader, key, columns->period_divides ? weight / columns->period : UNCOUNTED, weight,
                0);
}

void read_foreign(struct reader *reader)
{
    struct profile *profile = reader->profile;
    struct columns columns = choose_columns(reader);
    profile_task(profile, &(struct profile_task){});
    profile_add_run(profile);
    reader_each_sample(reader, survey_sample, &columns);
    reader_each_sample(reader, read_sample, &columns);

    struct profile_run *run = &profile->runs.rows[0];
    if (columns.period)
        run->period = (int64_t)columns.period;
    else if (reader->total_weight != reader->total_hits && !reader->error)
        run->period = (int64_t)(reader->total_weight / reader->total_hits);
    if (reader->file->time_ns > 0)
        run->started_ns = reader->file->time_ns;
    if (reader->file->duration_ns > 0)
        run->wall_ns = reader->file->duration_ns;
}
