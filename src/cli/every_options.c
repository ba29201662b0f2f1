#include "every.h"

#include <errbar/proc.h>

#include <stdlib.h>

constexpr uint64_t SHORTEST_WINDOW_NS = 10 * NS_PER_MS;
#define TOKEN_VARIABLE "ERRBAR_PUSH_TOKEN"
enum { SPOOL_BYTES = 32 << 20 };

enum { KEY_EVERY = 0x900, KEY_KEEP, KEY_PUSH, KEY_LABEL, KEY_TENANT, KEY_TOKEN_FILE, KEY_CA_FILE };

static const struct argp_option option_table[] = {
    {.doc = "Continuous profiling ('man errbar-continuous'):", .group = 3},
    {"every", KEY_EVERY, "TIME",
     .doc = "A profile for each window of this length, at 99 Hz; -o is a strftime pattern"},
    {"keep", KEY_KEEP, "N", .doc = "Remove all but the last N windows' files"},
    {"push", KEY_PUSH, "URL", .doc = "Send each window to this Pyroscope server"},
    {"label", KEY_LABEL, "NAME=VALUE", .doc = "A label for what is pushed; repeatable"},
    {"tenant", KEY_TENANT, "ID", .doc = "The tenant to push as"},
    {"token-file", KEY_TOKEN_FILE, "FILE", .doc = "The server's token, if not in $" TOKEN_VARIABLE},
    {"ca-file", KEY_CA_FILE, "FILE", .doc = "Trust these certificates, in place of the system's"},
    {},
};

static char *name_service(const struct session_options *session)
{
    char name[TASK_NAME_SIZE] = "machine";
    if (session->command || session->cgroup)
        return g_path_get_basename(session->cgroup ?: session->command[0]);
    if (session->pids)
        proc_thread_name(g_array_index(session->pids, pid_t, 0),
                         g_array_index(session->pids, pid_t, 0), name);
    return g_strdup(name);
}

/* A command must find it neither in its own environment nor in /proc's copy of ours. */
static char *take_token(void)
{
    char *original = getenv(TOKEN_VARIABLE);
    char *token = original && *original ? g_strdup(original) : nullptr;
    unsetenv(TOKEN_VARIABLE);
    if (original)
        explicit_bzero(original, strlen(original));
    return token;
}

static void settle_push(const struct argp_state *state, struct every_options *options)
{
    struct push_options *push = &options->push;
    const char *user = g_getenv("ERRBAR_PUSH_USER");
    push->labels = (const char *const *)options->labels->data;
    push->service = options->service = name_service(options->session);
    push->token = options->token;
    push->user = user && *user ? user : nullptr;
    push->spool_bytes = SPOOL_BYTES;
    push->first_delay_ns = NS_PER_S;
    g_autoptr(GError) error = nullptr;
    if (!push_check(push, &error))
        usage_error(state, "%s", error->message);
}

static void settle(const struct argp_state *state, struct every_options *options)
{
    const struct push_options *push = &options->push;
    const bool has_files = options->output->paths->len;
    options->token = take_token();
    if (!push->url && (options->labels->len || push->tenant || push->token_file || push->ca_file))
        usage_error(state, "--label, --tenant, --token-file and --ca-file are only for --push");
    if (!options->session->record.window_ns) {
        if (push->url || options->keep)
            usage_error(state, "%s needs --every TIME", push->url ? "--push" : "--keep");
        return;
    }
    if (!has_files && (!push->url || options->keep))
        usage_error(state, "%s needs -o 'FOLDER/%%Y%%m%%d-%%H%%M%%S.pb.gz'%s",
                    options->keep ? "--keep" : "--every", options->keep ? "" : ", or --push URL");
    if (push->url)
        settle_push(state, options);
}

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct every_options *options = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        options->labels = g_array_sized_new(true, false, sizeof(char *), 1);
        break;
    case KEY_EVERY:
        options->session->record.window_ns = parse_time(state, "--every", text);
        if (options->session->record.window_ns < SHORTEST_WINDOW_NS)
            usage_error(state, "--every must be at least 10ms");
        break;
    case KEY_KEEP:
        options->keep = (unsigned)parse_count(state, "--keep", text, 1, 1000000);
        break;
    case KEY_PUSH:
        options->push.url = text;
        break;
    case KEY_LABEL:
        g_array_append_val(options->labels, text);
        break;
    case KEY_TENANT:
        options->push.tenant = text;
        break;
    case KEY_TOKEN_FILE:
        options->push.token_file = text;
        break;
    case KEY_CA_FILE:
        options->push.ca_file = text;
        break;
    case ARGP_KEY_SUCCESS:
        settle(state, options);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp every_argp = {.options = option_table, .parser = parse_option};

void every_options_deinit(struct every_options *options)
{
    g_array_unref(options->labels);
    g_free(options->service);
    g_free(options->token);
}
