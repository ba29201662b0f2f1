/* Asks the running kernel for the name of one address, which costs far less than reading its whole
 * list. It takes a BPF program, never attached to anything, that calls the kernel's snprintf. */
#pragma once

#include <errbar/base.h>

enum { KERNEL_NAME_SIZE = 512 };

struct kernel_query {
    int program, answer; /* -1 if closed */
};

/* False, leaving it closed, before Linux 5.13 or without CAP_BPF and CAP_PERFMON. */
bool kernel_query_open(struct kernel_query *query);
void kernel_query_close(struct kernel_query *query);
/* False if no symbol covers the address. */
bool kernel_query_name(const struct kernel_query *query, uint64_t address,
                       char name[KERNEL_NAME_SIZE]);
