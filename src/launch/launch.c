#include <errbar/launch.h>

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

[[noreturn]] static void run_when_released(int gate, const struct launch_options *options)
{
    char word = 0;
    if (read(gate, &word, 1) == 1) {
        if (options->stdout_to_stderr)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        setrlimit(RLIMIT_NOFILE, &options->heritage->descriptors);
        sigaction(SIGCHLD, &options->heritage->on_child, nullptr);
        sigprocmask(SIG_SETMASK, &options->heritage->mask, nullptr);
        execvpe(options->argv[0], options->argv, options->environment ?: environ);
        const int code = errno;
        send(gate, &code, sizeof code, MSG_NOSIGNAL);
    }
    _exit(127);
}

bool launch_prepare(struct launch *launch, const struct launch_options *options, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, errno, "cannot prepare the command");
    scoped_fd int ours = ends[0];
    scoped_fd int theirs = ends[1];
    const pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, errno, "cannot fork");
    if (pid == 0) {
        close(ours);
        run_when_released(theirs, options);
    }
    *launch = (struct launch){pid, g_steal_fd(&ours), options->argv[0]};
    return true;
}

bool launch_release(struct launch *launch, GError **error)
{
    scoped_fd int gate = g_steal_fd(&launch->gate);
    int code = 0;
    send(gate, "!", 1, MSG_NOSIGNAL);
    return read(gate, &code, sizeof code) != sizeof code ||
           fail_errno(error, code, "cannot run %s", launch->program);
}

int launch_wait(struct launch *launch)
{
    fd_clear(&launch->gate);
    int status = 0;
    waitpid(launch->pid, &status, 0);
    launch->pid = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool launch_ends_within(const struct launch *launch, uint64_t time_ns, int wake_fd)
{
    scoped_fd int process = (int)syscall(SYS_pidfd_open, launch->pid, 0);
    struct pollfd fds[] = {{.fd = process, .events = POLLIN}, {.fd = wake_fd, .events = POLLIN}};
    const struct timespec timeout = {(time_t)(time_ns / NS_PER_S), (long)(time_ns % NS_PER_S)};
    return process < 0 || (ppoll(fds, G_N_ELEMENTS(fds), &timeout, nullptr) > 0 && fds[0].revents);
}

static void tell_what_came(int socket, const void *)
{
    /* Tools such as timeout signal their child first and its group a moment later. */
    const struct timespec patience = {.tv_nsec = 20 * NS_PER_MS};
    for (int number = 0; read(socket, &number, sizeof number) == sizeof number;) {
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, number);
        const bool came = sigtimedwait(&wanted, nullptr, &patience) == number;
        send(socket, &came, sizeof came, MSG_NOSIGNAL);
    }
}

bool witness_start(struct companion *witness, GError **error)
{
    /* Under our own name, 'pkill errbar' would look like a signal to the group. */
    return companion_start(witness, "signal-witness", tell_what_came, nullptr, error);
}

void launch_pass_signal(const struct launch *launch, const struct companion *witness, int number)
{
    bool to_group = false;
    send(witness->socket, &number, sizeof number, MSG_NOSIGNAL);
    if (read(witness->socket, &to_group, sizeof to_group) != sizeof to_group || !to_group ||
        getpgid(launch->pid) != getpgrp())
        kill(launch->pid, number);
}
