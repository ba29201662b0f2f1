/* An interactive shell, in a tmux server of the test's own. */
#pragma once

#include "test.h"

#define TMUX "tmux -u -S socket "

/* Starts a shell, 130 columns by 20 lines, and returns once its prompt says "ready". At that width
 * a table keeps its module column, whatever rare names the samples bring. */
void start_terminal(const char *shell);
/* The keys are shell words for tmux's send-keys. */
void press(const char *keys);
char *screen(void);
/* Waits for a line that matches an extended regular expression. */
void see(const char *pattern);
