#include "sampler.h"

#include <math.h>
#include <sys/ioctl.h>

/* With the golden section as its fraction, probes fall evenly between the samples. */
#define PERIODS_PER_PROBE 4.382
enum { PROBES_PER_BURST = 16, PROBES_PER_MOVE = 2, SAMPLES_BEFORE_MOVING = 16 };

static void open_probe(struct channel *channel, struct perf_event_attr attr, pid_t pid,
                       unsigned long flags)
{
    attr.sample_period = (uint64_t)((double)attr.sample_period * PERIODS_PER_PROBE);
    attr.disabled = 1;
    attr.enable_on_exec = 0;
    drop_side_records(&attr);
    fd_clear(&channel->probe_fd);
    channel->probe_fd = perf_open(&attr, pid, channel->cpu, flags);
    uint64_t source = 0;
    if (!join_ring(channel->probe_fd, channel->fd, &source))
        fd_clear(&channel->probe_fd);
    else
        channel->former_probe_source = atomic_exchange(&channel->probe_source, source);
}

/* An event added later would end the likeness of a launched command's tasks, which makes switching
 * between them cheap. */
void probe_prepare(struct sampler *sampler, struct perf_event_attr attr, pid_t pid,
                   unsigned long flags)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampler->lock);
    for (unsigned i = 0; sampler->grant.probes && i < sampler->grant.cpus; i++)
        open_probe(&sampler->channels[i], attr, pid, flags);
}

void probe_recognize(const struct channel *channel, struct event *event)
{
    if (event->type == EVENT_SAMPLE &&
        (event->source == channel->probe_source || event->source == channel->former_probe_source))
        event->sample.cause = SAMPLE_AT_PROBE;
}

bool probe_see(struct sampler *sampler, struct channel *channel, struct event *event)
{
    struct probing *probing = &sampler->probing;
    if (event->type != EVENT_SAMPLE || !sampler->grant.probes)
        return true;
    const bool is_probed =
        channel == probing->channel && (!probing->tid || probing->tid == event->tid);
    if (event->sample.cause == SAMPLE_AT_PROBE) {
        probing->spent++;
        return is_probed;
    }
    event->sample.is_probed = is_probed;
    probing->samples += is_probed;
    probing->samples_elsewhere = is_probed ? 0 : probing->samples_elsewhere + 1;
    probing->busy_channel = channel;
    probing->busy_tid = event->tid;
    return true;
}

/* Enough to tell after 500 samples, and 1% of a long window's. */
static uint64_t allowance(uint64_t samples)
{
    return (uint64_t)(3 * sqrt((double)samples)) + samples / 128;
}

static void turn(struct sampler *sampler, bool on)
{
    struct probing *probing = &sampler->probing;
    struct channel *channel = probing->channel;
    if (on == probing->on)
        return;
    probing->on = on;
    if (on && probing->tid)
        open_probe(channel, sampler->attr, probing->tid, 0);
    ioctl(channel->probe_fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    if (!on && probing->tid)
        fd_clear(&channel->probe_fd);
}

void probe_steer(struct sampler *sampler)
{
    struct probing *probing = &sampler->probing;
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampler->lock);
    if (probing->samples_elsewhere >= SAMPLES_BEFORE_MOVING * sampler->grant.cpus ||
        (!probing->channel && probing->samples_elsewhere >= SAMPLES_BEFORE_MOVING)) {
        probing->spent += probing->on ? PROBES_PER_MOVE : 0;
        turn(sampler, false);
        probing->channel = probing->busy_channel;
        probing->tid = sampler->has_probes_ready ? 0 : probing->busy_tid;
        probing->samples_elsewhere = 0;
    }
    const uint64_t most = allowance(probing->samples) + (probing->on ? PROBES_PER_BURST : 0);
    turn(sampler, probing->channel && !sampler->stopped && probing->spent <= most);
}

void probe_begin_window(struct probing *probing)
{
    probing->samples = probing->spent = 0;
}
