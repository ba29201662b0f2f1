/* Sending profiles to Grafana Pyroscope's ingest API. One thread calls these functions, and none
 * but pusher_finish waits for the server: a thread of the pusher's own does the sending. */
#pragma once

#include <errbar/tree.h>

constexpr int PUSH_MAX_LABELS = 20;
#define PUSH_SERVICE_LABEL "service_name"

/* What it points to must outlive the pusher. */
struct push_options {
    const char *url;           /* of the server, with or without /ingest */
    const char *const *labels; /* "name=value"; ends in nullptr */
    const char *service;       /* any text; stands in if no label is PUSH_SERVICE_LABEL */
    const char *tenant;        /* or nullptr, as are the next four */
    const char *ca_file;
    const char *token;      /* a bearer token, or with `user` the password */
    const char *token_file; /* in its place; read for each request, so that it can be replaced */
    const char *user;
    size_t spool_bytes;      /* beyond this, the oldest windows are dropped */
    uint64_t first_delay_ns; /* before a retry; it doubles up to a minute */
};

/* Whether the server could take the URL, the labels and the tenant. An error never quotes the URL,
 * which might hold a secret. */
bool push_check(const struct push_options *options, GError **error);

struct pusher;
/* Loads libcurl. It makes no connection, and starts no thread before the first window. */
struct pusher *pusher_create(const struct push_options *options, struct notes *notes,
                             GError **error);
void pusher_destroy(struct pusher *pusher);

/* Queues the samples in view of a profile that has one complete run. Keeps nothing of the tree. */
void pusher_add(struct pusher *pusher, const struct tree *tree);
/* Sends what waits, until the first failure or for about `patience_ns`, and drops the rest. */
void pusher_finish(struct pusher *pusher, uint64_t patience_ns);

struct push_status {
    uint64_t sent, waiting, dropped; /* windows; those with no samples are not counted */
    uint64_t failures;               /* requests */
    char problem[512];               /* the last request's, or "" if it went well */
};
struct push_status pusher_status(struct pusher *pusher);
