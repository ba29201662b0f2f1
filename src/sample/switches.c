#include "switches.h"

#include "sampler.h"

#include <errno.h>
#include <sys/ioctl.h>

enum { STACK_COPY = 32 << 10 };
/* Every switch is sampled while they come less often than this, with a burst allowed. */
#define SWITCH_GAP_NS (500 * NS_PER_US)
#define BURST_NS (100 * SWITCH_GAP_NS)
#define FIRST_PAUSE_NS (100 * NS_PER_MS)

struct switch_sampling {
    uint64_t period;

    GMutex lock; /* over the next four */
    GArray *some_fds, *every_fds;
    GHashTable *cause_of_source;
    bool paused, stopped;

    uint64_t paid_until_ns, pause_ns;
};

static GArray *create_fds(void)
{
    GArray *fds = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(fds, (GDestroyNotify)fd_clear);
    return fds;
}

struct switch_sampling *switch_sampling_create(void)
{
    /* A prime keeps step only with a loop whose count of waits is a multiple of it. */
    static const uint8_t periods[] = {29, 31, 37, 41, 43};
    struct switch_sampling *sampling = g_new0(struct switch_sampling, 1);
    sampling->period = periods[g_random_int_range(0, G_N_ELEMENTS(periods))];
    g_mutex_init(&sampling->lock);
    sampling->some_fds = create_fds();
    sampling->every_fds = create_fds();
    sampling->cause_of_source = g_hash_table_new(nullptr, nullptr);
    sampling->pause_ns = FIRST_PAUSE_NS;
    return sampling;
}

void switch_sampling_destroy(struct switch_sampling *sampling)
{
    g_array_unref(sampling->some_fds);
    g_array_unref(sampling->every_fds);
    g_hash_table_unref(sampling->cause_of_source);
    g_mutex_clear(&sampling->lock);
    g_free(sampling);
}

int switch_sampling_open(struct switch_sampling *sampling, struct perf_event_attr attr, pid_t pid,
                         int cpu, unsigned long flags, int ring_fd)
{
    attr.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
    attr.sample_stack_user = MIN(attr.sample_stack_user, STACK_COPY);
    drop_side_records(&attr);
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampling->lock);
    for (int every = 0; every < 2; every++) {
        attr.sample_period = every ? 1 : sampling->period;
        attr.disabled |= every && sampling->paused;
        const int fd = perf_open(&attr, pid, cpu, flags);
        if (fd < 0)
            return errno;
        g_array_append_val(every ? sampling->every_fds : sampling->some_fds, fd);
        uint64_t source = 0;
        if (!join_ring(fd, ring_fd, &source))
            return errno;
        g_hash_table_insert(
            sampling->cause_of_source, GSIZE_TO_POINTER(source),
            GINT_TO_POINTER(every ? SAMPLE_AT_EVERY_SWITCH : SAMPLE_AT_SOME_SWITCHES));
    }
    return 0;
}

static void tell_all(const GArray *fds, unsigned long request)
{
    for (guint i = 0; i < fds->len; i++)
        ioctl(g_array_index(fds, int, i), request, 0);
}

void switch_sampling_stop(struct switch_sampling *sampling)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampling->lock);
    sampling->stopped = true;
    tell_all(sampling->some_fds, PERF_EVENT_IOC_DISABLE);
    tell_all(sampling->every_fds, PERF_EVENT_IOC_DISABLE);
}

static void set_paused(struct switch_sampling *sampling, bool paused)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampling->lock);
    sampling->paused = paused;
    if (!sampling->stopped)
        tell_all(sampling->every_fds, paused ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE);
}

/* Each switch runs up a debt of time. A change touches every thread's events, so pauses grow. */
static void count_switch(struct switch_sampling *sampling, uint64_t time_ns)
{
    const uint64_t debt_ns = sampling->paid_until_ns - MIN(time_ns, sampling->paid_until_ns);
    sampling->paid_until_ns = time_ns + MIN(debt_ns + SWITCH_GAP_NS, sampling->pause_ns);
    if (sampling->paused && !debt_ns) {
        set_paused(sampling, false);
        sampling->pause_ns = MIN(2 * sampling->pause_ns, 10 * NS_PER_S);
    } else if (!sampling->paused && debt_ns > BURST_NS) {
        set_paused(sampling, true);
        sampling->paid_until_ns = time_ns + sampling->pause_ns;
    }
}

void switch_sampling_see(struct switch_sampling *sampling, struct event *event)
{
    if (event->type == EVENT_SWITCH && event->direction != SWITCH_IN)
        count_switch(sampling, event->time_ns);
    if (event->type != EVENT_SAMPLE)
        return;
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampling->lock);
    event->sample.cause = GPOINTER_TO_UINT(
        g_hash_table_lookup(sampling->cause_of_source, GSIZE_TO_POINTER(event->source)));
}
