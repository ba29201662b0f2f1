/* Where threads wait. Switch records give each thread's exact timeline, samples are drawn on that
 * timeline, and /proc or the kernel's samples give them their stacks. */
#pragma once

#include <errbar/sample.h>
#include <errbar/symbol.h>
#include <errbar/target.h>

/* What a blocked thread asked of the kernel. */
enum wait_call {
    CALL_UNKNOWN,
    CALL_FUTEX,
    CALL_LOCK,       /* a file lock or a System V semaphore */
    CALL_DESCRIPTOR, /* CALL_IO or CALL_NET, by what the first argument is */
    CALL_IO,
    CALL_NET,
    CALL_POLL,   /* CALL_IO, CALL_NET or CALL_SLEEP, by what it lists */
    CALL_SELECT, /* the same */
    CALL_EVENT,  /* epoll, accept */
    CALL_SLEEP,
    CALL_CHILD_OR_SIGNAL,
};

struct wait_site {
    enum wait_call call;
    const char *name; /* of the system call, or nullptr */
    bool has_arguments;
    uint64_t arguments[3];
    const struct arch *arch;
};

/* A thread at one moment. It never changes, and keeps its modules alive. Any thread may hold a
 * reference. */
struct glimpse {
    struct wait_site site;
    uint64_t time_ns; /* by which it had been taken */
    enum unwind_end end;
    uint32_t depth;        /* 0 if the stack could not be had */
    uint32_t kernel_depth; /* how many of those frames are the kernel's */
    struct frame frames[]; /* leaf first */
};

/* Both take nullptr. */
struct glimpse *glimpse_ref(struct glimpse *glimpse);
void glimpse_unref(struct glimpse *glimpse);

enum activity { ACTIVITY_RUNNING, ACTIVITY_RUNNABLE, ACTIVITY_BLOCKED, ACTIVITY_COUNT };

struct holder {
    enum { HOLDER_NOT_SEEN, HOLDER_NOT_RECORDED, HOLDER_THREAD } kind;
    pid_t tid;
    char name[TASK_NAME_SIZE]; /* "" for a thread that has ended or is not followed */
    struct glimpse *glimpse;   /* or nullptr */
};

/* Equal samples of one thread, spread over a stretch of time. It owns its two references. */
struct wait_sample {
    struct task_names task;
    enum activity activity;
    uint64_t from_ns, to_ns, hits;
    double variance;         /* of each hit, in periods squared */
    struct glimpse *glimpse; /* or nullptr */
    struct holder holder;
    bool parked; /* the thread sat in this wait to the end, and did next to no work */
};

void wait_sample_clear(struct wait_sample *sample);

struct wait_options {
    enum profile_mode mode;
    const GRegex *idle_in; /* a wait below a function that matches is idle; or nullptr */
};

/* The timelines of one recording. They belong to the thread that has the target. */
struct timelines;
/* Takes over the sample. */
typedef void wait_sample_reader(void *context, struct wait_sample sample);

/* What this points to must outlive the timelines. */
struct timelines_setup {
    enum profile_mode mode;
    uint64_t period, start_ns;
    bool samples_switches;
    const char *cgroup; /* the folder of the one that is followed, or nullptr */
    struct target *target;
    struct unwinder *unwinder;
    struct module *kernel;
    struct notes *notes;
    wait_sample_reader *reader;
    void *context;
    _Atomic uint64_t *round_ns; /* set to how soon the next EVENT_ROUND is wanted */
};

struct timelines *timelines_create(const struct timelines_setup *setup);
void timelines_destroy(struct timelines *timelines);
/* Adds the threads of a process that is already running. */
void timelines_discover(struct timelines *timelines, pid_t pid);
/* The same for all that is in a cgroup or below it, or with nullptr on the machine. */
void timelines_discover_cgroup(struct timelines *timelines, const char *folder);
/* Takes every event, before the target does. Returns false if that needs slow work and `may_block`
 * is false. A repeated event does no harm. */
bool timelines_apply(struct timelines *timelines, const struct event *event, bool may_block);
void timelines_add_sample(struct timelines *timelines, const struct event *event,
                          const struct unwind_result *walk);

/* Gives samples their states, which takes the names of their frames, and adds them to a profile.
 * It belongs to the thread that has the profile. */
struct sorter;
/* Copies the options, and borrows the rest. */
struct sorter *sorter_create(const struct wait_options *options, struct symbolizer *symbolizer,
                             struct notes *notes);
void sorter_destroy(struct sorter *sorter);
/* Starts on the last run of `profile`, which began at `start_ns`. */
void sorter_begin(struct sorter *sorter, struct profile *profile, uint64_t start_ns);
/* Returns how many samples with a stack the profile gained. */
uint64_t sorter_add(struct sorter *sorter, const struct wait_sample *samples, size_t count);
/* Tells, as a note, of what the mode had to leave out. */
void sorter_finish(struct sorter *sorter);
