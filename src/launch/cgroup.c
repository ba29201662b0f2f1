#include <errbar/launch.h>
#include <errbar/proc.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool move_process(const char *folder, pid_t pid)
{
    g_autofree char *path = g_build_filename(folder, "cgroup.procs", nullptr);
    scoped_fd int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && dprintf(fd, "%d", pid) > 0;
}

static void remove_when_done(int socket, const void *folder)
{
    setsid(); /* a SIGKILL for our process group must not reach it */
    char word = 0;
    while (read(socket, &word, 1) > 0)
        continue;
    g_autofree char *parent = g_path_get_dirname(folder);
    /* Processes may fork while they are moved, and one that is exiting cannot be moved. */
    for (int tries = 0; tries < 500 && rmdir(folder) != 0 && errno == EBUSY; tries++) {
        g_autoptr(GArray) pids = proc_cgroup_processes(folder);
        for (guint i = 0; i < pids->len; i++)
            move_process(parent, g_array_index(pids, pid_t, i));
        g_usleep(tries ? 10000 : 0);
    }
}

bool own_cgroup_create(struct own_cgroup *cgroup, pid_t pid, GError **error)
{
    g_autofree char *ours = proc_cgroup_folder(pid, "perf_event");
    if (!ours)
        return fail(error, "--own-cgroup needs a mounted cgroup2 or perf_event hierarchy");
    cgroup->folder = g_strdup_printf("%s/errbar-%d", ours, pid);
    if (!companion_start(&cgroup->janitor, "cgroup-janitor", remove_when_done, cgroup->folder,
                         error))
        return false;
    if (mkdir(cgroup->folder, 0755) == 0 && move_process(cgroup->folder, pid))
        return true;
    if (errno == EACCES || errno == EPERM)
        return fail(error, "--own-cgroup needs the privilege to make a cgroup in %s.\nUse sudo.",
                    ours);
    return fail_errno(error, errno, "--own-cgroup cannot make a cgroup in %s", ours);
}

void own_cgroup_remove(struct own_cgroup *cgroup)
{
    companion_end(&cgroup->janitor);
    g_clear_pointer(&cgroup->folder, g_free);
}
