/* From the kernel's records to events. */
#include "ring.h"

#include <errbar/event.h>

#include <sys/sysmacros.h>

static size_t register_bytes(void)
{
    return 8 * (size_t)__builtin_popcountll(arch_host()->perf_register_mask);
}

static void read_task(struct cursor *body, struct event *event)
{
    event->pid = (pid_t)cursor_u32(body);
    event->tid = (pid_t)cursor_u32(body);
}

static void read_identity(struct cursor *body, struct event *event)
{
    read_task(body, event);
    event->source_tid = event->tid;
    event->time_ns = cursor_u64(body);
    event->source = cursor_u64(body);
}

/* The chain is the kernel's frames and then the user's, each after a marker. */
static void split_chain(const uint64_t *chain, uint32_t length, struct sample *sample)
{
    uint32_t at = 0;
    if (at < length && chain[at] == PERF_CONTEXT_KERNEL) {
        sample->kernel_chain = chain + ++at;
        for (; at < length && chain[at] < PERF_CONTEXT_MAX; at++)
            sample->kernel_depth++;
    }
    if (at < length && chain[at] == PERF_CONTEXT_USER) {
        sample->user_chain = chain + at + 1;
        sample->user_depth = length - at - 1;
    }
}

static bool read_sample(struct cursor *body, struct sample *sample)
{
    *sample = (struct sample){};
    const uint64_t length = cursor_u64(body);
    const uint64_t *chain = cursor_take(body, 8 * MIN(length, RECORD_MAX_SIZE));
    if (!chain)
        return false;
    split_chain(chain, (uint32_t)length, sample);

    const uint64_t abi = cursor_u64(body);
    if (abi != PERF_SAMPLE_REGS_ABI_NONE) {
        sample->registers = cursor_take(body, register_bytes());
        sample->arch = abi == PERF_SAMPLE_REGS_ABI_32 ? arch_host_compat() : arch_host();
    }
    const uint64_t room = cursor_u64(body);
    if (room) {
        sample->stack = cursor_take(body, room);
        const uint64_t copied = cursor_u64(body);
        sample->stack_size = (uint32_t)MIN(copied, room);
        sample->copy_full = copied >= room;
    }
    return true;
}

static bool read_mapping(struct cursor *body, uint16_t misc, struct event *event)
{
    struct mapping *mapping = &event->mapping;
    read_task(body, event);
    *mapping = (struct mapping){.start = cursor_u64(body), .time_ns = event->time_ns};
    mapping->end = mapping->start + cursor_u64(body);
    mapping->offset = cursor_u64(body);
    if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        const uint8_t *id = cursor_take(body, 4 + sizeof mapping->build_id);
        if (!id || id[0] > sizeof mapping->build_id)
            return false;
        mapping->build_id_size = id[0];
        memcpy(mapping->build_id, id + 4, id[0]);
    } else {
        const uint32_t major = cursor_u32(body), minor = cursor_u32(body);
        mapping->device = makedev(major, minor);
        mapping->inode = cursor_u64(body);
        mapping->generation = cursor_u64(body);
    }
    cursor_take(body, 8); /* protection and flags */
    mapping->path = cursor_string(body);
    if (mapping->path && g_str_equal(mapping->path, "//anon"))
        mapping->path = "";
    return mapping->start < mapping->end;
}

static void read_name(struct cursor *body, struct event *event)
{
    read_task(body, event);
    const char *name = cursor_string(body);
    memset(event->name, 0, sizeof event->name);
    g_strlcpy(event->name, name ? name : "", sizeof event->name);
}

static void read_family(struct cursor *body, struct event *event)
{
    event->pid = (pid_t)cursor_u32(body);
    event->parent.pid = (pid_t)cursor_u32(body);
    event->tid = (pid_t)cursor_u32(body);
    event->parent.tid = (pid_t)cursor_u32(body);
}

static bool read_body(struct cursor *body, const struct perf_event_header *header,
                      struct event *event)
{
    switch (header->type) {
    case PERF_RECORD_SAMPLE:
        event->type = EVENT_SAMPLE;
        return read_sample(body, &event->sample);
    case PERF_RECORD_MMAP2:
        event->type = EVENT_MAP;
        return read_mapping(body, header->misc, event);
    case PERF_RECORD_COMM:
        event->type = header->misc & PERF_RECORD_MISC_COMM_EXEC ? EVENT_EXEC : EVENT_RENAME;
        read_name(body, event);
        return true;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        event->type = header->type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT;
        read_family(body, event);
        return true;
    case PERF_RECORD_READ:
        event->type = EVENT_THREAD_TOTAL;
        read_task(body, event);
        event->amount = cursor_u64(body);
        return true;
    case PERF_RECORD_LOST:
        event->type = EVENT_LOST;
        cursor_take(body, 8); /* the id */
        event->amount = cursor_u64(body);
        return true;
    case PERF_RECORD_THROTTLE:
    case PERF_RECORD_UNTHROTTLE:
        event->type = header->type == PERF_RECORD_THROTTLE ? EVENT_THROTTLE : EVENT_UNTHROTTLE;
        return true;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        event->type = EVENT_SWITCH;
        event->direction = !(header->misc & PERF_RECORD_MISC_SWITCH_OUT)        ? SWITCH_IN
                           : header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? SWITCH_PREEMPTED
                                                                                : SWITCH_BLOCKED;
        return true;
    default:
        return false;
    }
}

bool event_decode(const void *record, size_t size, struct event *event)
{
    enum { IDENTITY_SIZE = 24 };
    struct cursor body = cursor_over(record, size);
    const struct perf_event_header *header = cursor_take(&body, sizeof *header);
    if (cursor_left(&body) < IDENTITY_SIZE)
        return false;
    if (header->type == PERF_RECORD_SAMPLE) {
        read_identity(&body, event);
    } else {
        body.end -= IDENTITY_SIZE;
        struct cursor trailer = cursor_over(body.end, IDENTITY_SIZE);
        read_identity(&trailer, event);
    }
    return read_body(&body, header, event) && !body.overrun;
}

static const void *append(uint8_t **end, const void *bytes, size_t size)
{
    if (!bytes)
        return nullptr;
    *end += size;
    return memcpy(*end - size, bytes, size);
}

struct event *event_copy(const struct event *event, size_t *size)
{
    const struct sample *sample = &event->sample;
    *size = sizeof *event;
    if (event->type == EVENT_SAMPLE)
        *size += register_bytes() + 8 * ((size_t)sample->kernel_depth + sample->user_depth) +
                 sample->stack_size;
    else if (event->type == EVENT_MAP)
        *size += strlen(event->mapping.path) + 1;

    struct event *copy = g_malloc(*size);
    *copy = *event;
    uint8_t *end = (uint8_t *)(copy + 1);
    if (event->type == EVENT_SAMPLE) {
        copy->sample.registers = append(&end, sample->registers, register_bytes());
        copy->sample.kernel_chain = append(&end, sample->kernel_chain, 8UL * sample->kernel_depth);
        copy->sample.user_chain = append(&end, sample->user_chain, 8UL * sample->user_depth);
        copy->sample.stack = append(&end, sample->stack, sample->stack_size);
    } else if (event->type == EVENT_MAP) {
        copy->mapping.path = append(&end, event->mapping.path, *size - sizeof *event);
    }
    return copy;
}
