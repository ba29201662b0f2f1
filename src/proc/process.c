/* A process's stat, comm and maps files. */
#include <errbar/proc.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>
#include <unistd.h>

uint64_t proc_tick_ns(void)
{
    return NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
}

bool proc_parse_stat(const char *text, struct proc_stat *stat)
{
    /* A name may hold parentheses and spaces itself. */
    const char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || close < open)
        return false;
    *stat = (struct proc_stat){};
    memcpy(stat->name, open + 1, MIN((size_t)(close - open - 1), sizeof stat->name - 1));

    uint64_t user = 0, system = 0, children_user = 0, children_system = 0, started = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote it
    if (sscanf(close + 1,
               " %c %d %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64 " %" SCNu64
               " %" SCNu64 " %*s %*s %*s %*s %" SCNu64,
               &stat->state, &stat->parent, &user, &system, &children_user, &children_system,
               &started) != 7)
        return false;
    const uint64_t tick_ns = proc_tick_ns();
    stat->user_ns = user * tick_ns;
    stat->system_ns = system * tick_ns;
    stat->children_user_ns = children_user * tick_ns;
    stat->children_system_ns = children_system * tick_ns;
    stat->started_ns = started * tick_ns;
    return true;
}

bool proc_stat(pid_t pid, struct proc_stat *stat)
{
    g_autofree char *text = proc_read("/proc/%d/stat", pid);
    return text && proc_parse_stat(text, stat);
}

uint64_t proc_age_ns(const struct proc_stat *stat)
{
    return clock_ns(CLOCK_BOOTTIME) - stat->started_ns;
}

bool proc_thread_name(pid_t pid, pid_t tid, char name[TASK_NAME_SIZE])
{
    g_autofree char *text = proc_read("/proc/%d/task/%d/comm", pid, tid);
    if (!text || !*text)
        return false;
    memset(name, 0, TASK_NAME_SIZE);
    g_strlcpy(name, text, MIN(strlen(text), TASK_NAME_SIZE)); /* less the newline */
    return true;
}

/* The kernel writes a newline in a path as \012, and escapes nothing else. */
static void restore_newlines(char *path)
{
    for (char *at = path; (at = strstr(at, "\\012")); at++) {
        *at = '\n';
        memmove(at + 1, at + 4, strlen(at + 4) + 1);
    }
}

void proc_parse_maps(char *text, mapping_reader *reader, void *context)
{
    for (char *line = nullptr; (line = strsep(&text, "\n"));) {
        const char *permissions = strchr(line, ' ');
        if (!permissions || strnlen(permissions, 4) < 4 || permissions[3] != 'x')
            continue;
        struct mapping mapping = {};
        unsigned major = 0, minor = 0;
        int path_at = 0;
        // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): the kernel wrote it
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
                   &mapping.start, &mapping.end, &mapping.offset, &major, &minor, &mapping.inode,
                   &path_at) != 6 ||
            mapping.start >= mapping.end)
            continue;
        restore_newlines(line + path_at);
        mapping.path = line + path_at;
        mapping.device = makedev(major, minor);
        reader(context, &mapping);
    }
}
