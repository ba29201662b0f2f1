/* Keeps slow work from stalling the drain.
 *
 * An event is normally handled where it lies in the ring, by the thread that drains. When one
 * needs slow work, it and all that follow are copied to a bounded queue, and a worker thread
 * handles them until it has caught up. So the handler runs on one thread at a time, in order. */
#pragma once

#include <errbar/event.h>

/* Returns false, with nothing changed, if the event needs slow work and `may_block` is false. */
typedef bool event_handler(void *context, const struct event *event, bool may_block);

struct backlog;
/* Starts out held: events queue up, and the caller may use the handler's state. */
struct backlog *backlog_create(event_handler *handler, void *context);
void backlog_release(struct backlog *backlog);
/* Handles what is left first, unless it was never released. */
void backlog_destroy(struct backlog *backlog);

/* An event_reader whose context is the backlog. Waits while the queue is full, so that the kernel
 * counts what is lost. */
void backlog_submit(void *opaque, const struct event *event);
