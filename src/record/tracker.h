/* Turns events into batches of unwound samples. One thread at a time, as the backlog ensures. */
#pragma once

#include "backlog.h"
#include "batch.h"

struct tracker;
/* It lasts over several recordings, so that files are opened once. */
struct tracker *tracker_create(enum unwind_method method, enum profile_mode mode,
                               struct conveyor *conveyor, struct notes *notes);
void tracker_destroy(struct tracker *tracker);

/* Reads the processes (of pid_t) that are already there, and returns the time at which the
 * recording starts. The scope and the sampler are borrowed until the tick that ends it. */
uint64_t tracker_begin(struct tracker *tracker, const struct scope *scope, const GArray *processes,
                       struct sampler *sampler);
event_handler tracker_handle;
/* How often it wants an EVENT_ROUND, which any thread may read; nullptr for never. */
const _Atomic uint64_t *tracker_round_ns(const struct tracker *tracker);
