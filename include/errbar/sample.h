/* The kernel's sampling: events on the target, one ring for each CPU, and records in time order.
 * One thread drains a sampler. Any thread may make it follow more, and a drain may be under way. */
#pragma once

#include <errbar/event.h>

/* Something to sample other than the CPU clock. */
struct counter {
    const char *name;
    uint32_t type;
    uint64_t config;
    uint64_t default_period;
    bool only_in_kernel;
};

/* The table ends in a nullptr name. */
extern const struct counter counters[];

/* A period near `nominal`, drawn anew at each call so that it keeps no step with the work. */
uint64_t period_draw(uint64_t nominal);
/* The same for a number of events, which is also prime. */
uint64_t period_draw_count(uint64_t nominal);

struct sampler_options {
    const struct counter *counter; /* nullptr for the CPU clock */
    uint64_t period;               /* nanoseconds, or occurrences */
    size_t ring_size;              /* the most for one CPU, a power of two; 0 to fit the rate */
    bool switches;                 /* report them all, and with privilege sample them too */
    bool no_clock;                 /* with `switches`: take no samples at the period */
    bool silent; /* the samples come from elsewhere: report only tasks and mappings */
};

/* What this machine and user were granted. */
struct sampler_grant {
    const struct counter *counter;
    uint64_t period;
    size_t ring_size, stack_size;
    unsigned cpus;
    bool kernel, silent;
    bool samples_switches;
    bool probes; /* between the samples, to find work in step with the timer */
};

struct sampler;
/* Maps the rings. It fails, naming the cause and the fix, where sampling is not allowed. */
struct sampler *sampler_create(const struct sampler_options *options, struct notes *notes,
                               GError **error);
void sampler_destroy(struct sampler *sampler);
typedef struct sampler Sampler;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sampler, sampler_destroy)
const struct sampler_grant *sampler_grant(const struct sampler *sampler);

/* From the next exec of a child that waits for our word, with all that it will start. */
bool sampler_follow_launch(struct sampler *sampler, pid_t pid, GError **error);
/* Running processes, their threads and descendants, and all that those will start. Returns the
 * processes found, as an array of pid_t for the caller to free. */
GArray *sampler_follow_processes(struct sampler *sampler, const pid_t *pids, size_t count,
                                 GError **error);
/* One thread, without what it starts. A thread that has ended is no failure. */
bool sampler_follow_thread(struct sampler *sampler, pid_t tid, GError **error);
/* Whatever runs in a cgroup, or with nullptr on the whole machine. */
bool sampler_follow_cgroup(struct sampler *sampler, const char *folder, GError **error);
/* Whether that is allowed. It samples nothing. */
bool sampler_may_sample_cpus(GError **error);
void sampler_stop(struct sampler *sampler);

/* Adds the rings to an epoll set, those made later too, with 0 as their data. */
void sampler_watch(struct sampler *sampler, int epoll_fd);

typedef void event_reader(void *context, const struct event *event);
/* Hands over, in time order, every event that happened before the call. Returns that time. */
uint64_t sampler_drain(struct sampler *sampler, event_reader *reader, void *context);
struct sampler_totals sampler_totals(struct sampler *sampler);
/* The same, for the thread that drains, where one profile ends and another may begin. */
struct sampler_totals sampler_end_window(struct sampler *sampler);
