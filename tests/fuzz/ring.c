/* Records of any content, framed as the kernel frames them, in a ring that wraps. */
#include "fuzz.h"

#include "sample/ring.h"

#include <errbar/event.h>

enum { RING_SIZE = 4096 };

static void decode(const void *record, size_t size)
{
    /* In a block of its own, a read past the record's end shows. */
    g_autofree void *alone = g_memdup2(record, size);
    struct event event;
    if (!event_decode(alone, size, &event))
        return;
    size_t copy_size = 0;
    g_autofree struct event *copy = event_copy(&event, &copy_size);
    g_assert(copy_size <= sizeof event + size + sizeof(struct registers));
    if (copy->type == EVENT_SAMPLE && copy->sample.arch) {
        struct registers registers;
        arch_read_perf_registers(copy->sample.arch, copy->sample.registers, &registers);
    } else if (copy->type == EVENT_MAP) {
        g_assert(copy->mapping.start < copy->mapping.end);
        g_assert(g_str_equal(copy->mapping.path, event.mapping.path));
    } else if (copy->type == EVENT_RENAME || copy->type == EVENT_EXEC) {
        g_assert(memchr(copy->name, 0, sizeof copy->name));
    }
}

int fuzz_ring(const uint8_t *bytes, size_t size)
{
    static uint64_t spare[RECORD_MAX_SIZE / 8];
    g_autofree uint8_t *data = g_malloc0(RING_SIZE);
    struct perf_event_mmap_page control = {.data_head = RING_SIZE - 64};
    struct ring ring = {&control, data, RING_SIZE, .tail = control.data_head};
    for (struct cursor input = cursor_over(bytes, size); cursor_left(&input) >= 8;) {
        struct perf_event_header header;
        memcpy(&header, input.next, sizeof header);
        header.size = (uint16_t)(CLAMP(header.size, 8, MIN(cursor_left(&input), RING_SIZE)) & ~7U);
        const uint8_t *record = cursor_take(&input, header.size);
        for (size_t i = 0; i < header.size; i++)
            data[control.data_head++ % RING_SIZE] = i < 8 ? ((uint8_t *)&header)[i] : record[i];

        ring_refresh(&ring);
        const uint8_t *found = ring_record(&ring, spare);
        g_assert(ring.next_size == header.size && !memcmp(found + 8, record + 8, header.size - 8U));
        decode(found, ring.next_size);
        ring_advance(&ring);
        g_assert(control.data_tail == control.data_head);
    }
    return 0;
}
