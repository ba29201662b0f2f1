/* From sampled blocks to a profile's samples. */
#include "private.h"

#include <errbar/index.h>

#include <math.h>

static const char *const entry_names[ENTRY_COUNT] = {[ENTRY_MALLOC] = "malloc",
                                                     [ENTRY_CALLOC] = "calloc",
                                                     [ENTRY_REALLOC] = "realloc",
                                                     [ENTRY_REALLOCARRAY] = "reallocarray",
                                                     [ENTRY_POSIX_MEMALIGN] = "posix_memalign",
                                                     [ENTRY_ALIGNED_ALLOC] = "aligned_alloc",
                                                     [ENTRY_MEMALIGN] = "memalign",
                                                     [ENTRY_VALLOC] = "valloc",
                                                     [ENTRY_PVALLOC] = "pvalloc",
                                                     [ENTRY_NEW] = "operator new",
                                                     [ENTRY_NEW_ARRAY] = "operator new[]"};

struct held_block {
    struct block block;
    struct sample_key key;
    uint64_t elapsed_ns;
};

struct heap {
    struct profile *profile;
    uint32_t run;
    GHashTable *live; /* of held_block, by serial */
    TABLE_OF(struct held_block) settled;
    GArray *spare_calls; /* of double, by stack: what rounding to whole calls has left over */
    uint32_t entry_locations[ENTRY_COUNT];
};

/* Horvitz and Thompson's estimates: a block that is sampled with chance p stands for 1/p blocks.
 * One that is far larger than the interval is always sampled, and adds no variance. */
struct block_estimate estimate_block(uint64_t size, uint64_t interval)
{
    const double intervals = (double)size / (double)interval;
    const double calls = -1 / expm1(-intervals), bytes = calls * (double)size;
    return (struct block_estimate){calls, bytes, bytes * bytes * exp(-intervals)};
}

/* Serials of different processes differ only in their high bits. */
static guint hash_serial(const void *serial)
{
    return (guint)hash_mix(*(const uint64_t *)serial);
}

struct heap *heap_create(struct profile *profile, uint32_t run)
{
    struct heap heap = {.profile = profile,
                        .run = run,
                        .live = g_hash_table_new_full(hash_serial, g_int64_equal, nullptr, g_free),
                        .spare_calls = g_array_new(false, true, sizeof(double))};
    for (size_t entry = 0; entry < ENTRY_COUNT; entry++)
        heap.entry_locations[entry] = NO_ID;
    return g_memdup2(&heap, sizeof heap);
}

void heap_destroy(struct heap *heap)
{
    g_hash_table_unref(heap->live);
    g_array_unref(heap->spare_calls);
    g_free(heap->settled.rows);
    g_free(heap);
}

void heap_allocate(struct heap *heap, const struct sample_key *key, uint64_t elapsed_ns,
                   const struct block *block)
{
    struct held_block *held = g_new(struct held_block, 1);
    *held = (struct held_block){*block, *key, elapsed_ns};
    g_hash_table_replace(heap->live, &held->block.serial, held);
}

void heap_free(struct heap *heap, uint64_t serial)
{
    struct held_block *held = g_hash_table_lookup(heap->live, &serial);
    if (!held)
        return;
    held->key.freed = true;
    TABLE_APPEND(heap->settled, *held);
    g_hash_table_remove(heap->live, &serial);
}

/* The operator new whose code a stack ends in, or NO_ID. */
static uint32_t operator_new_at(const struct profile *profile, uint32_t stack)
{
    if (stack == NO_ID)
        return NO_ID;
    const struct profile_location *location =
        &profile->locations.rows[profile->stacks.rows[stack].location];
    if (!location->line_count)
        return NO_ID;
    const uint32_t function = profile->lines.rows[location->first_line].function;
    return g_str_has_prefix(profile->functions.rows[function].name, entry_names[ENTRY_NEW])
               ? function
               : NO_ID;
}

/* The leaf is the function that the program called, and not those that the C++ runtime went on to
 * call for it, inlined or not. It keeps no address, so that later symbols add none either. */
static uint32_t stack_with_leaf(struct heap *heap, uint32_t stack, enum alloc_entry entry)
{
    struct profile *profile = heap->profile;
    uint32_t called = NO_ID;
    for (uint32_t function; (function = operator_new_at(profile, stack)) != NO_ID;
         stack = profile->stacks.rows[stack].caller)
        called = function;
    if (called != NO_ID)
        return profile_stack(profile, stack, profile_named_location(profile, called));
    if (heap->entry_locations[entry] == NO_ID) {
        const struct profile_function leaf = {entry_names[entry], "", NO_ID, CODE_NATIVE};
        heap->entry_locations[entry] =
            profile_named_location(profile, profile_function(profile, &leaf));
    }
    return profile_stack(profile, stack, heap->entry_locations[entry]);
}

/* Rounding each sample alone would count 1.4 calls as 1 every time. */
static uint64_t whole_calls(struct heap *heap, uint32_t stack, double calls)
{
    if (stack >= heap->spare_calls->len)
        g_array_set_size(heap->spare_calls, stack + 1);
    double *spare = &g_array_index(heap->spare_calls, double, stack);
    const double whole = round(*spare + calls);
    *spare += calls - whole;
    return (uint64_t)whole;
}

static void add_block(struct heap *heap, const struct held_block *held)
{
    struct profile *profile = heap->profile;
    const struct block_estimate estimate =
        estimate_block(held->block.size, (uint64_t)profile->runs.rows[heap->run].period);
    struct profile_sample sample = {
        .key = held->key, .tally = {1, (uint64_t)round(estimate.bytes), estimate.variance, 0}};
    sample.key.stack = stack_with_leaf(heap, held->key.stack, held->block.entry);
    sample.key.slice = profile_slice_at(profile, heap->run, held->elapsed_ns);
    sample.calls = whole_calls(heap, sample.key.stack, estimate.calls);
    profile_add_sample(profile, &sample);
}

void heap_flush(struct heap *heap)
{
    for (uint32_t i = 0; i < heap->settled.count; i++)
        add_block(heap, &heap->settled.rows[i]);
    heap->settled.count = 0;
}

/* Nothing tells whether lost blocks were freed. They stay in --live, so that it hides no leak. */
static void add_losses(struct heap *heap, const struct alloc_losses *losses)
{
    struct profile *profile = heap->profile;
    struct profile_run *run = &profile->runs.rows[heap->run];
    run->lost = (int64_t)losses->samples;
    if (!losses->samples)
        return;
    struct profile_sample sample = {
        .key = {.stack = NO_ID,
                .task = profile_task(profile, &(struct profile_task){.process = "[unknown]"}),
                .run = heap->run,
                .mark = MARK_UNSAMPLED},
        .tally = tally_at_period(losses->samples, (uint64_t)run->period)};
    sample.tally.weight = losses->bytes;
    profile_add_sample(profile, &sample);
}

void heap_finish(struct heap *heap, const struct alloc_losses *losses)
{
    heap_flush(heap);
    GHashTableIter blocks;
    g_hash_table_iter_init(&blocks, heap->live);
    for (void *held = nullptr; g_hash_table_iter_next(&blocks, nullptr, &held);)
        add_block(heap, held);
    g_hash_table_remove_all(heap->live);
    add_losses(heap, losses);
}
