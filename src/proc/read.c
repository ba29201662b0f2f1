/* Small text files and folders of numbers. */
#include <errbar/proc.h>

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* g_file_get_contents would lose errno, which tells a process that is gone from one that is
 * someone else's. */
char *proc_read(const char *path_format, ...)
{
    va_list arguments;
    va_start(arguments, path_format);
    g_autofree char *path = g_strdup_vprintf(path_format, arguments);
    va_end(arguments);

    scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return nullptr;
    GString *text = g_string_new(nullptr);
    char chunk[4096];
    ssize_t size = 0;
    while ((size = read(fd, chunk, sizeof chunk)) > 0)
        g_string_append_len(text, chunk, size);
    return g_string_free(text, size < 0);
}

static int64_t leading_number(const char *text, int64_t otherwise)
{
    char *end = nullptr;
    const int64_t number = text ? g_ascii_strtoll(text, &end, 10) : 0;
    return end == text ? otherwise : number;
}

int64_t proc_number(const char *path, int64_t otherwise)
{
    g_autofree char *text = proc_read("%s", path);
    return leading_number(text, otherwise);
}

const char *proc_field(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (strncmp(line, key, strlen(key)) == 0)
            return line + strlen(key);
    }
    return nullptr;
}

int64_t proc_field_number(const char *text, const char *key, int64_t otherwise)
{
    return leading_number(proc_field(text, key), otherwise);
}

int64_t proc_field_column(const char *text, const char *key, unsigned index, int64_t otherwise)
{
    int64_t number = otherwise;
    char *next = (char *)proc_field(text, key);
    for (unsigned i = 0; i <= index && next && *next == '\t'; i++)
        number = g_ascii_strtoll(next + 1, &next, 10);
    return number;
}

pid_t proc_inner_id(const char *status, pid_t id)
{
    return (pid_t)proc_field_column(status, "NSpid:", UINT_MAX, id);
}

static GArray *numbered_entries(const char *path)
{
    GArray *ids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GDir) folder = g_dir_open(path, 0, nullptr);
    for (const char *name = nullptr; folder && (name = g_dir_read_name(folder));) {
        const pid_t id = (pid_t)leading_number(name, 0);
        if (id > 0)
            g_array_append_val(ids, id);
    }
    return ids;
}

GArray *proc_threads(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    return numbered_entries(path);
}

GArray *proc_processes(void)
{
    return numbered_entries("/proc");
}

GArray *proc_children(pid_t pid)
{
    GArray *children = nullptr;
    g_autoptr(GArray) threads = proc_threads(pid);
    for (guint i = 0; i < threads->len; i++) {
        g_autofree char *text =
            proc_read("/proc/%d/task/%d/children", pid, g_array_index(threads, pid_t, i));
        if (text && !children)
            children = g_array_new(false, false, sizeof(pid_t));
        pid_t child = 0;
        for (char *next = text; next && (child = (pid_t)strtol(next, &next, 10)) > 0;)
            g_array_append_val(children, child);
    }
    return children;
}

GArray *proc_parse_cpus(const char *text)
{
    enum { MOST_CPUS = 1 << 16 };
    g_autoptr(GArray) cpus = g_array_new(false, false, sizeof(int));
    for (char *next = (char *)text;; next++) {
        if (!g_ascii_isdigit(*next))
            return nullptr;
        const long first = strtol(next, &next, 10);
        const long last = *next == '-' ? strtol(next + 1, &next, 10) : first;
        if (last < first || last >= MOST_CPUS || cpus->len >= MOST_CPUS)
            return nullptr;
        for (int cpu = (int)first; cpu <= last; cpu++)
            g_array_append_val(cpus, cpu);
        if (*next != ',')
            return g_steal_pointer(&cpus);
    }
}

GArray *proc_online_cpus(GError **error)
{
    static const char path[] = "/sys/devices/system/cpu/online";
    g_autofree char *text = proc_read(path);
    GArray *cpus = text ? proc_parse_cpus(text) : nullptr;
    if (!cpus)
        fail_errno(error, text ? EINVAL : errno, "cannot read %s (is /sys mounted?)", path);
    return cpus;
}

bool proc_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    const struct iovec here = {bytes, size}, there = {GSIZE_TO_POINTER(address), size};
    return process_vm_readv(tid, &here, 1, &there, 1, 0) == (ssize_t)size;
}
