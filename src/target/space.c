#include "space.h"

struct region {
    struct code_region code;
    struct code_file *file;
};

struct space {
    GArray *regions; /* sorted, with no overlap */
    unsigned sharers;
};

static struct region *region_at(const struct space *space, guint index)
{
    return &g_array_index(space->regions, struct region, index);
}

/* The first region that ends after `address`. */
static guint first_past(const struct space *space, uint64_t address)
{
    guint low = 0;
    for (guint high = space->regions->len; low < high;) {
        const guint middle = (low + high) / 2;
        if (region_at(space, middle)->code.end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct code_region *target_find_code(void *opaque, uint64_t address)
{
    const struct space *space = opaque;
    if (!space)
        return nullptr;
    const guint index = first_past(space, address);
    if (index == space->regions->len || region_at(space, index)->code.start > address)
        return nullptr;
    return &region_at(space, index)->code;
}

static void release_region(void *region)
{
    code_file_release(((struct region *)region)->file);
}

struct space *space_share(struct space *space)
{
    if (space)
        space->sharers++;
    return space;
}

void space_release(struct space *space)
{
    if (space && --space->sharers == 0) {
        g_array_unref(space->regions);
        g_free(space);
    }
}

static struct space *make_private(struct space *space)
{
    if (space && space->sharers == 1)
        return space;
    struct space *copy = g_new(struct space, 1);
    *copy = (struct space){g_array_new(false, false, sizeof(struct region)), 1};
    g_array_set_clear_func(copy->regions, release_region);
    for (guint i = 0; space && i < space->regions->len; i++) {
        code_file_hold(region_at(space, i)->file);
        g_array_append_vals(copy->regions, region_at(space, i), 1);
    }
    space_release(space);
    return copy;
}

/* Cuts the region that straddles `address` in two, and returns the first that starts after. */
static guint split_at(struct space *space, uint64_t address)
{
    const guint index = first_past(space, address);
    if (index == space->regions->len || region_at(space, index)->code.start >= address)
        return index;
    struct region upper = *region_at(space, index);
    code_file_hold(upper.file);
    upper.code.start = region_at(space, index)->code.end = address;
    g_array_insert_val(space->regions, index + 1, upper);
    return index + 1;
}

/* Two code segments can share a file page. The later has the bias of the one mapped below it. */
static uint64_t bias_of(const struct space *space, const struct mapping *mapping,
                        const struct module *module)
{
    const guint index = space ? first_past(space, mapping->start) : 0;
    const struct code_region *below = index ? &region_at(space, index - 1)->code : nullptr;
    return module_bias(module, mapping, below && below->module == module ? below->bias : 0);
}

struct space *space_map(struct space *space, const struct mapping *mapping, struct code_file *file)
{
    const bool generated = file->module->kind == MODULE_JIT;
    const struct region region = {
        .code = {.start = mapping->start,
                 .end = mapping->end,
                 .bias = generated ? 0 : bias_of(space, mapping, file->module),
                 .table = file->table,
                 .module = file->module,
                 .generated = generated},
        .file = file,
    };
    /* A JIT makes the same pages executable again and again. */
    const struct code_region *old = target_find_code(space, mapping->start);
    if (old && old->module == file->module && old->bias == region.code.bias &&
        old->end >= mapping->end)
        return space;

    space = make_private(space);
    code_file_hold(file);
    const guint first = split_at(space, mapping->start);
    const guint past = split_at(space, mapping->end);
    g_array_remove_range(space->regions, first, past - first);
    g_array_insert_val(space->regions, first, region);
    return space;
}

struct space *space_replace_jit(struct space *space, struct code_file *jit)
{
    space = make_private(space);
    for (guint i = 0; i < space->regions->len; i++) {
        struct region *region = region_at(space, i);
        if (!region->code.generated)
            continue;
        release_region(region);
        region->file = code_file_hold(jit);
        region->code.module = jit->module;
    }
    return space;
}
