/* What happened in the target. An event borrows what it points to from the ring or buffer that it
 * was decoded from, unless it came from event_copy. */
#pragma once

#include <errbar/arch.h>
#include <errbar/proc.h>

enum event_type {
    EVENT_SAMPLE,
    EVENT_MAP,
    EVENT_RENAME,
    EVENT_EXEC,
    EVENT_FORK,
    EVENT_EXIT,
    EVENT_THREAD_TOTAL, /* the CPU time of a thread that has ended */
    EVENT_LOST,         /* records of any type were dropped */
    EVENT_THROTTLE,
    EVENT_UNTHROTTLE,
    EVENT_FREE, /* of a sampled block */
    EVENT_SWITCH,
    EVENT_TICK,  /* made by the reader of the rings, to act in order with the kernel's events */
    EVENT_ROUND, /* likewise, and much more often: the time to look at blocked threads */
};

enum switch_direction { SWITCH_IN, SWITCH_BLOCKED, SWITCH_PREEMPTED };
enum sample_cause {
    SAMPLE_AT_PERIOD,
    SAMPLE_AT_EVERY_SWITCH,
    SAMPLE_AT_SOME_SWITCHES,
    SAMPLE_AT_PROBE, /* only to be compared with the samples on either side of it */
};

/* A sampled allocation. */
struct block {
    uint64_t serial; /* 0 in any other sample */
    uint64_t size;
    uint16_t entry; /* enum alloc_entry */
};

struct sample {
    const struct arch *arch;   /* nullptr if there are no user registers that we can read */
    const uint64_t *registers; /* in the kernel's order; nullptr in a kernel thread */
    const uint8_t *stack;
    const uint64_t *kernel_chain, *user_chain; /* leaf first */
    uint32_t stack_size, kernel_depth, user_depth;
    bool copy_full;
    bool is_probed; /* one of the series that the probes lie in */
    enum sample_cause cause;
    struct block block;
};

/* Since sampling began. */
struct sampler_totals {
    uint64_t lost, throttled;
    /* Occurrences, and the time on a CPU in which they were watched for. Both are 0 once a thread
     * was seen to count twice. */
    uint64_t counted, timed_ns;
};

struct tick {
    bool ends_window, ends_recording;
    struct sampler_totals totals; /* filled when a window ends */
};

struct event {
    enum event_type type;
    pid_t pid, tid;
    uint64_t time_ns;
    /* Which descriptor reported it, and while which thread was running. */
    uint64_t source;
    pid_t source_tid;
    union {
        struct sample sample;
        struct mapping mapping;
        char name[TASK_NAME_SIZE]; /* EVENT_RENAME, EVENT_EXEC */
        struct {
            pid_t pid, tid;
        } parent; /* EVENT_FORK: who made it. EVENT_EXIT: who will wait for it. */
        /* EVENT_THREAD_TOTAL: nanoseconds. EVENT_LOST: records. EVENT_FREE: the block's serial. */
        uint64_t amount;
        struct tick tick;
        enum switch_direction direction;
    };
};

/* False for a record that is malformed or of no interest. `record` is aligned to 8 bytes. */
bool event_decode(const void *record, size_t size, struct event *event);

/* A copy in one block of `*size` bytes, for g_free, that points only into itself. */
struct event *event_copy(const struct event *event, size_t *size);
