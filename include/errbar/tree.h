/* The call tree: one view of a profile, as named frames with self and cumulative tallies.
 *
 * A stack reads: process, [thread], [marker], the calls from the root to the leaf, [state].
 * A tree owns its tables and borrows the profile, which must outlive it and not change.
 * Once built it is read-only. */
#pragma once

#include <errbar/profile.h>

/* All zeros is the whole profile, with inlined frames. The regular expressions are borrowed. */
struct view {
    bool threads;                 /* a frame for the thread follows the process's */
    bool lines;                   /* frames are source lines */
    bool no_inline;               /* fold inlined calls into the function that holds them */
    bool invert;                  /* leaves at the root */
    const GRegex *focus, *ignore; /* keep, or drop, stacks with a frame that matches */
    const GRegex *thread;         /* keep threads whose name or id matches */
    uint64_t from_ns, to_ns;      /* since each run's start; 0 for no limit */
    double min_share;             /* smaller nodes fold into their parent */
    const char *callers_of, *callees_of;
    bool live; /* alloc mode: only what was never freed */
};

enum frame_role { ROLE_FUNCTION, ROLE_PROCESS, ROLE_THREAD, ROLE_MARKER, ROLE_STATE };

/* A row of the flat table. Its cumulative tally has each sample once, recursion or not. */
struct tree_function {
    const char *name;   /* without a suffix such as _[k] */
    const char *module; /* or "" */
    enum frame_role role;
    enum code_kind kind;
    struct tally self, cumulative;
};

/* A parent comes before its children. No two siblings are spelled alike in folded output. */
struct tree_node {
    uint32_t parent; /* NO_ID for a root */
    uint32_t function;
    bool inlined;
    struct tally self, cumulative;
};

struct tree {
    const struct profile *profile;
    PROFILE_TABLE(struct tree_function) functions;
    PROFILE_TABLE(struct tree_node) nodes;
    uint32_t *leaf_of_sample; /* by the profile's sample id; NO_ID where the view drops it */
    struct tally total;       /* of the samples in view: the denominator of every share */
    struct tally truncated, unsampled; /* parts of the total */
    struct tally before_narrowing;     /* of the whole profile */
};

/* Fails if the view asks for what the profile cannot tell, or names no function in it. */
struct tree *tree_create(const struct profile *profile, const struct view *view, GError **error);
void tree_destroy(struct tree *tree);
typedef struct tree Tree;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tree, tree_destroy)
