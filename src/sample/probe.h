/* Probes: a few further samples between the clock's, on one CPU at a time, from which lockstep
 * shows. They are no part of the profile. All but probe_prepare is for the thread that drains. */
#pragma once

#include <errbar/event.h>

#include <linux/perf_event.h>

struct sampler;
struct channel;

struct probing {
    struct channel *channel; /* whose samples are probed, or nullptr */
    pid_t tid;               /* and the only thread there that is, or 0 */
    bool on;
    uint64_t samples, spent; /* on the channels that were probed; spent counts probes */

    struct channel *busy_channel; /* where the last sample was */
    pid_t busy_tid;
    unsigned samples_elsewhere; /* since the last probed one */
};

/* Opens every CPU's probe ahead, for the same tasks as `attr`. Without that, each is opened for one
 * thread when it is needed. A probe that cannot be opened is done without. */
void probe_prepare(struct sampler *sampler, struct perf_event_attr attr, pid_t pid,
                   unsigned long flags);
/* Marks a probe as one. */
void probe_recognize(const struct channel *channel, struct event *event);
/* Marks a sample that is being probed. False for a probe that has no use. */
bool probe_see(struct sampler *sampler, struct channel *channel, struct event *event);
/* Starts, moves or ends the probing, after a drain. */
void probe_steer(struct sampler *sampler);
/* Each window is judged alone, so each needs as many probes as the first. */
void probe_begin_window(struct probing *probing);
