#include "destination.h"
#include "place.h"

#include <errbar/outputs.h>

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* A signal ends a write only if the reader is stuck, so that a second Ctrl-C cuts no profile. */
enum { READER_PATIENCE_MS = 1000, FIFO_RETRY_MS = 20 };

bool sudo_caller(uid_t *uid, gid_t *gid)
{
    guint64 user = 0, group = 0;
    if (geteuid() != 0 ||
        !g_ascii_string_to_unsigned(g_getenv("SUDO_UID") ?: "", 10, 1, G_MAXUINT32, &user,
                                    nullptr) ||
        !g_ascii_string_to_unsigned(g_getenv("SUDO_GID") ?: "", 10, 0, G_MAXUINT32, &group,
                                    nullptr))
        return false;
    *uid = (uid_t)user;
    *gid = (gid_t)group;
    return true;
}

static const char *shown_name(const char *path)
{
    return g_str_equal(path, STDOUT_PATH) ? "to standard output" : path;
}

static bool is_stream(const struct place *place)
{
    return place->through_proc || (place->exists && !S_ISREG(place->status.st_mode));
}

/* Why what is already there cannot be written or replaced, or 0. */
static int obstacle(const struct place *place)
{
    if (!place->exists)
        return 0;
    if (S_ISDIR(place->status.st_mode))
        return EISDIR;
    if (place->own_fd >= 0)
        return (fcntl(place->own_fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? EBADF : 0;
    if (faccessat(place->folder, place->name, W_OK, 0) != 0)
        return errno;
    struct stat folder;
    const uid_t user = geteuid();
    const bool sticky = !is_stream(place) && fstat(place->folder, &folder) == 0 &&
                        folder.st_mode & S_ISVTX && user != folder.st_uid;
    return sticky && user != 0 && user != place->status.st_uid ? EPERM : 0;
}

/* The kernel's protected_fifos guards only an open that may create the file. */
static bool is_planted_fifo(const struct place *place)
{
    struct stat folder;
    uid_t caller = 0;
    gid_t group = 0;
    sudo_caller(&caller, &group);
    const uid_t owner = place->status.st_uid;
    return place->exists && !place->through_proc && S_ISFIFO(place->status.st_mode) &&
           fstat(place->folder, &folder) == 0 && folder.st_mode & S_IWOTH && owner != 0 &&
           owner != geteuid() && owner != caller && owner != folder.st_uid;
}

static bool find(struct place *place, const char *path, GError **error)
{
    if (!place_find(place, path, error)) {
        g_prefix_error(error, "cannot write %s: ", shown_name(path));
        return false;
    }
    if (is_planted_fifo(place))
        return fail(error, "cannot write %s: it is another user's FIFO in a shared folder", path);
    const int code = obstacle(place);
    return !code || fail_errno(error, code, "cannot write %s", shown_name(path));
}

struct draft {
    char name[32];
};

/* A new file beside the place, with the owner and the mode that the finished one is to have. */
static int create_draft(const struct place *place, struct draft *draft)
{
    snprintf(draft->name, sizeof draft->name, ".errbar-%08x%08x", g_random_int(), g_random_int());
    const mode_t mode = place->exists ? place->status.st_mode & 0666 : 0666;
    const int fd =
        openat(place->folder, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    uid_t uid = 0;
    gid_t gid = 0;
    /* Some file systems have no owners or modes, and the profile is worth more than either. */
    if (fd >= 0 && sudo_caller(&uid, &gid))
        (void)!fchown(fd, uid, gid);
    if (fd >= 0 && place->exists && place->status.st_uid == (uid ?: geteuid()))
        fchmod(fd, mode);
    return fd;
}

/* A recording blocks these signals, so a wait for a reader must look for them itself. */
static bool is_asked_to_end(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGHUP);
}

static int open_stream(const struct place *place)
{
    if (place->own_fd >= 0)
        return fcntl(place->own_fd, F_DUPFD_CLOEXEC, 0);
    const bool fifo = S_ISFIFO(place->status.st_mode);
    const int flags = O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC | (fifo ? O_NONBLOCK : 0) |
                      (place->through_proc ? 0 : O_NOFOLLOW);
    for (int waited_ms = 0;; waited_ms += FIFO_RETRY_MS) {
        const int fd = openat(place->folder, place->name, flags);
        if (fd >= 0 || !fifo || errno != ENXIO)
            return fd;
        if (waited_ms == READER_PATIENCE_MS && is_asked_to_end()) {
            errno = ECANCELED;
            return -1;
        }
        waited_ms %= READER_PATIENCE_MS;
        g_usleep(FIFO_RETRY_MS * 1000UL);
    }
}

bool destination_check(const char *path, struct destination_kind *kind, GError **error)
{
    g_auto(Place) place;
    if (!find(&place, path, error))
        return false;
    *kind = (struct destination_kind){.stream = is_stream(&place)};
    /* Opening a FIFO would wait for its reader, and closing it would end that reader's input. */
    if (kind->stream && S_ISFIFO(place.status.st_mode))
        return true;
    struct draft draft;
    scoped_fd int fd = kind->stream ? open_stream(&place) : create_draft(&place, &draft);
    if (fd < 0)
        return fail_errno(error, errno, "cannot write %s", shown_name(path));
    if (!kind->stream)
        unlinkat(place.folder, draft.name, 0);
    struct winsize size;
    kind->terminal = isatty(fd);
    kind->columns = kind->terminal && ioctl(fd, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
    return true;
}

struct sink {
    int fd;
    bool has_reader; /* which can keep us waiting */
    int failure;     /* the first errno */
};

/* stdio would forget why a write failed, and give up on one that a signal interrupts. */
static ssize_t write_to_sink(void *cookie, const char *bytes, size_t size)
{
    struct sink *sink = cookie;
    for (size_t done = 0; done < size && !sink->failure;) {
        if (sink->has_reader &&
            g_poll(&(GPollFD){sink->fd, G_IO_OUT, 0}, 1, READER_PATIENCE_MS) <= 0) {
            sink->failure = is_asked_to_end() ? ECANCELED : 0;
            continue;
        }
        /* A pipe that polls as writable takes this much without blocking. */
        const size_t most = sink->has_reader ? PIPE_BUF : size;
        const ssize_t written = write(sink->fd, bytes + done, MIN(size - done, most));
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EAGAIN && errno != EINTR)
            sink->failure = errno;
    }
    return sink->failure ? 0 : (ssize_t)size;
}

/* Closes `fd`. */
static bool fill(int fd, const char *path, destination_writer *writer, const void *context,
                 GError **error)
{
    struct sigaction ignore = {.sa_handler = SIG_IGN}, on_pipe, on_size;
    sigaction(SIGPIPE, &ignore, &on_pipe);
    sigaction(SIGXFSZ, &ignore, &on_size);

    struct sink sink = {.fd = fd, .has_reader = lseek(fd, 0, SEEK_CUR) < 0};
    const size_t buffer_size = 1 << 16;
    g_autofree char *buffer = g_malloc(buffer_size);
    FILE *file = fopencookie(&sink, "w", (cookie_io_functions_t){.write = write_to_sink});
    setvbuf(file, buffer, _IOFBF, buffer_size);
    const bool written = writer(file, context, error);
    fclose(file);
    if (close(fd) != 0 && !sink.failure)
        sink.failure = errno;

    sigaction(SIGPIPE, &on_pipe, nullptr);
    sigaction(SIGXFSZ, &on_size, nullptr);
    if (!sink.failure)
        return written;
    g_clear_error(error);
    return fail_errno(error, sink.failure, "cannot write %s", shown_name(path));
}

bool destination_write(const char *path, destination_writer *writer, const void *context,
                       GError **error)
{
    g_auto(Place) place;
    if (!find(&place, path, error))
        return false;
    struct draft draft;
    const int fd = is_stream(&place) ? open_stream(&place) : create_draft(&place, &draft);
    if (fd < 0)
        return fail_errno(error, errno, "cannot write %s", shown_name(path));
    bool done = fill(fd, path, writer, context, error);
    if (is_stream(&place))
        return done;
    if (done && renameat(place.folder, draft.name, place.folder, place.name) != 0)
        done = fail_errno(error, errno, "cannot replace %s", path);
    if (!done)
        unlinkat(place.folder, draft.name, 0);
    return done;
}

bool destination_make_folders(const char *path, GError **error)
{
    g_auto(Place) place;
    g_autoptr(GError) failure = nullptr;
    if (place_find(&place, path, &failure) || failure->code != ENOENT)
        return true;
    g_autofree char *folder = g_path_get_dirname(path);
    if (!destination_make_folders(folder, error))
        return false;
    g_auto(Place) missing;
    if (!place_find(&missing, folder, error)) {
        g_prefix_error(error, "cannot create %s: ", folder);
        return false;
    }
    return mkdirat(missing.folder, missing.name, 0700) == 0 || errno == EEXIST ||
           fail_errno(error, errno, "cannot create %s", folder);
}

char *destination_unused_path(const char *path, unsigned *next)
{
    const int stem = (int)path_stem_size(path);
    for (struct stat status;;) {
        const unsigned number = (*next)++;
        char *name = number ? g_strdup_printf("%.*s_%03u%s", stem, path, number, path + stem)
                            : g_strdup(path);
        if (lstat(name, &status) != 0)
            return name;
        g_free(name);
    }
}
