#include "session.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

constexpr uint64_t KILL_GRACE_NS = 2 * NS_PER_S;
constexpr uint64_t FOR_EVER_NS = UINT64_MAX / 4;

static void take_over_signals(struct session *session)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    struct sigaction on_hangup;
    sigaction(SIGHUP, nullptr, &on_hangup);
    if (on_hangup.sa_handler != SIG_IGN) /* as under nohup */
        sigaddset(&ending, SIGHUP);
    session->signal_fd = signalfd(-1, &ending, SFD_CLOEXEC | SFD_NONBLOCK);

    /* A closed pipe or a file size limit must be a failed write and not our end. */
    sigset_t blocked = ending;
    sigaddset(&blocked, SIGPIPE);
    sigaddset(&blocked, SIGXFSZ);
    sigprocmask(SIG_BLOCK, &blocked, &session->heritage.mask);
    /* If this were ignored, the command's status would be thrown away. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &session->heritage.on_child);
}

void session_init(struct session *session, const struct session_options *options,
                  const struct symbol_options *symbols)
{
    *session = (struct session){.options = options, .notes = notes_create()};
    struct rlimit *descriptors = &session->heritage.descriptors;
    getrlimit(RLIMIT_NOFILE, descriptors);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){descriptors->rlim_max, descriptors->rlim_max});
    take_over_signals(session);
    session->recorder = recorder_create(&options->record, symbols, session->notes);
    if (options->also_alloc)
        session->alloc_recorder = recorder_create(&options->record, symbols, session->notes);
}

void session_drop_recorders(struct session *session)
{
    g_clear_pointer(&session->recorder, recorder_destroy);
    g_clear_pointer(&session->alloc_recorder, recorder_destroy);
}

void session_deinit(struct session *session)
{
    session_drop_recorders(session);
    g_clear_pointer(&session->allocations, alloc_channel_destroy);
    own_cgroup_remove(&session->cgroup);
    companion_end(&session->witness);
    fd_clear(&session->signal_fd);
    notes_destroy(session->notes);
}

/* A shell goes on with its script after Ctrl-C unless its child died of the signal. */
static void die_as_the_command_did(int status, void *)
{
    if (status != 128 + SIGINT)
        return;
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, nullptr);
    raise(SIGINT);
}

/* Returns whether any had come. */
static bool take_signals(struct session *session)
{
    struct signalfd_siginfo info;
    if (read(session->signal_fd, &info, sizeof info) != sizeof info)
        return false;
    const int number = (int)info.ssi_signo;
    if (session->recorder)
        recorder_stop(session->recorder);
    if (session->launch.pid)
        launch_pass_signal(&session->launch, &session->witness, number);
    if (number == SIGINT)
        on_exit(die_as_the_command_did, nullptr);
    session->command_over = session->signal;
    if (!session->signal)
        session->signal = number;
    /* Copies that came while that was settled are the same request, sent to us and to our group. */
    while (read(session->signal_fd, &info, sizeof info) > 0)
        continue;
    return true;
}

static int start_attached(struct session *session, GError **error)
{
    const struct session_options *options = session->options;
    const struct scope scope = {.kind = options->pids     ? SCOPE_PROCESSES
                                        : options->cgroup ? SCOPE_CGROUP
                                                          : SCOPE_MACHINE,
                                .pids = options->pids ? &g_array_index(options->pids, pid_t, 0)
                                                      : nullptr,
                                .pid_count = options->pids ? options->pids->len : 0,
                                .cgroup = options->cgroup};
    if (options->delay_ns) {
        if (!recorder_check(session->recorder, &scope, error))
            return EXIT_OWN_FAILURE;
        poll(&(struct pollfd){.fd = session->signal_fd, .events = POLLIN}, 1,
             (int)MIN(options->delay_ns / NS_PER_MS, INT_MAX));
    }
    return recorder_start(session->recorder, &scope, session->signal_fd, error) ? 0
                                                                                : EXIT_OWN_FAILURE;
}

static bool prepare_allocations(struct session *session, struct launch_options *command,
                                GError **error)
{
    if (!session->options->alloc_interval)
        return true;
    g_clear_pointer(&session->allocations, alloc_channel_destroy);
    if (!alloc_check_program(*command->argv, error) ||
        !(session->allocations =
              alloc_channel_create(session->options->alloc_interval, session->notes, error)))
        return false;
    command->environment = alloc_channel_environment(session->allocations);
    return true;
}

/* The allocations' small rings come first, so that the CPU's can take the locked memory left. */
static bool start_recorders(struct session *session, struct scope scope, GError **error)
{
    scope.allocations = session->allocations;
    if (session->alloc_recorder) {
        if (!recorder_start(session->alloc_recorder, &scope, session->signal_fd, error))
            return false;
        session->alloc_recorder_runs = true;
        scope.allocations = nullptr;
    }
    return recorder_start(session->recorder, &scope, session->signal_fd, error);
}

/* A delayed recording attaches to the command, which so runs undisturbed until then. */
static int start_launched(struct session *session, bool stdout_to_stderr, GError **error)
{
    const struct session_options *options = session->options;
    struct launch *launch = &session->launch;
    struct launch_options command = {options->command, &session->heritage, stdout_to_stderr,
                                     nullptr};
    if ((!session->witness.pid && !witness_start(&session->witness, error)) ||
        !prepare_allocations(session, &command, error) ||
        !launch_prepare(launch, &command, error) ||
        (options->own_cgroup && !own_cgroup_create(&session->cgroup, launch->pid, error)))
        return EXIT_OWN_FAILURE;

    const struct scope scope = {.kind = options->delay_ns ? SCOPE_PROCESSES : SCOPE_LAUNCH,
                                .pids = &launch->pid,
                                .pid_count = 1,
                                .cgroup = session->cgroup.folder};
    if (options->delay_ns ? !recorder_check(session->recorder, &scope, error)
                          : !start_recorders(session, scope, error))
        return EXIT_OWN_FAILURE;
    if (!launch_release(launch, error))
        return (*error)->code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    if (!options->delay_ns)
        return 0;
    if (session->allocations)
        alloc_channel_begin_delay(session->allocations);
    if (launch_ends_within(launch, options->delay_ns, session->signal_fd))
        notes_add(session->notes, NOTE_WARNING, "the command ended before --delay was over");
    if (session->allocations)
        alloc_channel_end_delay(session->allocations);
    return start_recorders(session, scope, error) ? 0 : EXIT_OWN_FAILURE;
}

int session_start(struct session *session, bool stdout_to_stderr)
{
    g_autoptr(GError) error = nullptr;
    if (session->signal_fd < 0 || recorder_fd(session->recorder) < 0) {
        fail(&error, "out of file descriptors.\nRaise the limit: ulimit -n 1024");
        return say_failure(error);
    }
    const int status = session->options->command ? start_launched(session, stdout_to_stderr, &error)
                                                 : start_attached(session, &error);
    if (status) {
        say_failure(error);
        session_finish(session);
    }
    return status;
}

/* It ends with the first recorder, whose steps come often enough for both. */
static void collect_allocations(struct session *session, bool to_the_end)
{
    if (to_the_end)
        recorder_stop(session->alloc_recorder);
    struct pollfd more = {.fd = recorder_fd(session->alloc_recorder), .events = POLLIN};
    while ((session->alloc_recorder_runs =
                recorder_collect(session->alloc_recorder) != RECORDER_ENDED) &&
           to_the_end)
        poll(&more, 1, -1);
}

enum recorder_state session_step(struct session *session, int other_fd)
{
    struct pollfd fds[] = {{.fd = recorder_fd(session->recorder), .events = POLLIN},
                           {.fd = session->signal_fd, .events = POLLIN},
                           {.fd = other_fd, .events = POLLIN}};
    if (poll(fds, G_N_ELEMENTS(fds), -1) > 0 && fds[1].revents)
        take_signals(session);
    const enum recorder_state state = recorder_collect(session->recorder);
    if (session->alloc_recorder_runs)
        collect_allocations(session, state == RECORDER_ENDED);
    return state;
}

static void end_command(const struct launch *launch)
{
    kill(launch->pid, SIGTERM);
    if (!launch_ends_within(launch, KILL_GRACE_NS, -1))
        kill(launch->pid, SIGKILL);
}

int session_finish(struct session *session)
{
    struct launch *launch = &session->launch;
    own_cgroup_remove(&session->cgroup);
    if (!launch->pid)
        return 0;
    fd_clear(&launch->gate);
    if (session->options->kill && !launch_ends_within(launch, 0, -1)) {
        end_command(launch);
        launch_wait(launch);
        return 0; /* it ended as the user asked */
    }
    /* A command may ignore the first signal. At the second, we leave it to run. */
    while (
        !launch_ends_within(launch, session->command_over ? 0 : FOR_EVER_NS, session->signal_fd)) {
        if (session->command_over)
            return 128 + session->signal;
        take_signals(session);
    }
    return launch_wait(launch);
}
