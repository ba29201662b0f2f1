/* Names in the running kernel. */
#pragma once

#include <errbar/base.h>

struct kernel_names;
/* `path` is a file like /proc/kallsyms, or nullptr for the running kernel. */
struct kernel_names *kernel_names_create(const char *path, struct notes *notes);
void kernel_names_destroy(struct kernel_names *names);
/* The function at an address, or nullptr. The text lasts as long as `names`. */
const char *kernel_name(struct kernel_names *names, uint64_t address);
