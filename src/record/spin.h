/* Telling a busy wait from plain work, by where a sample finds a thread. For the thread that names.
 */
#pragma once

#include <errbar/unwind.h>

/* The vdso is little but clocks. */
bool spin_in_clock_call(struct frame leaf);
/* Whether the thread has just read the CPU's own clock or paused. Both are slow, so most of a spin
 * loop's samples fall right after them. It reads the module's file. */
bool spin_after_instruction(struct frame leaf);
