/* libdw opens a .dwo file by a path that the target controls, in our root, and has no way to be
 * given one. So the program defines open, which libraries then call in place of libc's. */
#pragma once

/* Until lend_end, the first open on this thread returns `file`, whatever its path, and any other
 * fails. Takes the descriptor. */
void lend_begin(int file);
void lend_end(void);
