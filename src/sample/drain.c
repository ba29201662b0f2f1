/* Merging the rings in time order, and counting what never reached them. */
#include "sampler.h"

#include <unistd.h>

/* A thread born during an attach can have an inherited event and one of its own on the same CPU,
 * and passes both on. Only the first that speaks is heard. */
static bool is_duplicate(struct sampler *sampler, struct channel *channel,
                         const struct event *event)
{
    if (!channel->source_of_thread || event->type == EVENT_LOST)
        return false;
    if (event->type == EVENT_SAMPLE && event->sample.cause != SAMPLE_AT_PERIOD)
        return false; /* a probe is alone, and a switch's second stack only replaces its first */
    void *thread = GINT_TO_POINTER(event->source_tid), *source = GSIZE_TO_POINTER(event->source);
    const void *first = g_hash_table_lookup(channel->source_of_thread, thread);
    if (!first) {
        g_hash_table_insert(channel->source_of_thread, thread, source);
    } else if (first != source) {
        sampler->has_duplicates = true;
        return true;
    }
    if (event->type == EVENT_EXIT || event->type == EVENT_FORK)
        for (unsigned i = 0; i < sampler->grant.cpus; i++)
            g_hash_table_remove(sampler->channels[i].source_of_thread, GINT_TO_POINTER(event->tid));
    return false;
}

static void count_losses(struct sampler *sampler, struct channel *channel,
                         const struct event *event)
{
    if (event->type == EVENT_LOST) {
        sampler->lost += event->amount;
    } else if (event->type == EVENT_THROTTLE) {
        channel->throttled_since = event->time_ns;
    } else if (event->type == EVENT_UNTHROTTLE && channel->throttled_since &&
               !sampler->grant.counter) {
        /* A running thread is released at the next tick, so a longer gap is one that slept. */
        const uint64_t gap = MIN(event->time_ns - channel->throttled_since, 10 * NS_PER_MS);
        sampler->throttled += gap / sampler->grant.period;
        channel->throttled_since = 0;
    }
}

static void deliver(struct sampler *sampler, struct channel *channel, event_reader *reader,
                    void *context)
{
    struct event event;
    const void *record = ring_record(&channel->ring, sampler->spare_record);
    const bool has_samples = channel < sampler->channels + sampler->grant.cpus;
    const bool decoded = event_decode(record, channel->ring.next_size, &event);
    if (decoded && sampler->switch_sampling)
        switch_sampling_see(sampler->switch_sampling, &event);
    if (decoded)
        probe_recognize(channel, &event);
    if (decoded && (has_samples || event.type == EVENT_THREAD_TOTAL) &&
        !(sampler->may_have_duplicates && is_duplicate(sampler, channel, &event)) &&
        probe_see(sampler, channel, &event)) {
        count_losses(sampler, channel, &event);
        if (sampler->has_inherited_timers)
            parents_see(&sampler->parents, &event, sampler->grant.period);
        reader(context, &event);
    }
    ring_advance(&channel->ring);
}

uint64_t sampler_drain(struct sampler *sampler, event_reader *reader, void *context)
{
    /* Whatever an earlier record depends on, such as its mapping, was published before this time
     * and so before any head is read. The limit also ends the drain however fast records come. */
    const uint64_t until = now_ns();
    const unsigned count = sampler->channel_count;
    struct channel **busy = g_newa(struct channel *, count);
    unsigned busy_count = 0;
    for (unsigned i = 0; i < count; i++) {
        ring_refresh(&sampler->channels[i].ring);
        if (sampler->channels[i].ring.next_time <= until)
            busy[busy_count++] = &sampler->channels[i];
    }
    while (busy_count) {
        unsigned first = 0;
        for (unsigned i = 1; i < busy_count; i++)
            if (busy[i]->ring.next_time < busy[first]->ring.next_time)
                first = i;
        deliver(sampler, busy[first], reader, context);
        if (busy[first]->ring.next_time > until)
            busy[first] = busy[--busy_count];
    }
    probe_steer(sampler);
    parents_release(&sampler->parents, until);
    return until;
}

struct sampler_totals sampler_totals(struct sampler *sampler)
{
    struct sampler_totals totals = {.lost = sampler->lost, .throttled = sampler->throttled};
    /* A ring that stays full to the end gets no record of its loss, but the events know. */
    uint64_t lost = 0;
    g_mutex_lock(&sampler->lock);
    for (guint i = 0; i < sampler->event_fds->len; i++) {
        struct {
            uint64_t count, running_ns, lost;
        } values = {};
        if (read(g_array_index(sampler->event_fds, int, i), &values, sizeof values) > 0) {
            totals.counted += values.count;
            totals.timed_ns += values.running_ns;
            lost += values.lost;
        }
    }
    g_mutex_unlock(&sampler->lock);
    totals.lost = MAX(totals.lost, lost);
    if (sampler->has_duplicates)
        totals.counted = totals.timed_ns = 0;
    return totals;
}

struct sampler_totals sampler_end_window(struct sampler *sampler)
{
    probe_begin_window(&sampler->probing);
    return sampler_totals(sampler);
}
