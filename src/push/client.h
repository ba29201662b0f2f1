/* One request at a time to the server, and what its answer means. One thread at a time. */
#pragma once

#include <errbar/push.h>

#include <stdatomic.h>

enum outcome { OUTCOME_SENT, OUTCOME_TRY_AGAIN, OUTCOME_REFUSED };

struct reply {
    enum outcome outcome;
    uint64_t retry_after_ns; /* what the server asked for, or 0 */
    char *problem;           /* nullptr once sent; holds no credentials; the caller frees it */
};

struct client;
/* Any request is given up soon after now_ns() passes `*deadline_ns`, which is borrowed. */
struct client *client_create(const struct push_options *options,
                             const _Atomic uint64_t *deadline_ns, GError **error);
void client_destroy(struct client *client);
struct reply client_post(struct client *client, const char *url, GBytes *body);
