/* How many samples, on every CPU, ended in each stack, and which of those stacks are busy waits.
 * For the thread that names. */
#pragma once

#include <errbar/profile.h>
#include <errbar/unwind.h>

struct leaves;
struct leaves *leaves_create(void);
void leaves_destroy(struct leaves *leaves);

/* `code` is the stack's innermost frame outside the kernel, or zeros. */
void leaves_add(struct leaves *leaves, uint32_t stack, struct frame code);
bool leaves_spin(const struct leaves *leaves, uint32_t stack);
/* The samples that ended below each stack, by its id plus 1. The caller frees the array. */
uint64_t *leaves_below(const struct leaves *leaves, const struct profile *profile);
