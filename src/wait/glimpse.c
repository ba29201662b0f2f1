#include "look.h"

/* Frames come in runs from one module, and each run takes one reference. */
static bool starts_run(const struct glimpse *glimpse, uint32_t i)
{
    return glimpse->frames[i].module &&
           (!i || glimpse->frames[i].module != glimpse->frames[i - 1].module);
}

static struct glimpse *allocate(const struct glimpse *head, const struct unwind_result *walk)
{
    const uint32_t depth = head->kernel_depth + (uint32_t)walk->count;
    struct glimpse *glimpse = g_atomic_rc_box_alloc(sizeof *head + depth * sizeof *head->frames);
    *glimpse = *head;
    glimpse->depth = depth;
    glimpse->end = walk->end;
    for (size_t i = 0; i < walk->count; i++)
        glimpse->frames[head->kernel_depth + i] = walk->frames[i];
    return glimpse;
}

static struct glimpse *hold_modules(struct glimpse *glimpse)
{
    for (uint32_t i = 0; i < glimpse->depth; i++)
        if (starts_run(glimpse, i))
            module_ref(glimpse->frames[i].module);
    return glimpse;
}

static void release_modules(void *opaque)
{
    const struct glimpse *glimpse = opaque;
    for (uint32_t i = 0; i < glimpse->depth; i++)
        if (starts_run(glimpse, i))
            module_unref(glimpse->frames[i].module);
}

struct glimpse *glimpse_create(const struct wait_site *site, uint64_t time_ns,
                               const struct unwind_result *walk)
{
    return hold_modules(allocate(&(struct glimpse){.site = *site, .time_ns = time_ns}, walk));
}

struct glimpse *glimpse_of_sample(const struct event *event, const struct unwind_result *walk,
                                  struct module *kernel)
{
    const struct sample *sample = &event->sample;
    struct glimpse head = {.time_ns = event->time_ns, .kernel_depth = sample->kernel_depth};
    if (sample->cause != SAMPLE_AT_PERIOD && sample->arch) {
        struct registers registers;
        arch_read_perf_registers(sample->arch, sample->registers, &registers);
        head.site = (struct wait_site){.arch = sample->arch, .has_arguments = true};
        for (size_t i = 0; i < G_N_ELEMENTS(head.site.arguments); i++)
            head.site.arguments[i] = registers.values[argument_registers(sample->arch)[i]];
    }
    struct glimpse *glimpse = allocate(&head, walk);
    for (uint32_t i = 0; i < sample->kernel_depth; i++)
        glimpse->frames[i] = (struct frame){kernel, sample->kernel_chain[i] - (i > 0)};
    return hold_modules(glimpse);
}

struct glimpse *glimpse_ref(struct glimpse *glimpse)
{
    return glimpse ? g_atomic_rc_box_acquire(glimpse) : nullptr;
}

void glimpse_unref(struct glimpse *glimpse)
{
    if (glimpse)
        g_atomic_rc_box_release_full(glimpse, release_modules);
}

void wait_sample_clear(struct wait_sample *sample)
{
    g_clear_pointer(&sample->glimpse, glimpse_unref);
    g_clear_pointer(&sample->holder.glimpse, glimpse_unref);
}
