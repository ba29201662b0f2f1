/* Choosing the event's attributes, mapping the rings and opening events. */
#include "sampler.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    LARGEST_STACK_COPY = RECORD_MAX_SIZE - 8,
    SAMPLES_IN_SMALLEST_RING = 8,
    SMALLEST_RING = 64 << 10,
    SMALL_RING_TOTAL = 32 << 20,
    SILENT_RING = 256 << 10,
    SHORTEST_PERIOD_NS = 10000, /* the kernel's timer goes no faster */
};
/* How long a ring should last a reader that is kept off the CPU. */
#define RING_LASTS_NS (30 * NS_PER_MS)
/* The reader sleeps for as long as it can while this much time is left to wake it. */
#define WAKE_MARGIN_NS (15 * NS_PER_MS)

int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags)
{
    int fd = (int)syscall(SYS_perf_event_open, attr, pid, cpu, -1, flags | PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0 && fd >= getdtablesize() - SPARE_DESCRIPTORS) {
        fd_clear(&fd);
        errno = EMFILE;
    }
    return fd;
}

struct perf_event_attr dummy_attr(void)
{
    return (struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                    .type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .sample_type = RECORD_IDENTITY,
                                    .sample_id_all = 1,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1,
                                    .disabled = 1};
}

static struct perf_event_attr fullest_attr(const struct counter *counter, uint64_t period)
{
    struct perf_event_attr attr = dummy_attr();
    attr.type = counter ? counter->type : PERF_TYPE_SOFTWARE;
    attr.config = counter ? counter->config : PERF_COUNT_SW_CPU_CLOCK;
    attr.sample_period = period;
    attr.sample_type |= RECORD_STACKS;
    attr.sample_regs_user = arch_host()->perf_register_mask;
    attr.sample_stack_user = LARGEST_STACK_COPY;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING | PERF_FORMAT_LOST;
    attr.exclude_kernel = attr.exclude_hv = 0;
    attr.mmap = attr.mmap2 = attr.build_id = 1; /* mmap2 alone reports nothing */
    attr.comm = attr.comm_exec = attr.task = 1;
    return attr;
}

void drop_side_records(struct perf_event_attr *attr)
{
    attr->mmap = attr->mmap2 = attr->build_id = attr->comm = attr->comm_exec = attr->task = 0;
    attr->context_switch = 0;
}

bool join_ring(int fd, int ring_fd, uint64_t *source)
{
    return ioctl(fd, PERF_EVENT_IOC_ID, source) == 0 &&
           ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring_fd) == 0;
}

/* Gives up, one at a time, what this kernel lacks or this user may not have. */
static bool negotiate(struct sampler *sampler, GError **error)
{
    struct perf_event_attr *attr = &sampler->attr;
    const bool needs_kernel = sampler->grant.counter && sampler->grant.counter->only_in_kernel;
    for (;;) {
        scoped_fd int fd = perf_open(attr, 0, -1, 0);
        if (fd >= 0)
            break;
        if ((errno == EACCES || errno == EPERM) && !attr->exclude_kernel && !needs_kernel)
            attr->exclude_kernel = attr->exclude_callchain_kernel = attr->exclude_hv = 1;
        else if (errno == EINVAL && attr->read_format & PERF_FORMAT_LOST)
            attr->read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
        else if (errno == EINVAL && attr->build_id)
            attr->build_id = 0;
        else
            return explain_refusal(error, errno, sampler->grant.counter);
    }
    attr->disabled = 0;
    sampler->grant.kernel = !attr->exclude_kernel;
    return true;
}

static uint64_t allowed_period(const struct sampler_options *options, struct notes *notes)
{
    if (options->counter || options->silent)
        return options->period;
    const int64_t most_hz = proc_number("/proc/sys/kernel/perf_event_max_sample_rate", INT_MAX);
    const uint64_t shortest = MAX(NS_PER_S / (uint64_t)MAX(most_hz, 1), SHORTEST_PERIOD_NS);
    if (options->period >= shortest)
        return options->period;
    const uint64_t period = shortest + shortest / 20;
    notes_add(notes, NOTE_WARNING,
              "the kernel allows at most %" G_GUINT64_FORMAT " samples a second "
              "(kernel.perf_event_max_sample_rate), so the rate is %" G_GUINT64_FORMAT " Hz",
              NS_PER_S / shortest, NS_PER_S / period);
    return period;
}

static size_t ring_bytes_in(const struct sampler *sampler, uint64_t time_ns)
{
    if (sampler->grant.silent)
        return 0;
    /* Other events come at no known rate, and in bursts. */
    const uint64_t interval_ns = sampler->grant.counter || sampler->grant.samples_switches
                                     ? NS_PER_MS / 4
                                     : sampler->grant.period;
    return (size_t)(time_ns / interval_ns) * RECORD_MAX_SIZE;
}

static size_t wanted_ring_size(const struct sampler *sampler)
{
    const size_t most = CLAMP(((size_t)512 << 20) / sampler->grant.cpus, 2 << 20, 32 << 20);
    size_t size = sampler->grant.silent ? SILENT_RING : 1 << 20;
    while (size < ring_bytes_in(sampler, RING_LASTS_NS) && size * 2 <= most)
        size *= 2;
    /* Waking costs as much as many samples, so twice the room pays where there are few rings. */
    const bool often = ring_bytes_in(sampler, 2 * RING_LASTS_NS) > size;
    return often && 2 * size * sampler->grant.cpus <= SMALL_RING_TOTAL ? 2 * size : size;
}

/* Edges only, since a ring whose threads are gone stays hung up. */
static void watch_channel(const struct sampler *sampler, const struct channel *channel)
{
    epoll_ctl(sampler->epoll_fd, EPOLL_CTL_ADD, channel->fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
}

static void close_channels(struct sampler *sampler)
{
    for (unsigned i = 0; i < sampler->channel_count; i++) {
        ring_unmap(&sampler->channels[i].ring);
        fd_clear(&sampler->channels[i].fd);
        fd_clear(&sampler->channels[i].probe_fd);
        g_clear_pointer(&sampler->channels[i].source_of_thread, g_hash_table_unref);
    }
    sampler->channel_count = 0;
}

/* A ring that belonged to an event on the target would hang up when that thread ends, while
 * others still fill it. So each belongs to a dummy on ourselves. Returns an errno value. */
static int open_channels(struct sampler *sampler, const GArray *cpus, size_t ring_size)
{
    struct perf_event_attr attr = dummy_attr();
    const size_t margin = CLAMP(ring_bytes_in(sampler, WAKE_MARGIN_NS),
                                MIN(ring_size / 2, MAX(ring_size / 4, 1 << 20)), ring_size / 8 * 7);
    attr.watermark = 1;
    attr.wakeup_watermark = (uint32_t)(ring_size - margin);
    for (guint i = 0; i < cpus->len; i++) {
        struct channel *channel = &sampler->channels[sampler->channel_count++];
        *channel = (struct channel){.cpu = g_array_index(cpus, int, i),
                                    .probe_fd = -1,
                                    .source_of_thread = g_hash_table_new(nullptr, nullptr)};
        channel->fd = perf_open(&attr, 0, channel->cpu, 0);
        if (channel->fd < 0 || !ring_map(&channel->ring, channel->fd, ring_size)) {
            const int code = errno;
            close_channels(sampler);
            return code;
        }
    }
    return 0;
}

static bool map_rings(struct sampler *sampler, const GArray *cpus, size_t wanted, GError **error)
{
    size_t size = wanted;
    for (int code = 0; (code = open_channels(sampler, cpus, size)); size /= 2) {
        if (code == EMFILE || code == ENFILE)
            return explain_descriptors(error, 2 * (size_t)cpus->len);
        if (code != EPERM && code != ENOMEM)
            return fail_errno(error, code, "cannot map a sample ring");
        if (size <= SMALLEST_RING)
            return explain_locked_memory(error, cpus->len, size);
    }
    sampler->grant.ring_size = size;
    sampler->grant.stack_size = MIN(LARGEST_STACK_COPY, size / SAMPLES_IN_SMALLEST_RING);
    sampler->attr.sample_stack_user = (uint32_t)sampler->grant.stack_size;
    if (sampler->grant.stack_size < LARGEST_STACK_COPY && !sampler->grant.silent)
        notes_add(sampler->notes, NOTE_WARNING,
                  "the rings hold only %zu KiB each, so stacks are cut at %zu KiB; "
                  "a higher %s allows larger ones",
                  size >> 10, sampler->grant.stack_size >> 10,
                  size < wanted ? "'ulimit -l'" : "--ring-size");
    return true;
}

struct sampler *sampler_create(const struct sampler_options *options, struct notes *notes,
                               GError **error)
{
    g_autoptr(Sampler) sampler = g_new0(struct sampler, 1);
    g_mutex_init(&sampler->lock);
    sampler->notes = notes;
    sampler->grant.counter = options->counter;
    sampler->grant.silent = options->silent;
    sampler->grant.probes = !options->counter && !options->silent && !options->switches;
    sampler->epoll_fd = -1;
    sampler->event_fds = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(sampler->event_fds, (GDestroyNotify)fd_clear);
    sampler->grant.period = allowed_period(options, notes);
    sampler->attr = fullest_attr(options->counter, sampler->grant.period);
    if (options->silent || options->no_clock)
        sampler->attr.config = PERF_COUNT_SW_DUMMY;
    sampler->attr.context_switch = options->switches;

    g_autoptr(GArray) cpus = negotiate(sampler, error) ? proc_online_cpus(error) : nullptr;
    if (!cpus)
        return nullptr;
    sampler->grant.cpus = cpus->len;
    sampler->grant.samples_switches = options->switches && sampler->grant.kernel;
    if (sampler->grant.samples_switches)
        sampler->switch_sampling = switch_sampling_create();
    sampler->channels = g_new0(struct channel, 2 * cpus->len);
    const size_t size = options->ring_size ? options->ring_size : wanted_ring_size(sampler);
    return map_rings(sampler, cpus, size, error) ? g_steal_pointer(&sampler) : nullptr;
}

void sampler_destroy(struct sampler *sampler)
{
    if (!sampler)
        return;
    g_array_unref(sampler->event_fds);
    parents_release(&sampler->parents, UINT64_MAX);
    g_clear_pointer(&sampler->switch_sampling, switch_sampling_destroy);
    close_channels(sampler);
    g_free(sampler->channels);
    g_mutex_clear(&sampler->lock);
    g_free(sampler);
}

const struct sampler_grant *sampler_grant(const struct sampler *sampler)
{
    return &sampler->grant;
}

int sampler_open_everywhere(struct sampler *sampler, struct perf_event_attr attr, pid_t pid,
                            unsigned long flags)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampler->lock);
    const guint before = sampler->event_fds->len;
    sampler->has_inherited_timers =
        attr.inherit && attr.config == PERF_COUNT_SW_CPU_CLOCK && !sampler->grant.counter;
    for (unsigned i = 0; i < sampler->grant.cpus && !sampler->stopped; i++) {
        const int fd = perf_open(&attr, pid, sampler->channels[i].cpu, flags);
        if (fd >= 0)
            g_array_append_val(sampler->event_fds, fd);
        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, sampler->channels[i].fd) != 0) {
            const int code = errno;
            /* A thread that has just ended may have passed these on to a new one. */
            if (code != ESRCH)
                g_array_set_size(sampler->event_fds, before);
            return code;
        }
    }
    int code = 0;
    for (unsigned i = 0;
         sampler->switch_sampling && !sampler->stopped && !code && i < sampler->grant.cpus; i++)
        code = switch_sampling_open(sampler->switch_sampling, attr, pid, sampler->channels[i].cpu,
                                    flags, sampler->channels[i].fd);
    return code;
}

/* Asks for each thread's CPU time as it ends, which is the only chance to learn it. The records
 * are written from whichever CPU the thread ends on, so they cannot share a ring with samples.
 * Without them, the time is still counted, only under no name. */
static void ask_for_thread_totals(struct sampler *sampler, pid_t pid)
{
    struct perf_event_attr attr = dummy_attr();
    attr.config = PERF_COUNT_SW_TASK_CLOCK;
    attr.inherit = attr.inherit_stat = attr.enable_on_exec = 1;
    for (unsigned i = 0; i < sampler->grant.cpus; i++) {
        struct channel *channel = &sampler->channels[sampler->channel_count];
        channel->probe_fd = -1;
        channel->fd = perf_open(&attr, pid, sampler->channels[i].cpu, 0);
        if (channel->fd < 0 || !ring_map(&channel->ring, channel->fd, SMALLEST_RING)) {
            fd_clear(&channel->fd);
            return;
        }
        sampler->channel_count++;
        watch_channel(sampler, channel);
    }
}

bool sampler_follow_launch(struct sampler *sampler, pid_t pid, GError **error)
{
    struct perf_event_attr attr = sampler->attr;
    attr.inherit = attr.disabled = attr.enable_on_exec = 1;
    sampler->has_probes_ready = true;
    const int code = sampler_open_everywhere(sampler, attr, pid, 0);
    if (code == EMFILE || code == ENFILE)
        return explain_descriptors(error, 2 * (size_t)sampler->grant.cpus);
    if (code)
        return explain_process_refusal(error, code, pid);
    /* Switch records tell the same, and that clock would make each switch dearer. */
    if (!sampler->grant.counter && !attr.context_switch)
        ask_for_thread_totals(sampler, pid);
    probe_prepare(sampler, attr, pid, 0);
    return true;
}

/* Linux 5.10 leaves a CPU's first cgroup event idle until the CPU changes cgroup, which a busy one
 * may never do. It looks again when the event is enabled. */
static void restart_events(struct sampler *sampler)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&sampler->lock);
    for (guint i = 0; i < sampler->event_fds->len; i++) {
        ioctl(g_array_index(sampler->event_fds, int, i), PERF_EVENT_IOC_DISABLE, 0);
        ioctl(g_array_index(sampler->event_fds, int, i), PERF_EVENT_IOC_ENABLE, 0);
    }
}

bool sampler_follow_cgroup(struct sampler *sampler, const char *folder, GError **error)
{
    scoped_fd int cgroup = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder && cgroup < 0)
        return fail_errno(error, errno, "cannot open the cgroup %s", folder);
    struct perf_event_attr attr = sampler->attr;
    attr.exclude_idle = attr.type == PERF_TYPE_SOFTWARE;
    sampler->has_probes_ready = true;
    const unsigned long flags = folder ? PERF_FLAG_PID_CGROUP : 0;
    const int code = sampler_open_everywhere(sampler, attr, cgroup, flags);
    if (code == EMFILE || code == ENFILE)
        return explain_descriptors(error, 2 * (size_t)sampler->grant.cpus);
    if (code)
        return explain_cpu_wide_refusal(error, code, folder);
    if (folder)
        restart_events(sampler);
    probe_prepare(sampler, attr, cgroup, flags);
    return true;
}

bool sampler_may_sample_cpus(GError **error)
{
    struct perf_event_attr attr = dummy_attr();
    scoped_fd int fd = perf_open(&attr, -1, sched_getcpu(), 0);
    return fd >= 0 || explain_cpu_wide_refusal(error, errno, nullptr);
}

void sampler_stop(struct sampler *sampler)
{
    g_mutex_lock(&sampler->lock);
    sampler->stopped = true;
    if (sampler->switch_sampling)
        switch_sampling_stop(sampler->switch_sampling);
    for (guint i = 0; i < sampler->event_fds->len; i++)
        ioctl(g_array_index(sampler->event_fds, int, i), PERF_EVENT_IOC_DISABLE, 0);
    g_mutex_unlock(&sampler->lock);
}

void sampler_watch(struct sampler *sampler, int epoll_fd)
{
    sampler->epoll_fd = epoll_fd;
    for (unsigned i = 0; i < sampler->channel_count; i++)
        watch_channel(sampler, &sampler->channels[i]);
}
