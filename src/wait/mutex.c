/* The layout of glibc's pthread_mutex_t, which is part of its ABI. */
#include "look.h"

#include <linux/futex.h>

enum {
    CONTENDED = 2, /* the futex of a plain lock that has waiters */
    KIND_TYPE = 3,
    KIND_RECURSIVE = 1,
    KIND_ROBUST = 16,
    KIND_INHERITS_PRIORITY = 32,
    KIND_SHARED_OR_ELIDED = 128 | 256 | 512,
};

static unsigned operation_of(const struct wait_site *site)
{
    return (unsigned)site->arguments[1] & (unsigned)FUTEX_CMD_MASK;
}

bool futex_takes_lock(const struct wait_site *site)
{
    const unsigned operation = operation_of(site);
    return operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2 ||
           (operation == FUTEX_WAIT && (uint32_t)site->arguments[2] == CONTENDED);
}

bool futex_suggests_rwlock(const struct wait_site *site)
{
    enum { WRITE_PHASE = 1 };
    return operation_of(site) == FUTEX_WAIT_BITSET &&
           ((uint32_t)site->arguments[2] & ~(uint32_t)WRITE_PHASE) == CONTENDED;
}

pid_t mutex_owner(pid_t tid, const struct wait_site *site)
{
    uint32_t words[5];
    if (!proc_read_memory(tid, site->arguments[0], words, sizeof words))
        return -1;
    const uint32_t futex = words[0], count = words[1], owner = words[2];
    const uint32_t kind = words[site->arch->word_size == 8 ? 4 : 3];
    const uint32_t protocol = kind & ~(uint32_t)(KIND_TYPE | KIND_SHARED_OR_ELIDED);
    if (owner > FUTEX_TID_MASK || protocol & ~(uint32_t)(KIND_ROBUST | KIND_INHERITS_PRIORITY))
        return -1;
    /* These keep the owner in the futex as well, for the kernel. */
    if (protocol)
        return (futex & FUTEX_TID_MASK) == owner ? (pid_t)owner : 0;
    if ((uint32_t)site->arguments[2] != CONTENDED || futex > CONTENDED ||
        (count && (kind & KIND_TYPE) != KIND_RECURSIVE))
        return -1;
    return futex ? (pid_t)owner : 0;
}
