/* Stacks at context switches, which take privilege. One event samples every Nth switch, and a
 * second every switch, for as long as switches are rare. The period of an inherited event cannot be
 * changed, but it can be turned off. */
#pragma once

#include "ring.h"

#include <errbar/event.h>

struct switch_sampling;
struct switch_sampling *switch_sampling_create(void);
void switch_sampling_destroy(struct switch_sampling *sampling);

/* Opens both events like the clock's `attr`, into the ring of `ring_fd`. Returns an errno value. */
int switch_sampling_open(struct switch_sampling *sampling, struct perf_event_attr attr, pid_t pid,
                         int cpu, unsigned long flags, int ring_fd);
void switch_sampling_stop(struct switch_sampling *sampling);

/* For the thread that drains. It takes every event, and sets the cause of a sample. */
void switch_sampling_see(struct switch_sampling *sampling, struct event *event);
