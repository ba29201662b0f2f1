/* libdebuginfod brings libcurl with it, which would slow every start, so it is loaded on demand. */
#include "debug_files.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>

/* How long a server may send nothing before it is given up for the rest of the run. */
constexpr double DEFAULT_PATIENCE_S = 5;

struct downloader {
    debuginfod_client *client; /* nullptr if it cannot be had */
    typeof(debuginfod_find_debuginfo) *find;
    typeof(debuginfod_end) *end;
    void (*progress)(const char *what, uint64_t bytes, uint64_t total);
    const char *what;
    long bytes;
    uint64_t last_progress_ns;
    double patience_s;
    bool timed_out;
};

/* The downloader that is inside libdebuginfod on this thread. */
static thread_local struct downloader *active;

static int on_progress(debuginfod_client *, long bytes, long total)
{
    /* Until data flows, `bytes` counts rounds of waiting and `total` is not positive. */
    if (total <= 0 && bytes < 65536)
        bytes = 0;
    if (bytes != active->bytes)
        active->last_progress_ns = now_ns();
    active->bytes = bytes;
    if (active->progress)
        active->progress(active->what, (uint64_t)bytes, (uint64_t)MAX(total, 0));
    active->timed_out = ns_to_seconds(now_ns() - active->last_progress_ns) > active->patience_s;
    return active->timed_out;
}

static struct downloader *downloader_create(const struct debug_search *search)
{
    struct downloader *downloader = g_new0(struct downloader, 1);
    const char *urls = g_getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!urls || !*urls) {
        notes_add(search->notes, NOTE_WARNING,
                  "--debuginfod has no server to ask: set " DEBUGINFOD_URLS_ENV_VAR);
        return downloader;
    }
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    if (!library) {
        notes_add(search->notes, NOTE_WARNING, "--debuginfod needs libdebuginfod: %s", dlerror());
        return downloader;
    }
#define LOOK_UP(function) ((typeof(function) *)dlsym(library, #function))
    downloader->find = LOOK_UP(debuginfod_find_debuginfo);
    downloader->end = LOOK_UP(debuginfod_end);
    const char *timeout = g_getenv(DEBUGINFOD_TIMEOUT_ENV_VAR);
    const double seconds = timeout ? g_ascii_strtod(timeout, nullptr) : 0;
    downloader->patience_s = seconds > 0 ? seconds : DEFAULT_PATIENCE_S;
    downloader->progress = search->options->progress;
    downloader->client = LOOK_UP(debuginfod_begin)();
    if (downloader->client)
        LOOK_UP(debuginfod_set_progressfn)(downloader->client, on_progress);
    return downloader;
}

void downloader_destroy(struct downloader *downloader)
{
    if (downloader->client)
        downloader->end(downloader->client);
    g_free(downloader);
}

struct module *download_debug_file(struct debug_search *search, const char *build_id,
                                   const char *what)
{
    if (!search->options->debuginfod || !is_build_id(build_id))
        return nullptr;
    if (!search->downloader)
        search->downloader = downloader_create(search);
    struct downloader *downloader = search->downloader;
    if (!downloader->client || downloader->timed_out)
        return nullptr;
    downloader->what = what;
    downloader->last_progress_ns = now_ns();
    g_autofree char *path = nullptr;
    active = downloader;
    scoped_fd int fd = downloader->find(downloader->client, (const uint8_t *)build_id, 0, &path);
    active = nullptr;
    if (downloader->timed_out)
        notes_add(search->notes, NOTE_WARNING,
                  "gave up on the debuginfod server, which sent nothing for %g "
                  "s; " DEBUGINFOD_TIMEOUT_ENV_VAR " sets that limit",
                  downloader->patience_s);
    else if (fd < 0 && fd != -ENOENT)
        notes_add(search->notes, NOTE_WARNING, "cannot download debug files: %s", g_strerror(-fd));
    struct module *file = fd >= 0 ? module_from_fd(fd, path) : nullptr;
    if (file && strcmp(file->build_id, build_id) != 0) {
        notes_add(search->notes, NOTE_WARNING,
                  "ignored the downloaded debug file of %s, which belongs to another build", what);
        g_clear_pointer(&file, module_unref);
    }
    return file;
}
