/* The server makes a series of each combination of text labels, and counts samples against its
 * limit before it discards numeric ones. So threads, ids and time slices are merged here. */
#include "bodies.h"

#include <errbar/pprof.h>

/* It refuses more than 16,000 samples, and its rate limit never admits over 2 MiB, unpacked. */
enum { MOST_SAMPLES = 16000, ENOUGH_BYTES = 1 << 20 };
/* The most that each takes in a pprof file, besides its text. */
enum { ROW_BYTES = 48, FRAME_BYTES = 3 };

/* One body in the making. The arrays give its ids, plus one, for those of the source. */
struct piece {
    const struct profile *source;
    struct profile *profile;
    uint32_t *locations, *stacks;
    size_t bytes;
};

static struct piece begin_piece(const struct profile *source, unsigned number)
{
    struct profile *profile = profile_create(source->mode);
    g_autofree char *event = g_strdelimit(g_strdup(source->event), "-", '_'); /* '-' is refused */
    profile->event = profile_string(profile, event);
    const uint32_t run = profile_add_run(profile);
    profile->runs.rows[run] = source->runs.rows[0];
    /* Profiles of one series and one millisecond would pass for replicas of each other. */
    profile->runs.rows[run].started_ns += number * (int64_t)NS_PER_MS;
    return (struct piece){source, profile, g_new0(uint32_t, source->locations.count),
                          g_new0(uint32_t, source->stacks.count), 0};
}

static GBytes *end_piece(struct piece *piece)
{
    char *bytes = nullptr;
    size_t size = 0;
    FILE *file = open_memstream(&bytes, &size);
    pprof_write(piece->profile, file, nullptr);
    fclose(file);
    profile_destroy(piece->profile);
    g_free(piece->locations);
    g_free(piece->stacks);
    return g_bytes_new_take(bytes, size);
}

static uint32_t copy_module(struct piece *piece, uint32_t id)
{
    if (id == NO_ID)
        return NO_ID;
    const struct profile_module *module = &piece->source->modules.rows[id];
    return profile_module(piece->profile, module->path, module->build_id);
}

static uint32_t copy_function(struct piece *piece, uint32_t id)
{
    struct profile_function function = piece->source->functions.rows[id];
    function.module = copy_module(piece, function.module);
    const uint32_t fresh = piece->profile->functions.count;
    const uint32_t copy = profile_function(piece->profile, &function);
    if (copy == fresh)
        piece->bytes += ROW_BYTES + strlen(function.file) +
                        strlen(function.name) * (function.kind == CODE_NATIVE ? 1 : 2);
    return copy;
}

static uint32_t copy_location(struct piece *piece, uint32_t id)
{
    if (piece->locations[id])
        return piece->locations[id] - 1;
    const struct profile_location *location = &piece->source->locations.rows[id];
    g_autofree struct profile_line *lines = g_new(struct profile_line, location->line_count);
    for (uint32_t i = 0; i < location->line_count; i++) {
        lines[i] = piece->source->lines.rows[location->first_line + i];
        lines[i].function = copy_function(piece, lines[i].function);
    }
    const uint32_t copy = profile_add_location(piece->profile, copy_module(piece, location->module),
                                               location->address);
    profile_set_lines(piece->profile, copy, lines, location->line_count);
    piece->bytes += (size_t)ROW_BYTES * location->line_count;
    piece->locations[id] = copy + 1;
    return copy;
}

static uint32_t copy_stack(struct piece *piece, uint32_t id, GArray *pending)
{
    const struct profile_stack *stacks = piece->source->stacks.rows;
    g_array_set_size(pending, 0);
    for (uint32_t at = id; at != NO_ID; at = stacks[at].caller) {
        piece->bytes += FRAME_BYTES;
        if (!piece->stacks[at])
            g_array_append_val(pending, at);
    }
    for (guint i = pending->len; i--;) {
        const uint32_t at = g_array_index(pending, uint32_t, i), caller = stacks[at].caller;
        piece->stacks[at] =
            1 + profile_stack(piece->profile, caller == NO_ID ? NO_ID : piece->stacks[caller] - 1,
                              copy_location(piece, stacks[at].location));
    }
    return id == NO_ID ? NO_ID : piece->stacks[id] - 1;
}

/* Only its samples and tasks are filled in. The stacks are still those of the tree's profile. */
static struct profile *merge_samples(const struct tree *tree)
{
    const struct profile *source = tree->profile;
    struct profile *merged = profile_create(source->mode);
    for (uint32_t i = 0; i < source->samples.count; i++) {
        if (tree->leaf_of_sample[i] == NO_ID)
            continue;
        struct profile_sample sample = source->samples.rows[i];
        const struct profile_task task = {.process = source->tasks.rows[sample.key.task].process};
        sample.key.task = profile_task(merged, &task);
        sample.key.slice = 0;
        profile_add_sample(merged, &sample);
    }
    return merged;
}

GPtrArray *encode_bodies(const struct tree *tree)
{
    GPtrArray *bodies = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_autoptr(Profile) merged = merge_samples(tree);
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof(uint32_t));
    for (uint32_t next = 0; next < merged->samples.count;) {
        struct piece piece = begin_piece(tree->profile, bodies->len);
        while (next < merged->samples.count && piece.profile->samples.count < MOST_SAMPLES &&
               piece.bytes < ENOUGH_BYTES) {
            struct profile_sample sample = merged->samples.rows[next++];
            const struct tally *tally = &sample.tally;
            sample.key.stack = copy_stack(&piece, sample.key.stack, pending);
            sample.key.task = profile_task(piece.profile, &merged->tasks.rows[sample.key.task]);
            /* Any other variance, and any excess, would be written as a label. */
            sample.tally.variance =
                tally_at_period(tally->hits, tally->weight / MAX(tally->hits, 1)).variance;
            sample.tally.excess = 0;
            profile_add_sample(piece.profile, &sample);
            piece.bytes += ROW_BYTES;
        }
        g_ptr_array_add(bodies, end_piece(&piece));
    }
    return bodies;
}
