/* Shared by the files of this folder alone. */
#pragma once

#include "parents.h"
#include "probe.h"
#include "ring.h"
#include "switches.h"

#include <errbar/sample.h>

#include <stdatomic.h>

struct channel {
    struct ring ring;
    int fd; /* the event that owns the ring */
    int cpu;
    GHashTable *source_of_thread; /* for telling a thread's duplicate events from its first */
    uint64_t throttled_since;
    int probe_fd;
    _Atomic uint64_t probe_source, former_probe_source; /* whose last records may still come */
};

struct sampler {
    struct sampler_grant grant;
    struct perf_event_attr attr;
    struct notes *notes;
    struct switch_sampling *switch_sampling; /* or nullptr */

    /* One for each CPU, and then perhaps as many that carry the totals of threads that end. */
    struct channel *channels;
    atomic_uint channel_count;
    int epoll_fd; /* borrowed */
    atomic_bool may_have_duplicates, has_duplicates;

    GMutex lock; /* over the next two, and the probes' descriptors */
    GArray *event_fds;
    bool stopped;

    atomic_bool has_probes_ready; /* or about to be */
    struct probing probing;
    atomic_bool has_inherited_timers;
    struct parents parents;

    _Atomic uint64_t lost, throttled;
    uint64_t spare_record[RECORD_MAX_SIZE / 8];
};

/* Descriptors that events leave free, for reading the target's files and writing the profile. */
enum { SPARE_DESCRIPTORS = 64 };

/* Fails with EMFILE rather than take a spare descriptor. */
int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags);
/* An event that counts nothing and whose records have our layout and clock. */
struct perf_event_attr dummy_attr(void);
/* For a second event on the same tasks, which must not report them and their mappings again. */
void drop_side_records(struct perf_event_attr *attr);
/* Sends an event's records to a ring, and gives the id that they will bear. Sets errno if not. */
bool join_ring(int fd, int ring_fd, uint64_t *source);

/* Opens `attr` on every CPU, and the switches' events if wanted. Returns 0 or an errno value. */
int sampler_open_everywhere(struct sampler *sampler, struct perf_event_attr attr, pid_t pid,
                            unsigned long flags);

/* Each sets an error that names the cause and the smallest fix, and returns false. */
bool explain_refusal(GError **error, int code, const struct counter *counter);
bool explain_locked_memory(GError **error, unsigned cpus, size_t ring_size);
bool explain_process_refusal(GError **error, int code, pid_t pid);
bool explain_cpu_wide_refusal(GError **error, int code, const char *folder);
bool explain_descriptors(GError **error, size_t needed);
