/* The pusher, against a stand-in that decodes what it gets. */
#include "support/stand_in.h"

#include <errbar/push.h>

#include <arpa/inet.h>

#define STARTED_S 1800000000
#define PATIENCE_NS (20 * NS_PER_S)

static struct push_options options_for(const char *scheme, int port)
{
    static const char *const none[] = {nullptr};
    return (struct push_options){.url = format("%s://127.0.0.1:%d", scheme, port),
                                 .labels = none,
                                 .service = "a shop",
                                 .spool_bytes = 1 << 24,
                                 .first_delay_ns = NS_PER_MS};
}

static struct pusher *create(const struct push_options *options)
{
    GError *error = nullptr;
    struct pusher *pusher = pusher_create(options, nullptr, &error);
    ck_assert_msg(pusher, "%s", error->message);
    return pusher;
}

static uint32_t add_frame(struct profile *profile, uint32_t caller, const char *name)
{
    const struct profile_function function = {.name = name, .module = NO_ID};
    return profile_stack(profile, caller,
                         profile_named_location(profile, profile_function(profile, &function)));
}

/* A minute in which each of `stacks` leaves under `root` has two hits, in different threads. */
static void add_window(struct pusher *pusher, const char *root, unsigned stacks)
{
    g_autoptr(Profile) profile = profile_create(MODE_CPU);
    profile->event = profile_string(profile, "page-faults");
    profile_add_run(profile);
    profile->runs.rows[0].period = 10;
    profile->runs.rows[0].started_ns = STARTED_S * NS_PER_S;
    profile->runs.rows[0].wall_ns = 60 * NS_PER_S;
    const uint32_t caller = add_frame(profile, NO_ID, root);
    for (unsigned i = 0; i < 2 * stacks; i++) {
        g_autofree char *name = g_strdup_printf("leaf%u", i / 2);
        const uint8_t turn = 1 + i % 2;
        const struct sample_key key = {
            add_frame(profile, caller, name),
            profile_task(profile, &(struct profile_task){"shop", "worker", 7, 7 + turn}),
            .slice = turn};
        profile_add_sample(profile, &(struct profile_sample){key, tally_at_period(1, 9 + turn), 0});
    }
    g_autoptr(Tree) tree = tree_create(profile, &(struct view){}, nullptr);
    pusher_add(pusher, tree);
}

#define WAIT_FOR_STATUS(pusher, condition)                                                         \
    for (struct push_status status = pusher_status(pusher); !(condition);                          \
         status = pusher_status(pusher))                                                           \
    g_usleep(2000)

static struct push_status finish_pushing(struct pusher *pusher, uint64_t patience_ns)
{
    pusher_finish(pusher, patience_ns);
    const struct push_status status = pusher_status(pusher);
    pusher_destroy(pusher);
    ck_assert_uint_eq(status.waiting, 0);
    return status;
}

TEST(a_request_has_the_labels_as_text_and_no_label_of_many_values)
{
    struct push_options options = options_for("http", start_stand_in("200"));
    options.url = format("%s/under/", options.url);
    options.labels = (const char *[]){"zone=a&format=x #é+%41={", "hostname=h", nullptr};
    options.tenant = "team-1";
    options.user = "me";
    options.token_file = write_file("token", "first\n");
    struct pusher *pusher = create(&options);
    add_window(pusher, "main", 1);
    WAIT_FOR_STATUS(pusher, status.sent);
    write_file("token", "second\n");
    add_window(pusher, "nothing", 0);
    add_window(pusher, "main", 1);
    ck_assert_uint_eq(finish_pushing(pusher, PATIENCE_NS).sent, 2);

    const char *const expected[][2] = {
        {"/0/path", "/under/ingest"},
        {"/0/query/name", "a_shop{zone=a&format=x #é+%41={,hostname=h}"},
        {"/0/query/format", "pprof"},
        {"/0/query/from", "1800000000"},
        {"/0/query/until", "1800000060"},
        {"/0/headers/X-Scope-OrgID", "team-1"},
        {"/0/headers/Authorization", "Basic bWU6Zmlyc3Q="},
        {"/1/headers/Authorization", "Basic bWU6c2Vjb25k"},
        {"/0/types", "samples:count page_faults:count"},
        {"/0/labels", "process"},
        {"/0/rows", "1"},
        {"/0/folded", "main;leaf0 2\n"}};
    json_object *requests = requests_seen();
    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++)
        ck_assert_str_eq(json_text(requests, expected[i][0]), expected[i][1]);
}

TEST(a_large_window_goes_in_parts_that_fit_the_servers_limits)
{
    enum { STACKS = 16500 };
    const struct push_options options = options_for("http", start_stand_in("200"));
    struct pusher *pusher = create(&options);
    add_window(pusher, "main", STACKS);
    ck_assert_uint_eq(finish_pushing(pusher, PATIENCE_NS).sent, 1);
    json_object *requests = requests_seen();
    for (size_t i = 0; i < json_object_array_length(requests); i++) {
        ck_assert_double_le(json_number(requests, format("/%zu/rows", i)), 16000);
        ck_assert_double_le(json_number(requests, format("/%zu/size", i)), 2 << 20);
        ck_assert_double_eq(json_number(requests, format("/%zu/time_ms", i)),
                            STARTED_S * 1e3 + (double)i);
    }
    ck_assert_int_eq(folded_count(accepted_stacks(), "^main;leaf"), 2 * STACKS);
    ck_assert_str_eq(json_text(requests, "/0/headers/Authorization"), "");
}

TEST(passing_failures_are_retried_in_order_and_refusals_are_dropped)
{
    const struct push_options options = options_for(
        "http", start_stand_in("500 408 '422:failed resource_exhausted: rate' 429 200 "
                               "400 '422:failed invalid_argument: unavailable' 307 200"));
    struct pusher *pusher = create(&options);
    for (int i = 0; i < 5; i++)
        add_window(pusher, format("window%d", i), 1);
    WAIT_FOR_STATUS(pusher, !status.waiting);
    const struct push_status status = finish_pushing(pusher, 0);
    ck_assert_uint_eq(status.dropped, 3);
    ck_assert_uint_eq(status.failures, 7);
    ck_assert_str_eq(accepted_stacks(), "window0;leaf0 2\nwindow4;leaf0 2\n");
    json_object *requests = requests_seen();
    ck_assert_double_ge(json_number(requests, "/4/at") - json_number(requests, "/3/at"), 1);
    ck_assert_str_eq(json_text(requests, "/8/path"), "/ingest");
}

TEST(a_full_spool_drops_the_oldest_windows)
{
    struct push_options options = options_for("http", start_stand_in("503 200"));
    options.spool_bytes = 2000;
    options.first_delay_ns = 60 * NS_PER_S;
    struct pusher *pusher = create(&options);
    add_window(pusher, "oldest", 1);
    WAIT_FOR_STATUS(pusher, status.failures);
    for (int i = 0; i < 49; i++)
        add_window(pusher, i < 48 ? "older" : "newest", 1);
    ck_assert_uint_lt(pusher_status(pusher).waiting, 10);
    const struct push_status status = finish_pushing(pusher, PATIENCE_NS);
    ck_assert_uint_eq(status.sent + status.dropped, 50);
    ck_assert_int_eq(folded_count(accepted_stacks(), ""), 2 * (long)status.sent);
    assert_contains(accepted_stacks(), "newest");
    assert_lacks(accepted_stacks(), "oldest");
}

TEST(a_server_that_never_answers_holds_up_nothing)
{
    const struct push_options options = options_for("http", start_stand_in("hang"));
    struct pusher *pusher = create(&options);
    add_window(pusher, "main", 1);
    wait_until("[ -s requests ]");
    add_window(pusher, "main", 1);
    const struct push_status status = finish_pushing(pusher, 0);
    ck_assert_uint_eq(status.dropped, 2);
    assert_contains(status.problem, "in time");
}

/* It holds a port, and refuses every connection. */
static int open_deaf_socket(int *port)
{
    const int deaf = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    ck_assert(bind(deaf, (void *)&address, size) == 0 &&
              getsockname(deaf, (void *)&address, &size) == 0);
    *port = ntohs(address.sin_port);
    return deaf;
}

TEST(a_dead_server_is_tried_again)
{
    int port = 0;
    [[maybe_unused]] scoped_fd int deaf = open_deaf_socket(&port);
    const struct push_options options = options_for("http", port);
    struct pusher *pusher = create(&options);
    add_window(pusher, "main", 1);
    WAIT_FOR_STATUS(pusher, status.failures >= 3);
    ck_assert_uint_eq(pusher_status(pusher).waiting, 1);
    ck_assert_uint_eq(finish_pushing(pusher, PATIENCE_NS).dropped, 1);
}

TEST(a_server_on_this_machine_is_not_reached_through_a_proxy)
{
    const struct push_options options = options_for("http", start_stand_in(""));
    int port = 0;
    [[maybe_unused]] scoped_fd int proxy = open_deaf_socket(&port);
    g_unsetenv("no_proxy");
    g_unsetenv("NO_PROXY");
    g_setenv("http_proxy", format("http://127.0.0.1:%d", port), true);
    struct pusher *pusher = create(&options);
    add_window(pusher, "main", 1);
    ck_assert_uint_eq(finish_pushing(pusher, PATIENCE_NS).sent, 1);
}

TEST(only_a_trusted_certificate_for_that_host_gets_a_request)
{
    need_program("openssl");
    run_ok("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
           "-addext subjectAltName=IP:127.0.0.1 -keyout key -out cert && cat key cert >both");
    const int port = start_stand_in("--tls both 200");
    for (int turn = 0; turn < 3; turn++) {
        struct push_options options = options_for("https", port);
        options.ca_file = turn ? format("%s/cert", scratch()) : nullptr;
        if (turn == 1)
            options.url = format("https://localhost:%d", port);
        struct pusher *pusher = create(&options);
        add_window(pusher, "main", 1);
        const struct push_status status = finish_pushing(pusher, PATIENCE_NS);
        ck_assert_uint_eq(status.sent, turn == 2);
        ck_assert_uint_eq(json_object_array_length(requests_seen()), turn == 2);
        if (turn < 2)
            assert_contains(status.problem, "certificate");
    }
}

TEST(what_the_server_could_not_take_is_refused_at_once)
{
    const struct {
        const char *url, *label, *tenant, *cause;
    } cases[] = {{"http://me:secret@host", .cause = "credentials"},
                 {"http://host/?token=secret", .cause = "credentials"},
                 {"file:///secret", .cause = "a URL such as"},
                 {"secret:4040", .cause = "a URL such as"},
                 {.label = "a=b,c=d", .cause = "cannot take"},
                 {.label = "a=b}", .cause = "cannot take"},
                 {.label = "a=\xff", .cause = "cannot take"},
                 {.label = "", .cause = "NAME=VALUE"},
                 {.label = "a-b=c", .cause = "'a-b'"},
                 {.label = "__name__=c", .cause = "reserved"},
                 {.label = "last=c", .cause = "twice"},
                 {.label = "service_name=a{b", .cause = "'a{b'"},
                 {.tenant = "a\r\nX: y", .cause = "--tenant"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct push_options options = {cases[i].url ?: "http://host",
                                             (const char *[]){cases[i].label, "last=1", nullptr},
                                             .tenant = cases[i].tenant};
        g_autoptr(GError) error = nullptr;
        ck_assert(!push_check(&options, &error));
        assert_contains(error->message, cases[i].cause);
        assert_lacks(error->message, "secret");
    }
}
