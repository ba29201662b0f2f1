/* An interactive shell, in a tmux server of the test's own. */
#pragma once

#include "test.h"

#define TMUX "tmux -u -S socket "

/* Starts a shell, 90 columns by 20 lines, and returns once its prompt says "ready". */
void start_terminal(const char *shell);
/* The keys are shell words for tmux's send-keys. */
void press(const char *keys);
char *screen(void);
/* Waits for a line that matches an extended regular expression. */
void see(const char *pattern);
