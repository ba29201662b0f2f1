/* debuginfod, against a server on the loopback interface that the test itself runs. */
#include "symbol_support.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

static int listener;
static unsigned progress_calls;

static void count_progress(const char *what, uint64_t, uint64_t)
{
    progress_calls += strstr(what, "shop") != nullptr;
}

static struct module *prepare(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(bind(listener, (void *)&address, size) == 0 && listen(listener, 8) == 0 &&
              getsockname(listener, (void *)&address, &size) == 0);
    g_setenv("DEBUGINFOD_URLS", format("http://127.0.0.1:%d", ntohs(address.sin_port)), true);
    g_setenv("DEBUGINFOD_CACHE_PATH", format("%s/downloads", scratch()), true);
    g_setenv("no_proxy", "*", true);
    build_shop("gcc -O2 -g -Wl,--build-id");
    run_ok("objcopy --only-keep-debug shop served && strip shop");
    return bench_open("shop");
}

static bool was_contacted(void)
{
    return poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) > 0;
}

/* Answers one request with a file, and returns the request. */
static void *serve(void *path)
{
    g_autofree char *body = nullptr;
    size_t size = 0;
    char *request = g_malloc0(4096);
    scoped_fd int client = accept(listener, nullptr, nullptr);
    if (g_file_get_contents(path, &body, &size, nullptr) && read(client, request, 4095) > 0) {
        dprintf(client, "HTTP/1.0 200 OK\r\nContent-Length: %zu\r\n\r\n", size);
        send(client, body, size, MSG_NOSIGNAL);
    }
    return request;
}

TEST(no_server_is_asked_by_default)
{
    struct module *shop = prepare();
    assert_contains(describe_probe(bench_start(nullptr), shop, 1), "shop+0x");
    ck_assert(!was_contacted());
}

TEST_LOOP(a_download_names_the_code_if_it_is_the_right_file, 2)
{
    struct module *shop = prepare();
    struct bench *bench = bench_start(&(struct symbol_options){.debuginfod = true});
    GThread *server =
        g_thread_new("server", serve, _i ? format("/bin/sh") : format("%s/served", scratch()));
    const char *text = describe_probe(bench, shop, 1);
    g_autofree char *request = g_thread_join(server);
    assert_contains(request, format("GET /buildid/%s/debuginfo", shop->build_id));
    assert_contains(text, _i ? "shop+0x" : SHOP_STACK);
    assert_contains(notes_text(bench->notes), _i ? "another build" : "");
}

TEST(a_silent_server_is_given_up_once)
{
    struct module *shop = prepare();
    g_setenv("DEBUGINFOD_TIMEOUT", "0.1", true);
    struct bench *bench =
        bench_start(&(struct symbol_options){.debuginfod = true, .progress = count_progress});
    assert_contains(describe_probe(bench, shop, 1), "shop+0x");
    assert_contains(notes_text(bench->notes), "gave up");
    const unsigned calls = progress_calls;
    ck_assert_uint_gt(calls, 0);
    describe_probe(bench, bench_open("shop"), 1);
    ck_assert_uint_eq(progress_calls, calls);
}
