/* For a library that opens a file by a path, which the target may meanwhile lead elsewhere. */
#pragma once

#include <stdbool.h>

/* Calls `function` on a thread of its own, and waits for it. Where the kernel has Landlock, it can
 * open nothing for reading but the borrowed `file`, so no device. Each second, a system call that
 * it is blocked in fails with EINTR. False if that was needed, or no thread could start. One thread
 * at a time. */
bool call_confined(int file, void (*function)(void *argument), void *argument);
