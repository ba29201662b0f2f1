#include "backlog.h"

#include <stdatomic.h>

enum { MOST_QUEUED_BYTES = 64 << 20 };

struct backlog {
    event_handler *handler;
    void *context;
    GThread *worker;
    atomic_bool behind; /* the handler is not the draining thread's to call */

    GMutex lock;
    GCond has_work, has_room;
    GQueue events;
    size_t queued_bytes;
    bool held, closing;
};

static void *work(void *opaque)
{
    struct backlog *backlog = opaque;
    g_mutex_lock(&backlog->lock);
    for (;;) {
        if (!backlog->held && backlog->events.length) {
            GQueue taken = backlog->events;
            const size_t bytes = backlog->queued_bytes;
            g_queue_init(&backlog->events);
            g_mutex_unlock(&backlog->lock);
            for (struct event *event = nullptr; (event = g_queue_pop_head(&taken)); g_free(event))
                backlog->handler(backlog->context, event, true);
            g_mutex_lock(&backlog->lock);
            backlog->queued_bytes -= bytes;
            g_cond_signal(&backlog->has_room);
        } else if (backlog->closing) {
            break;
        } else {
            backlog->behind = backlog->held;
            g_cond_wait(&backlog->has_work, &backlog->lock);
        }
    }
    g_mutex_unlock(&backlog->lock);
    return nullptr;
}

struct backlog *backlog_create(event_handler *handler, void *context)
{
    struct backlog *backlog = g_new0(struct backlog, 1);
    backlog->handler = handler;
    backlog->context = context;
    backlog->behind = backlog->held = true;
    g_mutex_init(&backlog->lock);
    g_cond_init(&backlog->has_work);
    g_cond_init(&backlog->has_room);
    backlog->worker = g_thread_new("errbar-work", work, backlog);
    return backlog;
}

static void tell_worker(struct backlog *backlog, bool *flag, bool value)
{
    g_mutex_lock(&backlog->lock);
    *flag = value;
    g_cond_signal(&backlog->has_work);
    g_mutex_unlock(&backlog->lock);
}

void backlog_release(struct backlog *backlog)
{
    tell_worker(backlog, &backlog->held, false);
}

void backlog_destroy(struct backlog *backlog)
{
    tell_worker(backlog, &backlog->closing, true);
    g_thread_join(backlog->worker);
    g_queue_clear_full(&backlog->events, g_free);
    g_cond_clear(&backlog->has_work);
    g_cond_clear(&backlog->has_room);
    g_mutex_clear(&backlog->lock);
    g_free(backlog);
}

void backlog_submit(void *opaque, const struct event *event)
{
    struct backlog *backlog = opaque;
    if (!backlog->behind && backlog->handler(backlog->context, event, false))
        return;
    size_t size = 0;
    struct event *copy = event_copy(event, &size);
    g_mutex_lock(&backlog->lock);
    while (backlog->queued_bytes > MOST_QUEUED_BYTES && !backlog->held)
        g_cond_wait(&backlog->has_room, &backlog->lock);
    /* While it is held, samples are from before the recording and would only be dropped later. */
    if (backlog->held && event->type == EVENT_SAMPLE && backlog->queued_bytes > MOST_QUEUED_BYTES) {
        g_free(copy);
    } else {
        g_queue_push_tail(&backlog->events, copy);
        backlog->queued_bytes += size;
    }
    backlog->behind = true;
    g_cond_signal(&backlog->has_work);
    g_mutex_unlock(&backlog->lock);
}
