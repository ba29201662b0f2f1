#include "top_capture.h"
#include "cli.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

enum { MOST_PRINTED = 1 << 20, TAIL_SIZE = 1 << 15 };

bool capture_begin(struct capture *capture, GError **error)
{
    *capture = (struct capture){};
    scoped_fd int created = g_file_open_tmp("errbar-top-XXXXXX.log", &capture->path, error);
    if (created < 0) {
        g_prefix_error(error, "cannot keep output off the screen (see TMPDIR): ");
        return false;
    }
    scoped_fd int empty = open("/dev/null", O_RDONLY | O_CLOEXEC);
    capture->reader = open(capture->path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    fcntl(created, F_SETFL, O_APPEND);
    /* The lock lasts until the last process that inherited the file has closed it. */
    flock(created, LOCK_EX);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        capture->saved[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
        if (capture->saved[fd] >= 0)
            dup2(fd == STDIN_FILENO ? empty : created, fd);
    }
    return true;
}

off_t capture_size(const struct capture *capture)
{
    return MAX(lseek(capture->reader, 0, SEEK_END), 0);
}

static GString *read_part(const struct capture *capture, off_t start, off_t end)
{
    GString *text = g_string_set_size(g_string_new(nullptr), (size_t)(end - start));
    const ssize_t size = pread(capture->reader, text->str, text->len, start);
    return g_string_truncate(text, (size_t)MAX(size, 0));
}

char **capture_tail(const struct capture *capture)
{
    const off_t end = capture_size(capture);
    g_autoptr(GString) text = read_part(capture, MAX(end - TAIL_SIZE, 0), end);
    g_autofree char *valid = g_utf8_make_valid(text->str, (gssize)text->len);
    return g_strsplit(g_strdelimit(g_strchomp(valid), "\t\r", ' '), "\n", -1);
}

static void pass_on(struct capture *capture)
{
    const off_t end = capture_size(capture), start = MIN(capture->passed_on, end);
    const bool too_long = end - start > MOST_PRINTED;
    g_autoptr(GString) text = read_part(capture, too_long ? end - TAIL_SIZE : start, end);
    FILE *terminal = isatty(STDERR_FILENO) ? stderr : stdout;
    fwrite(text->str, 1, text->len, terminal);
    fflush(terminal);
    capture->passed_on = end;
    capture->skipped |= too_long;
}

void capture_release(struct capture *capture)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (capture->saved[fd] >= 0)
            dup2(capture->saved[fd], fd);
        fd_clear(&capture->saved[fd]);
    }
    pass_on(capture);
}

void capture_end(struct capture *capture)
{
    const bool in_use = flock(capture->reader, LOCK_EX | LOCK_NB) != 0;
    pass_on(capture);
    g_autofree char *where = g_strconcat(in_use ? "processes that run on write their output to "
                                                : "all of the command's output is in ",
                                         capture->path, nullptr);
    if (in_use || capture->skipped)
        say_note(NOTE_INFO, where);
    else
        unlink(capture->path);
    fd_clear(&capture->reader);
    g_clear_pointer(&capture->path, g_free);
}
