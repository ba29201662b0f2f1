/* The steps of tree_create. */
#pragma once

#include <errbar/index.h>
#include <errbar/tree.h>

/* Makes the rows of the flat table, each when it is first asked for. */
struct namer;
struct namer *namer_create(struct tree *tree);
void namer_destroy(struct namer *namer);
/* The row for a frame that is no function. */
uint32_t namer_frame(struct namer *namer, const char *name, enum frame_role role);
/* The row for a task's thread frame, or NO_ID if it has none. */
uint32_t namer_thread(struct namer *namer, const struct profile_task *task);
/* The row for one of the profile's lines. */
uint32_t namer_line(struct namer *namer, uint32_t line);

/* The child of `parent` (NO_ID for a root) for a frame, added if it is new. */
uint32_t node_child(struct tree *tree, struct row_index *index, uint32_t parent, uint32_t function,
                    bool inlined);

/* Makes the nodes and sets leaf_of_sample, for the samples that the view's threads, times and
 * `live` keep. Fails, before it takes the memory, past TREE_MAX_NODES. */
bool grow_nodes(struct tree *tree);

/* Each of these replaces the nodes and leaf_of_sample, and leaves the nodes' tallies at zero. */
void narrow_by_frames(struct tree *tree);
void invert_nodes(struct tree *tree);
void fold_small_nodes(struct tree *tree);

/* Whether the inverted tree is sure to stay within TREE_MAX_NODES. The nodes must be tallied. */
bool inversion_fits(const struct tree *tree);

void tally_nodes(struct tree *tree);
/* Fills the flat table and the totals from tallied nodes, and drops the rows that no node uses. */
void tally_functions(struct tree *tree);
