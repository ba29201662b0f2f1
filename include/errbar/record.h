/* The recorder: joins sampling, the target's state, unwinding and naming, and fills profiles.
 *
 * It drains and unwinds on threads of its own. One thread calls these functions, and only that
 * thread touches the profile and the symbolizer. */
#pragma once

#include <errbar/alloc.h>
#include <errbar/sample.h>
#include <errbar/symbol.h>
#include <errbar/wait.h>

enum scope_kind { SCOPE_LAUNCH, SCOPE_PROCESSES, SCOPE_CGROUP, SCOPE_MACHINE };

/* What to record. What it points to must last until the recording ends. */
struct scope {
    enum scope_kind kind;
    const pid_t *pids; /* the recording ends when all these have; one for SCOPE_LAUNCH */
    size_t pid_count;
    const char
        *cgroup; /* a folder. Beside pids, it holds just them and is sampled in their place */
    /* If not nullptr, the samples are the allocations that come through it, in a single window. */
    struct alloc_channel *allocations;
};

struct record_options {
    struct sampler_options sampler;
    bool exact_period; /* otherwise each run draws its own, near sampler.period */
    /* In CPU mode, keep no sample's thread or time, so that memory follows distinct stacks alone.
     */
    bool no_origins;
    enum unwind_method unwind;
    struct wait_options wait; /* all zeros outside the waiting modes */
    uint64_t duration_ns;     /* 0 for no limit */
    uint64_t window_ns;       /* 0 for a single window */
};

struct recorder;
/* Copies the options. The notes, and what `symbols` points to, must outlive the recorder. */
struct recorder *recorder_create(const struct record_options *options,
                                 const struct symbol_options *symbols, struct notes *notes);
void recorder_destroy(struct recorder *recorder);

/* Whether a recording could start, without starting one. */
bool recorder_check(const struct recorder *recorder, const struct scope *scope, GError **error);

/* Starts a recording, which may follow an earlier one. It also ends when `stop_fd`, unless that
 * is -1, becomes readable. */
bool recorder_start(struct recorder *recorder, const struct scope *scope, int stop_fd,
                    GError **error);
/* Asks for the end; recorder_collect tells when it has come. */
void recorder_stop(struct recorder *recorder);

/* Sends what is collected from now on to a new run of `profile`, which is borrowed until the
 * next call. Call it after each start, and after a window unless the next is to extend its run. */
void recorder_fill(struct recorder *recorder, struct profile *profile);

enum recorder_state {
    RECORDER_RUNNING,
    RECORDER_WINDOW_ENDED, /* the run is complete, and the next window is being recorded */
    RECORDER_ENDED,        /* the run is complete, and so is the recording */
};

/* Readable when there is something to collect, which is at least twice a second. */
int recorder_fd(const struct recorder *recorder);
/* Adds to the profile, and names, what was sampled since the last call. */
enum recorder_state recorder_collect(struct recorder *recorder);

/* Of the run being filled. */
struct recorder_progress {
    uint64_t elapsed_ns, observed, lost;
};
struct recorder_progress recorder_progress(const struct recorder *recorder);
