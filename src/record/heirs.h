/* When a process is waited for, its total goes into its parent's, which is then the only record of
 * what it did last. This watches the totals of ancestors outside the recording. One thread at a
 * time. */
#pragma once

#include "charges.h"

struct heirs;
struct heirs *heirs_create(void);
void heirs_destroy(struct heirs *heirs);

/* Watches `parent` and its ancestors, since a wrapper ends with its child. */
void heirs_add(struct heirs *heirs, pid_t child, pid_t parent);
/* Call it before looking at their children: one that is still there is then in no reading. */
void heirs_poll(struct heirs *heirs);
/* The nanoseconds that `parent` inherited since the last claim, or else the poll before the latest.
 * 0 if another of the children that it then had has ended too. A younger one goes unnoticed. */
int64_t heirs_claim(struct heirs *heirs, pid_t parent);
