#include <errbar/launch.h>

#include <errno.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

bool companion_start(struct companion *companion, const char *name,
                     void (*serve)(int socket, const void *context), const void *context,
                     GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, errno, "cannot start the %s", name);
    scoped_fd int ours = ends[0];
    scoped_fd int theirs = ends[1];
    const pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, errno, "cannot start the %s", name);
    if (pid == 0) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, nullptr);
        prctl(PR_SET_NAME, name);
        dup2(theirs, 0);
        closefrom(1);
        serve(0, context);
        _exit(0);
    }
    *companion = (struct companion){pid, g_steal_fd(&ours)};
    return true;
}

void companion_end(struct companion *companion)
{
    if (!companion->pid)
        return;
    shutdown(companion->socket, SHUT_RDWR);
    fd_clear(&companion->socket);
    waitpid(companion->pid, nullptr, 0);
    companion->pid = 0;
}
