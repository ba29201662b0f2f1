/* The thread that drains the rings and keeps the recording's time. */
#pragma once

#include <errbar/alloc.h>

#include <stdatomic.h>

#define LONGEST_TICK_NS (500 * NS_PER_MS)

struct pump_schedule {
    uint64_t start_ns, duration_ns, window_ns; /* a duration or window of 0 is none */
    uint64_t tick_ns;                          /* between the first ticks */
    const _Atomic uint64_t *round_ns; /* the time from one EVENT_ROUND to the next, or nullptr */
    /* While this is set the rings are left to overflow, which the kernel counts. May be nullptr. */
    const atomic_bool *held_up;
};

/* A pidfd, or -1 with the cause. */
int process_open(pid_t pid, GError **error);

struct pump;
/* Drains at once, but sends no tick until it has a schedule. `allocations` may be nullptr. */
struct pump *pump_create(struct sampler *sampler, struct alloc_channel *allocations,
                         event_reader *reader, void *context, GError **error);
/* The recording ends when all such processes have. Call it before pump_schedule. */
bool pump_watch_process(struct pump *pump, pid_t pid, GError **error);
/* The recording also ends when `stop_fd`, unless that is -1, becomes readable. */
void pump_schedule(struct pump *pump, const struct pump_schedule *schedule, int stop_fd);
/* If it has a schedule, its last event is then a tick that ends the recording. */
void pump_stop(struct pump *pump);
void pump_destroy(struct pump *pump);
