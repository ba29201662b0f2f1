#include "pump.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HELD_UP_WAIT_NS (10 * NS_PER_MS)
#define EARLY_DRAIN_NS (10 * NS_PER_MS)
#define CHANGES_LAST_NS (200 * NS_PER_MS)

enum wake { WAKE_RING, WAKE_SCHEDULE, WAKE_STOP, WAKE_PROCESS };

struct pump {
    struct sampler *sampler;
    struct alloc_channel *allocations;
    event_reader *reader;
    void *context;
    GThread *thread;
    int epoll_fd, schedule_fd, stop_fd;
    GArray *process_fds;
    struct pump_schedule schedule;
    atomic_bool scheduled;
    guint processes_ended;
    uint64_t last_change_ns;
};

static void watch(const struct pump *pump, int fd, enum wake wake)
{
    epoll_ctl(pump->epoll_fd, EPOLL_CTL_ADD, fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLONESHOT, .data.u32 = wake});
}

/* A small ring fills in a few milliseconds, less than a busy target's turn on the CPU. A short
 * slice asks the scheduler to run us sooner, not more. Both requests may be refused. */
static void ask_to_run_promptly(void)
{
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) - 10);
    const struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline, period;
    } attributes = {.size = sizeof attributes,
                    .nice = getpriority(PRIO_PROCESS, 0),
                    .slice_ns = 200 * NS_PER_US};
    if (sched_getscheduler(0) == SCHED_OTHER)
        syscall(SYS_sched_setattr, 0, &attributes, 0);
}

/* Sleeps until a ring wakes us or `until_ns`. Returns whether the recording must end. */
static bool wait_for_work(struct pump *pump, uint64_t until_ns)
{
    struct epoll_event ready[64];
    const uint64_t time_ns = now_ns(), left_ns = until_ns - MIN(time_ns, until_ns);
    const int count = epoll_wait(pump->epoll_fd, ready, G_N_ELEMENTS(ready),
                                 (int)MIN(left_ns / NS_PER_MS + (left_ns > 0), INT_MAX));
    bool stop = false;
    for (int i = 0; i < count; i++)
        stop |=
            ready[i].data.u32 == WAKE_STOP || (ready[i].data.u32 == WAKE_PROCESS &&
                                               ++pump->processes_ended == pump->process_fds->len);
    return stop;
}

static void pass_on(void *opaque, const struct event *event)
{
    struct pump *pump = opaque;
    if (event->type == EVENT_MAP)
        pump->last_change_ns = event->time_ns;
    pump->reader(pump->context, event);
}

static uint64_t drain(struct pump *pump)
{
    return pump->allocations ? alloc_channel_drain(pump->allocations, pump->sampler, pass_on, pump)
                             : sampler_drain(pump->sampler, pass_on, pump);
}

/* Some code can be read only while its process lives or its file is there. So while programs are
 * starting, the rings are drained without waiting for them to fill. */
static uint64_t early_drain_after(const struct pump *pump, uint64_t time_ns)
{
    const uint64_t change_ns = MAX(pump->last_change_ns, pump->schedule.start_ns);
    return time_ns < change_ns + CHANGES_LAST_NS ? time_ns + EARLY_DRAIN_NS : UINT64_MAX;
}

static void send_tick(struct pump *pump, uint64_t time_ns, struct tick tick)
{
    if (tick.ends_window)
        tick.totals = sampler_end_window(pump->sampler);
    pump->reader(pump->context,
                 &(struct event){.type = EVENT_TICK, .time_ns = time_ns, .tick = tick});
}

/* The first of start + interval, start + 2 * interval, ... that is after `time_ns`. */
static uint64_t next_after(uint64_t time_ns, uint64_t start_ns, uint64_t interval_ns)
{
    return interval_ns ? time_ns + interval_ns - (time_ns - start_ns) % interval_ns : UINT64_MAX;
}

/* A tick wakes three threads with cold caches, so ticks grow rarer as the recording grows older. */
static uint64_t tick_after(uint64_t time_ns, const struct pump_schedule *plan)
{
    uint64_t interval_ns = plan->tick_ns;
    while (interval_ns < MIN((time_ns - plan->start_ns) / 8, LONGEST_TICK_NS))
        interval_ns *= 2;
    return next_after(time_ns, plan->start_ns, MIN(interval_ns, LONGEST_TICK_NS));
}

static void keep_schedule(struct pump *pump)
{
    const struct pump_schedule *plan = &pump->schedule;
    const uint64_t end = next_after(plan->start_ns, plan->start_ns, plan->duration_ns);
    for (uint64_t drained = plan->start_ns, last_round = drained;;) {
        const uint64_t window_end = next_after(drained, plan->start_ns, plan->window_ns);
        const uint64_t tick = MIN(tick_after(drained, plan), window_end);
        const uint64_t round = plan->round_ns ? last_round + *plan->round_ns : UINT64_MAX;
        const uint64_t early = early_drain_after(pump, drained);
        if (wait_for_work(pump, MIN(MIN(tick, round), MIN(early, end))) || now_ns() >= end)
            return;
        while (plan->held_up && *plan->held_up) {
            const uint64_t next_ns = now_ns() + HELD_UP_WAIT_NS;
            if (wait_for_work(pump, MIN(next_ns, end)) || now_ns() >= end)
                return;
        }
        drained = drain(pump);
        if (drained >= round) {
            last_round = drained;
            pump->reader(pump->context, &(struct event){.type = EVENT_ROUND, .time_ns = drained});
        }
        if (drained >= tick && drained < end)
            send_tick(pump, drained, (struct tick){.ends_window = drained >= window_end});
    }
}

static void *run(void *opaque)
{
    struct pump *pump = opaque;
    ask_to_run_promptly();
    bool stop = false;
    while (!pump->scheduled && !(stop = wait_for_work(pump, UINT64_MAX)))
        drain(pump);
    if (!pump->scheduled)
        return nullptr;
    if (!stop)
        keep_schedule(pump);
    if (pump->allocations)
        alloc_channel_close(pump->allocations);
    sampler_stop(pump->sampler);
    send_tick(pump, drain(pump), (struct tick){.ends_window = true, .ends_recording = true});
    return nullptr;
}

struct pump *pump_create(struct sampler *sampler, struct alloc_channel *allocations,
                         event_reader *reader, void *context, GError **error)
{
    struct pump *pump = g_new0(struct pump, 1);
    pump->sampler = sampler;
    pump->allocations = allocations;
    pump->reader = reader;
    pump->context = context;
    pump->process_fds = g_array_new(false, false, sizeof(int));
    g_array_set_clear_func(pump->process_fds, (GDestroyNotify)fd_clear);
    pump->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    pump->schedule_fd = eventfd(0, EFD_CLOEXEC);
    pump->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (pump->epoll_fd < 0 || pump->schedule_fd < 0 || pump->stop_fd < 0) {
        fail_errno(error, errno, "cannot wait for samples");
        pump_destroy(pump);
        return nullptr;
    }
    sampler_watch(sampler, pump->epoll_fd);
    if (allocations)
        alloc_channel_watch(allocations, pump->epoll_fd);
    watch(pump, pump->schedule_fd, WAKE_SCHEDULE);
    watch(pump, pump->stop_fd, WAKE_STOP);
    pump->thread = g_thread_new("errbar-drain", run, pump);
    return pump;
}

static bool explain_unwatchable(GError **error, int code, pid_t pid)
{
    g_autofree char *status = proc_read("/proc/%d/status", pid);
    const pid_t process = (pid_t)proc_field_number(status, "Tgid:", pid);
    if (process != pid)
        return fail(error, "%d is a thread of process %d.\nUse -p %d --thread %d.", pid, process,
                    process, pid);
    if (code == ESRCH)
        return fail(error, "there is no process %d", pid);
    return fail_errno(error, code, "cannot watch process %d", pid);
}

int process_open(pid_t pid, GError **error)
{
    const int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (fd < 0)
        explain_unwatchable(error, errno, pid);
    return fd;
}

bool pump_watch_process(struct pump *pump, pid_t pid, GError **error)
{
    const int fd = process_open(pid, error);
    if (fd >= 0)
        g_array_append_val(pump->process_fds, fd);
    return fd >= 0;
}

void pump_schedule(struct pump *pump, const struct pump_schedule *schedule, int stop_fd)
{
    pump->schedule = *schedule;
    pump->scheduled = true;
    for (guint i = 0; i < pump->process_fds->len; i++)
        watch(pump, g_array_index(pump->process_fds, int, i), WAKE_PROCESS);
    if (stop_fd >= 0)
        watch(pump, stop_fd, WAKE_STOP);
    eventfd_write(pump->schedule_fd, 1);
}

void pump_stop(struct pump *pump)
{
    eventfd_write(pump->stop_fd, 1);
}

void pump_destroy(struct pump *pump)
{
    if (pump->thread) {
        pump_stop(pump);
        g_thread_join(pump->thread);
    }
    fd_clear(&pump->epoll_fd);
    fd_clear(&pump->schedule_fd);
    fd_clear(&pump->stop_fd);
    g_array_unref(pump->process_fds);
    g_free(pump);
}
