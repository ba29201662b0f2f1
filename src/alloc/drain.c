/* Reading the library's records, each process's in time order with the kernel's of it. */
#include "private.h"

/* A ring's number goes above these bits of its serials, so that it can free only its own blocks. */
enum { SERIAL_BITS = 36 };
/* No address space is larger. */
#define LARGEST_BLOCK (UINT64_C(1) << 48)
/* Once blocks add up to this, huge ones are taken for lies, so that no sum overflows. */
#define PLAUSIBLE_TOTAL (UINT64_C(1) << 60)

struct merge {
    struct alloc_channel *channel;
    event_reader *reader;
    void *context;
    bool admitted;
};

static bool read_sample(struct alloc_channel *channel, const void *bytes, size_t size,
                        struct event *event)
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
    const uint64_t largest = channel->block_bytes < PLAUSIBLE_TOTAL ? LARGEST_BLOCK : UINT32_MAX;
    const bool sound = event->sample.stack_size <= size - sizeof *sample && event->tid > 0 &&
                       block->size && block->size <= largest && block->entry < ENTRY_COUNT;
    channel->block_bytes += sound ? block->size : 0;
    return sound;
}

/* `record` is our own copy of the start of `bytes`. False if it makes no sense. */
static bool deliver(const struct merge *merge, const struct inbox *inbox,
                    const struct alloc_record *record, const void *bytes)
{
    struct event event = {.type = EVENT_FREE,
                          .pid = inbox->pid,
                          .tid = record->tid,
                          .time_ns = record->time_ns,
                          .amount = inbox->number << SERIAL_BITS |
                                    record->serial % (UINT64_C(1) << SERIAL_BITS)};
    if (record->size < sizeof *record || !event.amount)
        return false;
    if (record->kind == ALLOC_HOOKED || record->kind == ALLOC_BYPASSED)
        coverage_loaded(merge->channel->coverage, inbox->pid, record->kind == ALLOC_BYPASSED);
    else if (record->kind == ALLOC_FREED ||
             (record->kind == ALLOC_SAMPLED &&
              read_sample(merge->channel, bytes, record->size, &event)))
        merge->reader(merge->context, &event);
    else
        return false;
    return true;
}

static void read_ring(const struct merge *merge, struct inbox *inbox, uint64_t until_ns)
{
    struct alloc_ring *ring = inbox->ring;
    for (const uint64_t head = ring->head & ~UINT64_C(7); inbox->tail != head;) {
        const size_t offset = inbox->tail % ALLOC_RING_BYTES;
        const size_t room = MIN(head - inbox->tail, ALLOC_RING_BYTES - offset);
        struct alloc_record record = {};
        memcpy(&record, &ring->bytes[offset], MIN(room, sizeof record));
        bool sound = record.size && record.size % 8 == 0 && record.size <= room &&
                     head - inbox->tail <= ALLOC_RING_BYTES;
        if (sound && record.kind != ALLOC_PADDING) {
            if (record.time_ns > until_ns && record.time_ns <= now_ns())
                return;
            sound =
                record.time_ns <= until_ns && deliver(merge, inbox, &record, &ring->bytes[offset]);
        }
        if (!sound)
            notes_add(merge->channel->notes, NOTE_WARNING,
                      "the command wrote over the memory that it shares with errbar, so some "
                      "allocations and frees are missing");
        inbox->tail = sound ? inbox->tail + record.size : head;
        atomic_store_explicit(&ring->tail, inbox->tail, memory_order_release);
    }
}

/* The kernel's record of an exec or a fork lies between any two of its rings, and orders them. */
static void read_process(const struct merge *merge, struct inbox *latest, uint64_t until_ns)
{
    for (struct inbox *inbox = latest; inbox; inbox = inbox->earlier)
        read_ring(merge, inbox, until_ns);
}

/* Only after the sampler has fixed the drain's end is every ring from before that sure to be in. */
static void admit_once(struct merge *merge)
{
    if (!merge->admitted)
        reception_admit(&merge->channel->reception);
    merge->admitted = true;
}

static void deliver_kernel_event(void *context, const struct event *event)
{
    struct merge *merge = context;
    admit_once(merge);
    read_process(
        merge, g_hash_table_lookup(merge->channel->reception.inboxes, GINT_TO_POINTER(event->pid)),
        event->time_ns);
    if (coverage_apply(merge->channel->coverage, event))
        merge->reader(merge->context, event);
}

uint64_t alloc_channel_drain(struct alloc_channel *channel, struct sampler *sampler,
                             event_reader *reader, void *context)
{
    struct merge merge = {channel, reader, context, false};
    const uint64_t until_ns = sampler_drain(sampler, deliver_kernel_event, &merge);
    admit_once(&merge);
    GHashTableIter inboxes;
    g_hash_table_iter_init(&inboxes, channel->reception.inboxes);
    for (struct inbox *inbox = nullptr;
         g_hash_table_iter_next(&inboxes, nullptr, (void **)&inbox);) {
        read_process(&merge, inbox, until_ns);
        if (atomic_exchange(&inbox->ring->rung, false))
            alloc_signal(&inbox->ring->drains);
    }
    reception_sweep(&channel->reception, until_ns);
    return until_ns;
}
