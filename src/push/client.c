/* Linking libcurl would slow every start, so it is loaded on demand. */
#include "client.h"
#include "address.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum { CONNECT_TIMEOUT_S = 10, TIMEOUT_S = 30 };
enum { LONGEST_TOKEN = 1 << 14, LONGEST_ANSWER = 4 * LONGEST_TOKEN, QUOTED_CHARACTERS = 300 };

#define CURL_FUNCTIONS(X)                                                                          \
    X(easy_init) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_strerror) X(easy_cleanup)

struct client {
#define DECLARE(name) typeof(curl_##name) *(name);
    CURL_FUNCTIONS(DECLARE)
    CURL *handle;
    const struct push_options *options;
    const _Atomic uint64_t *deadline_ns;
    GString *answer;
    char detail[CURL_ERROR_SIZE];
};

#define SET(option, value) client->easy_setopt(client->handle, CURLOPT_##option, value)

static size_t keep_answer(const char *bytes, size_t, size_t size, void *context)
{
    GString *answer = context;
    g_string_append_len(answer, bytes, (gssize)MIN(size, LONGEST_ANSWER - answer->len));
    return size;
}

static int is_overdue(void *context, curl_off_t, curl_off_t, curl_off_t, curl_off_t)
{
    const struct client *client = context;
    return now_ns() > *client->deadline_ns;
}

/* Leaves `token` empty if there is none. */
static bool read_token(const struct push_options *options, GString *token, GError **error)
{
    g_string_assign(token, options->token ?: "");
    if (options->token_file) {
        scoped_fd int fd = open(options->token_file, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        g_string_set_size(token, LONGEST_TOKEN + 1);
        const ssize_t size = fd < 0 ? -1 : pread(fd, token->str, token->len, 0);
        g_string_truncate(token, (size_t)MAX(size, 0));
        if (size < 0)
            return fail_errno(error, errno, "cannot read the token file");
    }
    const bool fits = token->len <= LONGEST_TOKEN;
    g_string_truncate(token, strlen(g_strstrip(token->str)));
    if (!fits || !text_is_clean(token->str) || (options->token_file && !token->len))
        return fail(error, "a token must be one line of text, of at most %d bytes", LONGEST_TOKEN);
    return token->len || !options->user || fail(error, "a user needs a token as the password");
}

/* Certificates and host names are verified, and redirects are not followed, by default. */
static void configure(struct client *client)
{
    SET(NOSIGNAL, 1L);
    SET(USERAGENT, "errbar/" ERRBAR_VERSION);
    SET(CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    SET(TIMEOUT, (long)TIMEOUT_S);
    SET(ERRORBUFFER, client->detail);
    SET(WRITEFUNCTION, keep_answer);
    SET(WRITEDATA, client->answer);
    SET(XFERINFOFUNCTION, is_overdue);
    SET(XFERINFODATA, client);
    SET(NOPROGRESS, 0L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    SET(QUICK_EXIT, 1L); /* or giving up would wait for a name server */
#endif
    /* A proxy would get the token in the clear, and pass it to a machine other than the one meant.
     */
    if (is_on_this_machine(client->options))
        SET(PROXY, "");
    if (client->options->ca_file) {
        SET(CAINFO, client->options->ca_file);
        SET(CAPATH, nullptr);
    }
}

struct client *client_create(const struct push_options *options,
                             const _Atomic uint64_t *deadline_ns, GError **error)
{
    g_autoptr(GString) token = g_string_new(nullptr);
    if (!read_token(options, token, error))
        return nullptr;
    if (options->ca_file && access(options->ca_file, R_OK) != 0) {
        fail_errno(error, errno, "cannot read %s", options->ca_file);
        return nullptr;
    }
    void *library = dlopen("libcurl.so.4", RTLD_NOW);
    if (!library) {
        fail(error, "--push needs libcurl: %s", dlerror());
        return nullptr;
    }
    struct client *client = g_new(struct client, 1);
#define LOOK_UP(name) .name = dlsym(library, "curl_" #name),
    *client = (struct client){.options = options,
                              .deadline_ns = deadline_ns,
                              .answer = g_string_new(nullptr),
                              CURL_FUNCTIONS(LOOK_UP)};
    client->handle = client->easy_init();
    if (!client->handle) {
        fail(error, "libcurl could not start");
        client_destroy(client);
        return nullptr;
    }
    configure(client);
    return client;
}

void client_destroy(struct client *client)
{
    client->easy_cleanup(client->handle);
    g_string_free(client->answer, true);
    g_free(client);
}

/* Newer Pyroscopes answer 429 and 503 when they are overloaded. Older ones answer 422 for whatever
 * fails behind /ingest, and name the cause only in the text. */
static enum outcome judge(long status, const char *answer)
{
    static const char *const passing[] = {"resource_exhausted", "unavailable", "deadline_exceeded",
                                          "internal:", "canceled"};
    if (status / 100 == 2)
        return OUTCOME_SENT;
    /* The credentials may be about to be replaced. */
    bool may_pass = status / 100 == 5 || status == 408 || status == 429 || status == 401;
    for (size_t i = 0; status == 422 && i < G_N_ELEMENTS(passing); i++)
        may_pass |= strstr(answer, passing[i]) && !strstr(answer, "invalid_argument");
    return may_pass ? OUTCOME_TRY_AGAIN : OUTCOME_REFUSED;
}

/* A server or a proxy may repeat the request in its answer. */
static char *quote_answer(GString *answer, long status, const char *token, const char *encoded)
{
    if (*token) {
        g_string_replace(answer, encoded, "[hidden]", 0);
        g_string_replace(answer, token, "[hidden]", 0);
    }
    g_autofree char *clean = text_clean(g_strstrip(answer->str));
    g_autofree char *start =
        g_utf8_substring(clean, 0, MIN(g_utf8_strlen(clean, -1), QUOTED_CHARACTERS));
    return g_strdup_printf("the server answered %ld%s%s", status, *start ? ": " : "", start);
}

static CURLcode perform(struct client *client, const char *url, GBytes *body, const char *secret)
{
    const struct push_options *options = client->options;
    /* libcurl leaves out a header that has no value. */
    g_autofree char *tenant = g_strconcat("X-Scope-OrgID: ", options->tenant, nullptr);
    g_autofree char *authorization = g_strconcat("Authorization: ",
                                                 !*secret        ? ""
                                                 : options->user ? "Basic "
                                                                 : "Bearer ",
                                                 secret, nullptr);
    struct curl_slist headers[] = {{"Content-Type: application/octet-stream", &headers[1]},
                                   {"Expect:", &headers[2]},
                                   {tenant, &headers[3]},
                                   {authorization, nullptr}};
    SET(URL, url);
    SET(HTTPHEADER, headers);
    SET(POSTFIELDSIZE_LARGE, (curl_off_t)g_bytes_get_size(body));
    SET(POSTFIELDS, g_bytes_get_data(body, nullptr));
    g_string_truncate(client->answer, 0);
    const CURLcode code = client->easy_perform(client->handle);
    SET(HTTPHEADER, nullptr);
    return code;
}

struct reply client_post(struct client *client, const char *url, GBytes *body)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(GString) token = g_string_new(nullptr);
    if (!read_token(client->options, token, &error))
        return (struct reply){OUTCOME_TRY_AGAIN, .problem = g_strdup(error->message)};
    const char *user = client->options->user;
    g_autofree char *pair = g_strconcat(user ?: "", ":", token->str, nullptr);
    g_autofree char *secret =
        user ? g_base64_encode((const guchar *)pair, strlen(pair)) : g_strdup(token->str);

    const CURLcode code = perform(client, url, body, secret);
    if (code != CURLE_OK) {
        const char *why = code == CURLE_ABORTED_BY_CALLBACK ? "the server did not answer in time"
                          : *client->detail                 ? client->detail
                                                            : client->easy_strerror(code);
        return (struct reply){OUTCOME_TRY_AGAIN, .problem = g_strdup(why)};
    }
    long status = 0;
    curl_off_t retry_after_s = 0;
    client->easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &status);
    client->easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &retry_after_s);
    struct reply reply = {judge(status, client->answer->str),
                          (uint64_t)CLAMP(retry_after_s, 0, INT_MAX) * NS_PER_S, nullptr};
    if (reply.outcome != OUTCOME_SENT)
        reply.problem = quote_answer(client->answer, status, token->str, secret);
    return reply;
}
