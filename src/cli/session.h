/* One use of the recorder from the command line: the options that choose a target, the launched
 * command and the signals. record and top share it. For the main thread. */
#pragma once

#include "cli.h"

#include <errbar/launch.h>
#include <errbar/record.h>

/* Filled by session_argp, as an argp child whose input is this struct, zeroed. The parent must
 * parse with ARGP_IN_ORDER, so that the command's options stay the command's. */
struct session_options {
    char **command; /* ends in nullptr */
    GArray *pids;
    char *cgroup;
    bool machine, own_cgroup, kill;

    enum profile_mode mode;
    bool also_alloc;         /* -m cpu,alloc; the mode is then MODE_CPU */
    uint64_t alloc_interval; /* 0 unless allocations are recorded */
    struct record_options record;
    double rate_hz;          /* as given, or 0 */
    const char *period_text; /* its unit depends on the event */
    uint64_t delay_ns;
};

extern const struct argp session_argp;
void session_options_deinit(struct session_options *options);

struct session {
    const struct session_options *options;
    struct notes *notes;
    struct recorder *recorder;
    /* For also_alloc, or nullptr. Fill it too; session_step collects both. */
    struct recorder *alloc_recorder;
    struct alloc_channel *allocations; /* of the latest launch, or nullptr */
    bool alloc_recorder_runs;
    int signal_fd;     /* SIGINT, SIGTERM and SIGHUP, which are blocked */
    int signal;        /* the first of them that came, or 0 */
    bool command_over; /* the user has stopped waiting for the command */

    struct heritage heritage;
    struct launch launch;
    struct companion witness;
    struct own_cgroup cgroup;
};

/* Both arguments must outlive the session. */
void session_init(struct session *session, const struct session_options *options,
                  const struct symbol_options *symbols);
void session_deinit(struct session *session);

/* Launches or attaches, after any delay, and starts the recorder. Returns 0, or the exit status
 * after it has printed why not. Call recorder_fill next. */
int session_start(struct session *session, bool stdout_to_stderr);

/* Sleeps until the recorder has something, a signal comes, or `other_fd` (or -1) is readable,
 * and then collects. A signal ends the recording, and is passed on to the command. */
enum recorder_state session_step(struct session *session, int other_fd);

/* After the last recording, frees their memory for the output to use. */
void session_drop_recorders(struct session *session);

/* After the recording has ended: waits for a launched command, or with --kill ends it, and
 * returns its status; 0 if there is none. */
int session_finish(struct session *session);
