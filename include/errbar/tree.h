/* The call tree: one view of a profile, as named frames with self and cumulative tallies.
 *
 * A stack reads: process, [thread], [marker], the calls from the root to the leaf, [state].
 * A tree owns its tables and borrows the profile, which must outlive it and not change.
 * Once built it is read-only. */
#pragma once

#include <errbar/profile.h>

constexpr int TREE_MAX_NODES = 50'000'000;

/* All zeros is the whole profile, inlined frames too. What it points to must outlive the tree. */
struct view {
    bool threads;                 /* a frame for the thread follows the process's */
    bool lines;                   /* frames are source lines */
    bool no_inline;               /* fold inlined calls into the function that holds them */
    bool invert;                  /* leaves at the root */
    const GRegex *focus, *ignore; /* keep, or drop, stacks with a frame that matches */
    const GRegex *thread;         /* keep threads whose name or id matches */
    uint64_t from_ns, to_ns;      /* since each run's start; 0 for no limit */
    double min_share;             /* smaller nodes fold into their parent */
    /* At most one. Keeps the stacks through that function and cuts them at its outermost call, so
     * that it is the root, with its callers or its callees below it. */
    const char *callers_of, *callees_of;
    bool live; /* alloc mode: only what was never freed */
    bool idle; /* off mode: the idle waits too */
};

/* Such a sample is no part of any total. */
static inline bool view_hides(const struct view *view, const struct profile *profile,
                              const struct sample_key *key)
{
    return key->state == STATE_IDLE && profile->mode == MODE_OFF && !view->idle;
}

/* Whether a node's children are its callers. */
static inline bool view_is_inverted(const struct view *view)
{
    return view->invert != (view->callers_of != nullptr);
}

enum frame_role { ROLE_FUNCTION, ROLE_PROCESS, ROLE_THREAD, ROLE_MARKER, ROLE_STATE };

/* The tid of a thread that is known only as a frame of a folded file. Every view shows it. */
constexpr pid_t TID_OF_FOLDED_FRAME = -1;

/* A row of the flat table: all the frames with one name, role and kind. Its cumulative tally has
 * each sample once, recursion or not. Waiting is the self time of the frame above the state, and
 * neither `invert` nor `min_share` changes a row. */
struct tree_function {
    const char *name;      /* without a suffix such as _[k]; "parse (main.c:12)" for a line */
    const char *bare_name; /* without the line */
    const char *module;    /* "", one name, or "first, second" where several have the name */
    const char *file;      /* with `lines`: the source file, or "" */
    uint32_t line;         /* with `lines`, or 0 */
    uint32_t spelling;     /* equal for rows that folded output spells alike */
    enum frame_role role;
    enum code_kind kind;
    struct tally self, cumulative;
    uint64_t self_calls, calls; /* alloc mode */
};

/* A process or a thread may bear the name of one of its functions. */
static inline bool frame_is_task(const struct tree_function *row)
{
    return row->role == ROLE_PROCESS || row->role == ROLE_THREAD;
}

/* A parent comes before its children. No two siblings are spelled alike in folded output. */
struct tree_node {
    uint32_t parent;                    /* NO_ID for a root */
    uint32_t first_child, next_sibling; /* or NO_ID; in no particular order */
    uint32_t function;
    bool inlined;
    struct tally self, cumulative;
};

struct tree {
    const struct profile *profile;
    struct view view;
    TABLE_OF(struct tree_function) functions;
    TABLE_OF(struct tree_node) nodes;
    uint32_t first_root;      /* or NO_ID */
    uint32_t *leaf_of_sample; /* by the profile's sample id; NO_ID where the view drops it */
    uint64_t *calls_of_node;  /* cumulative, in alloc mode; otherwise nullptr */
    struct tally total;       /* of the samples in view: the denominator of every share */
    struct tally truncated, unsampled; /* parts of the total */
    struct tally states[STATE_COUNT];  /* they add up to the total */
    struct tally before_narrowing;     /* of the whole profile, less what view_hides */
    GStringChunk *text;
};

/* Fails if the view asks for what the profile cannot tell, names no function in it, or would
 * have more than TREE_MAX_NODES. */
struct tree *tree_create(const struct profile *profile, const struct view *view, GError **error);
void tree_destroy(struct tree *tree);
typedef struct tree Tree;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tree, tree_destroy)

/* Where a node's subtree lies among the nodes in depth-first order. */
struct tree_span {
    uint32_t start, end;
};
/* An array by node, which the caller frees. */
struct tree_span *tree_spans(const struct tree *tree);

/* Whether samples were dropped, by the view or before the profile was saved. */
bool tree_is_narrowed(const struct tree *tree);

/* Fails, suggesting similar names, unless some row has this bare name. */
bool tree_require_function(const struct tree *tree, const char *name, GError **error);

/* Rewrites a name, in place, as folded output spells it: ':' for ';', and '_' for a leading '#'.
 * A leaf also gets '_' for the space before a final number, which would read as a count. */
void spell_for_folded(char *name, bool leaf);
