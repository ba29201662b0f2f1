/* The spool of windows, and the thread that empties it, oldest first. */
#include "address.h"
#include "bodies.h"
#include "client.h"

#include <inttypes.h>

constexpr uint64_t LONGEST_DELAY_NS = 60 * NS_PER_S;
constexpr uint64_t LONGEST_RETRY_AFTER_NS = 600 * NS_PER_S;
/* By default, the server refuses a profile that is older. */
constexpr uint64_t LONGEST_WAIT_NS = 3600 * NS_PER_S;

struct parcel {
    char *url;
    GPtrArray *bodies; /* those still to be sent */
    size_t bytes;
    uint64_t queued_ns;
};

struct pusher {
    struct push_options options;
    char *url;
    struct client *client;
    GThread *thread;
    _Atomic uint64_t deadline_ns; /* UINT64_MAX until the finish */

    GMutex lock; /* over the rest */
    GCond changed;
    GQueue spool; /* without the parcel that is being sent */
    size_t bytes;
    struct push_status status;
};

struct pusher *pusher_create(const struct push_options *options, struct notes *notes,
                             GError **error)
{
    if (!push_check(options, error))
        return nullptr;
    struct pusher *pusher = g_new0(struct pusher, 1);
    pusher->options = *options;
    pusher->url = ingest_url(options);
    pusher->deadline_ns = UINT64_MAX;
    g_mutex_init(&pusher->lock);
    g_cond_init(&pusher->changed);
    pusher->client = client_create(&pusher->options, &pusher->deadline_ns, error);
    if (!pusher->client)
        g_clear_pointer(&pusher, pusher_destroy);
    else if ((options->token || options->token_file) && is_sent_in_clear(options))
        notes_add(notes, NOTE_WARNING, "the token is sent unencrypted; use an https URL");
    return pusher;
}

void pusher_destroy(struct pusher *pusher)
{
    pusher_finish(pusher, 0);
    g_clear_pointer(&pusher->client, client_destroy);
    g_cond_clear(&pusher->changed);
    g_mutex_clear(&pusher->lock);
    g_free(pusher->url);
    g_free(pusher);
}

static void retire(struct pusher *pusher, struct parcel *parcel)
{
    pusher->bytes -= parcel->bytes;
    pusher->status.waiting--;
    pusher->status.sent += !parcel->bodies->len;
    pusher->status.dropped += parcel->bodies->len > 0;
    g_ptr_array_unref(parcel->bodies);
    g_free(parcel->url);
    g_free(parcel);
}

/* The newest window stays, whatever its size. */
static void trim_spool(struct pusher *pusher)
{
    while (pusher->spool.length > 1) {
        const struct parcel *oldest = g_queue_peek_head(&pusher->spool);
        if (pusher->bytes <= pusher->options.spool_bytes &&
            now_ns() - oldest->queued_ns <= LONGEST_WAIT_NS)
            break;
        retire(pusher, g_queue_pop_head(&pusher->spool));
    }
}

static bool is_finishing(const struct pusher *pusher)
{
    return pusher->deadline_ns != UINT64_MAX;
}

/* Lets go of the lock while it waits for the server. */
static struct reply send_next(struct pusher *pusher)
{
    struct parcel *parcel = g_queue_pop_head(&pusher->spool);
    g_mutex_unlock(&pusher->lock);
    struct reply reply = client_post(pusher->client, parcel->url, parcel->bodies->pdata[0]);
    g_mutex_lock(&pusher->lock);

    pusher->status.failures += reply.outcome != OUTCOME_SENT;
    g_strlcpy(pusher->status.problem, reply.problem ?: "", sizeof pusher->status.problem);
    g_clear_pointer(&reply.problem, g_free);
    if (reply.outcome == OUTCOME_SENT)
        g_ptr_array_remove_index(parcel->bodies, 0);
    if (reply.outcome == OUTCOME_REFUSED || !parcel->bodies->len)
        retire(pusher, parcel);
    else
        g_queue_push_head(&pusher->spool, parcel);
    trim_spool(pusher);
    return reply;
}

/* The delay varies, so that a fleet does not come back all at once. */
static void back_off(struct pusher *pusher, uint64_t delay_ns, uint64_t asked_ns)
{
    const uint64_t varied_ns = (uint64_t)((double)delay_ns * g_random_double_range(0.5, 1));
    const uint64_t wait_ns = MAX(varied_ns, MIN(asked_ns, LONGEST_RETRY_AFTER_NS));
    const gint64 until_us = g_get_monotonic_time() + (gint64)(wait_ns / NS_PER_US);
    while (!is_finishing(pusher) && g_cond_wait_until(&pusher->changed, &pusher->lock, until_us))
        continue;
}

static void *send_all(void *opaque)
{
    struct pusher *pusher = opaque;
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);
    for (uint64_t delay_ns = 0;;) {
        while (!pusher->spool.length && !is_finishing(pusher))
            g_cond_wait(&pusher->changed, &pusher->lock);
        if (!pusher->spool.length || now_ns() >= pusher->deadline_ns)
            return nullptr;
        const struct reply reply = send_next(pusher);
        if (reply.outcome != OUTCOME_TRY_AGAIN) {
            delay_ns = 0;
            continue;
        }
        if (is_finishing(pusher))
            return nullptr;
        delay_ns = CLAMP(2 * delay_ns, pusher->options.first_delay_ns, LONGEST_DELAY_NS);
        back_off(pusher, delay_ns, reply.retry_after_ns);
    }
}

void pusher_add(struct pusher *pusher, const struct tree *tree)
{
    if (!tree->total.weight)
        return;
    const struct profile_run *run = &tree->profile->runs.rows[0];
    struct parcel *parcel = g_new(struct parcel, 1);
    *parcel = (struct parcel){
        .url = g_strdup_printf("%s&from=%" PRId64 "&until=%" PRId64, pusher->url,
                               run->started_ns / (int64_t)NS_PER_S,
                               (run->started_ns + run->wall_ns) / (int64_t)NS_PER_S),
        .bodies = encode_bodies(tree),
        .queued_ns = now_ns()};
    parcel->bytes = strlen(parcel->url);
    for (guint i = 0; i < parcel->bodies->len; i++)
        parcel->bytes += g_bytes_get_size(parcel->bodies->pdata[i]);

    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);
    g_queue_push_tail(&pusher->spool, parcel);
    pusher->bytes += parcel->bytes;
    pusher->status.waiting++;
    trim_spool(pusher);
    g_cond_signal(&pusher->changed);
    if (!pusher->thread)
        pusher->thread = g_thread_new("errbar-push", send_all, pusher);
}

void pusher_finish(struct pusher *pusher, uint64_t patience_ns)
{
    g_mutex_lock(&pusher->lock);
    pusher->deadline_ns = now_ns() + patience_ns;
    g_cond_signal(&pusher->changed);
    g_mutex_unlock(&pusher->lock);
    if (pusher->thread)
        g_thread_join(g_steal_pointer(&pusher->thread));
    while (pusher->spool.length)
        retire(pusher, g_queue_pop_head(&pusher->spool));
}

struct push_status pusher_status(struct pusher *pusher)
{
    [[maybe_unused]] g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pusher->lock);
    return pusher->status;
}
