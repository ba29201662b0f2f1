/* What the live view lists: a snapshot of the profile, and the user's place in it. */
#pragma once

#include <errbar/format.h>

enum table_order { ORDER_SELF, ORDER_TOTAL, ORDER_NAME, ORDER_COUNT };
enum table_relation { RELATION_ALL, RELATION_CALLERS, RELATION_CALLEES };

/* Finds a function again in a later snapshot. */
struct function_key {
    char *name; /* nullptr for none */
    enum frame_role role;
    enum code_kind kind;
};

struct table_level {
    enum table_relation relation;
    struct function_key subject;  /* whose callers or callees these are */
    struct function_key selected; /* with none, the cursor stays on the first row */
};

/* For a caller or a callee, the tallies are of the callee when it is called by the caller. */
struct table_row {
    const struct tree_function *function;
    struct tally self, total;
};

struct live_table {
    /* nullptr before the first snapshot. Its profile may grow, so only the tree's own rows hold. */
    struct tree *tree;
    GArray *remarks; /* of struct remark */
    enum table_order order;
    GArray *levels;                      /* of struct table_level; the last is on show */
    const struct tree_function *subject; /* of that level; nullptr if it has none, or no samples */
    GArray *rows;                        /* of struct table_row, in order */
    guint cursor;
};

void live_table_init(struct live_table *table);
void live_table_deinit(struct live_table *table);
const struct table_level *live_table_level(const struct live_table *table);

/* Takes over the tree, or with nullptr empties the table. */
void live_table_show(struct live_table *table, struct tree *tree);
void live_table_sort(struct live_table *table, enum table_order order);
void live_table_move(struct live_table *table, int rows);
/* Opens the callers or callees of the function under the cursor. */
void live_table_open(struct live_table *table, enum table_relation relation);
void live_table_back(struct live_table *table);
