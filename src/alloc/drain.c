/* Reading the library's records, in time order with the kernel's. */
#include "private.h"

struct merge {
    struct alloc_channel *channel;
    event_reader *reader;
    void *context;
};

static bool read_sample(const void *bytes, size_t size, struct event *event)
{
    const struct alloc_sample *sample = bytes;
    if (size < sizeof *sample)
        return false;
    event->type = EVENT_SAMPLE;
    event->sample = (struct sample){.arch = arch_host(),
                                    .registers = sample->registers,
                                    .stack = sample->stack,
                                    .stack_size = sample->stack_size,
                                    .copy_full = sample->copy_full,
                                    .block = {event->amount, sample->block_size, sample->entry}};
    const struct block *block = &event->sample.block;
    return event->sample.stack_size <= size - sizeof *sample && block->serial && block->size &&
           block->size <= PTRDIFF_MAX && block->entry < ENTRY_COUNT;
}

/* `record` is our own copy of the start of `bytes`. False if it makes no sense. */
static bool deliver(const struct merge *merge, const struct alloc_record *record, const void *bytes)
{
    struct event event = {.type = EVENT_FREE,
                          .pid = record->pid,
                          .tid = record->tid,
                          .time_ns = record->time_ns,
                          .amount = record->serial};
    if (record->size < sizeof *record || record->pid <= 0)
        return false;
    if (record->kind == ALLOC_HOOKED || record->kind == ALLOC_BYPASSED)
        coverage_loaded(merge->channel->coverage, record->pid, record->kind == ALLOC_BYPASSED);
    else if (record->kind == ALLOC_FREED ||
             (record->kind == ALLOC_SAMPLED && read_sample(bytes, record->size, &event)))
        merge->reader(merge->context, &event);
    else
        return false;
    return true;
}

static void deliver_until(const struct merge *merge, uint64_t until_ns)
{
    struct alloc_channel *channel = merge->channel;
    struct alloc_ring *ring = channel->ring;
    for (const uint64_t head = ring->head & ~UINT64_C(7); channel->tail != head;) {
        const size_t offset = channel->tail % ALLOC_RING_BYTES;
        const size_t room = MIN(head - channel->tail, ALLOC_RING_BYTES - offset);
        struct alloc_record record = {0};
        memcpy(&record, &ring->bytes[offset], MIN(room, sizeof record));
        bool sound = record.size && record.size % 8 == 0 && record.size <= room &&
                     head - channel->tail <= ALLOC_RING_BYTES;
        if (sound && record.kind != ALLOC_PADDING) {
            if (record.time_ns > until_ns && record.time_ns <= now_ns())
                return;
            sound = record.time_ns <= until_ns && deliver(merge, &record, &ring->bytes[offset]);
        }
        if (!sound)
            notes_add(channel->notes, NOTE_WARNING,
                      "the command wrote over the memory that it shares with errbar, so some "
                      "allocations and frees are missing");
        channel->tail = sound ? channel->tail + record.size : head;
        atomic_store_explicit(&ring->tail, channel->tail, memory_order_release);
    }
}

static void deliver_kernel_event(void *context, const struct event *event)
{
    const struct merge *merge = context;
    deliver_until(merge, event->time_ns);
    coverage_apply(merge->channel->coverage, event);
    merge->reader(merge->context, event);
}

uint64_t alloc_channel_drain(struct alloc_channel *channel, struct sampler *sampler,
                             event_reader *reader, void *context)
{
    struct merge merge = {channel, reader, context};
    const uint64_t until_ns = sampler_drain(sampler, deliver_kernel_event, &merge);
    deliver_until(&merge, until_ns);
    if (atomic_exchange(&channel->ring->rung, false))
        alloc_signal(&channel->ring->drains);
    return until_ns;
}
