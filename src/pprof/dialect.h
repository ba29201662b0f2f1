/* What errbar adds to the pprof format: the spelling that its writer and its reader share. */
#pragma once

#include <errbar/profile.h>

#define COMMENT_FORMAT "errbar format="
#define COMMENT_MODE "errbar mode="
#define COMMENT_EVENT "errbar event="
#define COMMENT_RUN "#errbar run=" /* the # keeps it out of the heading of pprof's reports */

enum label {
    LABEL_PROCESS,
    LABEL_THREAD,
    LABEL_PID,
    LABEL_TID,
    LABEL_RUN,
    LABEL_SLICE,
    LABEL_STATE,
    LABEL_MARK,
    LABEL_FREED,
    LABEL_VARIANCE,
    LABEL_EXCESS,
    LABEL_COUNT
};
extern const char *const label_keys[LABEL_COUNT];

constexpr int MARK_COUNT = MARK_UNSAMPLED + 1;
extern const char *const mark_labels[MARK_COUNT];

/* A function's system name is its name and one of these, or empty for native code. */
constexpr int CODE_KIND_COUNT = CODE_JIT + 1;
extern const char *const system_name_endings[CODE_KIND_COUNT];

/* The order of a sample's values. Only alloc mode has more than two. */
enum value {
    VALUE_HITS,
    VALUE_WEIGHT,
    VALUE_CALLS,
    VALUE_LIVE_WEIGHT,
    VALUE_LIVE_CALLS,
    VALUE_MAX
};

static inline size_t value_count(enum profile_mode mode)
{
    return mode == MODE_ALLOC ? VALUE_MAX : VALUE_CALLS;
}

/* The variance if all the hits weigh the same. A sample with no variance label has this one. */
static inline double even_variance(uint64_t hits, uint64_t weight)
{
    return hits ? tally_at_period(hits, weight / hits).variance : 0;
}

/* The caller frees the comment. */
char *run_comment(const struct profile_run *run, uint32_t id);
/* Reads the " key=value" words of such a comment, passing over unknown keys. */
bool run_parse(struct profile_run *run, const char *words, GError **error);
