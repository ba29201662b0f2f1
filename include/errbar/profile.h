/* The profile: what every mode and every reader fills, and every output reads.
 *
 * A profile owns all that it points to. Its tables only grow, and an id is an index into one of
 * them. Read the tables directly and change them through the functions here; a pointer to a row
 * lasts until the next change, and a string as long as the profile. Strings are interned, so equal
 * ones have one address, and they are clean (see text_clean). One thread at a time. */
#pragma once

#include <errbar/index.h>

constexpr uint32_t NO_ID = UINT32_MAX;
constexpr int PROFILE_MAX_SLICES = 64;

enum profile_mode { MODE_CPU, MODE_WALL, MODE_OFF, MODE_LOCK, MODE_ALLOC, MODE_COUNT };
extern const char *const profile_mode_names[MODE_COUNT];

static inline bool mode_waits(enum profile_mode mode)
{
    return mode == MODE_WALL || mode == MODE_OFF || mode == MODE_LOCK;
}

/* In lock mode, the name of the frame between a waiter's stack and its lock's holder's. */
#define HELD_BY "[held by]"
/* What follows it if the lock records no owner, and if the wait was over too soon to read one. */
#define UNKNOWN_HOLDER "[unknown holder]"
#define HOLDER_MISSED "[holder not seen]"

/* What a thread was doing. Outside the waiting modes it is always STATE_RUNNING. */
enum thread_state : uint8_t {
    STATE_RUNNING,
    STATE_RUNNABLE,
    STATE_LOCK,
    STATE_COND,
    STATE_IO,
    STATE_NET,
    STATE_SLEEP,
    STATE_IDLE,
    STATE_OTHER,
    STATE_COUNT
};
extern const char *const thread_state_names[STATE_COUNT];

enum stack_mark : uint8_t {
    MARK_WHOLE,
    MARK_TRUNCATED, /* the frames are right, but the root is missing */
    MARK_UNSAMPLED, /* time that no sample saw; the stack is empty */
};

/* Why a stack is [truncated]. */
enum truncation {
    TRUNCATED_DEEP,       /* the stack is larger than the kernel's copy */
    TRUNCATED_UNREADABLE, /* the copy stopped early, or the stack goes on elsewhere */
    TRUNCATED_NO_RULE,    /* code with neither unwind tables nor a provable frame pointer */
    TRUNCATED_NO_CODE,    /* an address outside all known code */
    TRUNCATION_COUNT
};

enum code_kind { CODE_NATIVE, CODE_KERNEL, CODE_JIT };

/* A file, or other body of code, that locations lie in. */
struct profile_module {
    const char *path;
    const char *name;     /* the last part of the path */
    const char *build_id; /* hexadecimal, or "" */
};

struct profile_function {
    const char *name; /* as shown: demangled, and without a suffix such as _[k] */
    const char *file; /* source file of the lines that refer to this row, or "" */
    uint32_t module;  /* or NO_ID */
    enum code_kind kind;
};

struct profile_line {
    uint32_t function;
    uint32_t line; /* 0 if unknown */
};

/* One address. Its lines are the function that holds it and then the calls inlined there, from
 * the outermost in. In a finished profile every location has at least one. */
struct profile_location {
    uint64_t address; /* link-time; a caller's lies inside its call instruction */
    uint32_t module;  /* or NO_ID */
    uint32_t first_line, line_count;
};

/* A stack is its innermost location and the stack of that location's callers. NO_ID is the empty
 * stack, and `caller` is always less than the stack's own id. */
struct profile_stack {
    uint32_t caller;
    uint32_t location;
};

struct profile_task {
    const char *process; /* "" if the input does not tell; there is then no process frame */
    const char *thread;  /* "" if unknown */
    int32_t pid, tid;    /* 0 if unknown */
};

/* What a set of samples amounts to. Tallies add field by field. */
struct tally {
    uint64_t hits;   /* samples */
    uint64_t weight; /* nanoseconds, events or bytes; equals hits where there is no period */
    double variance; /* of the weight: hits * period^2 at a fixed period */
    /* Of work in step with the timer: how that splits varies as it would with so many more hits'
     * variance, though its total does not. */
    uint64_t excess;
};

static inline void tally_add(struct tally *sum, const struct tally *more)
{
    sum->hits += more->hits;
    sum->weight += more->weight;
    sum->variance += more->variance;
    sum->excess += more->excess;
}

static inline bool tally_equals(const struct tally *a, const struct tally *b)
{
    return a->hits == b->hits && a->weight == b->weight && a->variance == b->variance &&
           a->excess == b->excess;
}

static inline struct tally tally_at_period(uint64_t hits, uint64_t period)
{
    return (struct tally){hits, hits * period, (double)hits * (double)period * (double)period, 0};
}

struct sample_key {
    uint32_t stack; /* or NO_ID */
    uint32_t task;
    uint32_t run;
    uint8_t slice; /* which stretch of the run's slice_ns */
    enum thread_state state;
    enum stack_mark mark;
    bool freed; /* alloc mode: the memory was given back */
};

struct profile_sample {
    struct sample_key key;
    struct tally tally;
    uint64_t calls; /* alloc mode: estimated number of allocations */
};

/* Every field of a run that is an int64_t holds UNKNOWN where its source cannot tell. */
constexpr int64_t UNKNOWN = -1;

/* One recording, or one input file that does not tell of its recordings. */
struct profile_run {
    int64_t period;     /* nominal weight of one sample */
    int64_t started_ns; /* since the Unix epoch */
    int64_t slice_ns;

    int64_t wall_ns, user_ns, system_ns;
    int64_t stolen_ns; /* that a hypervisor took between samples, which `period` allows for */
    int64_t allowed_cpus;
    int64_t quota_millicpus;    /* the cgroup's CPU quota; 0 for none */
    int64_t quota_throttled_ns; /* time for which that quota held the cgroup back */
    int64_t cpu_stall_ns, io_stall_ns, memory_stall_ns; /* pressure: some task was stalled */

    int64_t kernel_sampled; /* 1 if ticks in the kernel were sampled, 0 if they were dropped */
    int64_t lost;           /* samples that did not fit in a ring */
    int64_t throttled;      /* samples that the kernel's rate limit held back */
    int64_t in_step; /* samples of work in step with the timer, whose tallies allow for that */
    int64_t tasks;   /* threads seen, over all processes */
    int64_t truncated[TRUNCATION_COUNT];
    int64_t left_out; /* the weight that narrowing dropped before the profile was saved */
    int64_t state_ns[STATE_COUNT]; /* waiting modes: all thread time, whatever the mode keeps */
};

struct profile {
    enum profile_mode mode;
    const char *event; /* what a weight counts, if not time or bytes: "page-faults"; or "" */
    TABLE_OF(struct profile_module) modules;
    TABLE_OF(struct profile_function) functions;
    TABLE_OF(struct profile_line) lines;
    TABLE_OF(struct profile_location) locations;
    TABLE_OF(struct profile_stack) stacks;
    TABLE_OF(struct profile_task) tasks;
    TABLE_OF(struct profile_sample) samples;
    TABLE_OF(struct profile_run) runs;
    struct profile_indexes *indexes;
};

struct profile *profile_create(enum profile_mode mode);
void profile_destroy(struct profile *profile);
typedef struct profile Profile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Profile, profile_destroy)

/* These return the equal row where there is one. They copy and clean the strings. */
const char *profile_string(struct profile *profile, const char *text);
uint32_t profile_module(struct profile *profile, const char *path, const char *build_id);
uint32_t profile_function(struct profile *profile, const struct profile_function *function);
uint32_t profile_stack(struct profile *profile, uint32_t caller, uint32_t location);
uint32_t profile_task(struct profile *profile, const struct profile_task *task);

/* Always a new row, with no lines yet: JIT code can have two names at one address. */
uint32_t profile_add_location(struct profile *profile, uint32_t module, uint64_t address);
/* Replaces the location's lines. `lines` must not point into the profile. */
void profile_set_lines(struct profile *profile, uint32_t location, const struct profile_line *lines,
                       uint32_t count);
/* The one location, with no address, that stands for a function known only by its name. */
uint32_t profile_named_location(struct profile *profile, uint32_t function);

/* A new run with every field UNKNOWN, which the caller fills in place. */
uint32_t profile_add_run(struct profile *profile);
/* Counts and times add up, and a setting is kept if both share it; the rest becomes UNKNOWN. */
void profile_run_add(struct profile_run *sum, const struct profile_run *run);
/* Adds to `left_out`, which stays UNKNOWN in a whole run. */
void profile_run_leave_out(struct profile_run *run, uint64_t weight);
/* Makes each of the run's samples weigh `timer_period` less its part of the run's `stolen_ns`. The
 * tallies are then those of independent samples. */
void profile_allow_for_theft(struct profile *profile, uint32_t run, uint64_t timer_period);
/* Adds to the row with that key, and returns the row's id. */
uint32_t profile_add_sample(struct profile *profile, const struct profile_sample *sample);
/* Hints, which make adding that row a little later cheaper in a very large profile. */
void profile_expect_stack(const struct profile *profile, uint32_t caller, uint32_t location);
void profile_expect_sample(const struct profile *profile, const struct sample_key *key);
/* The slice for a time since the run's start. When the run outgrows PROFILE_MAX_SLICES, slices
 * merge in pairs, which changes the ids of samples. A run with no slice_ns has one slice. */
uint8_t profile_slice_at(struct profile *profile, uint32_t run, uint64_t elapsed_ns);

/* Adds all of `from`, as further runs. Refuses a different mode or event. */
bool profile_merge(struct profile *into, const struct profile *from, GError **error);
