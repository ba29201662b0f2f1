/* malloc and its family. */
#include "preload.h"

#include <errno.h>
#include <malloc.h>
#include <stdckdint.h>
#include <stdlib.h>

__attribute__((noinline)) static void *malloc_slowly(size_t size)
{
    const size_t left = allocation_begin();
    return allocation_end(left, next.malloc(size), size, ENTRY_MALLOC);
}

/* A call that fails also counts down. That biases nothing, since the countdown has no memory. */
EXPORTED void *malloc(size_t size)
{
    if (RARELY(size >= countdown))
        return malloc_slowly(size);
    countdown -= size;
    return next.malloc(size);
}

__attribute__((noinline)) static void free_slowly(void *block)
{
    report_free(live_remove(block));
    next.free(block);
}

EXPORTED void free(void *block)
{
    if (may_be_live(block))
        free_slowly(block);
    else
        next.free(block);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    const size_t left = allocation_begin();
    return allocation_end(left, next.calloc(count, size), count * size, ENTRY_CALLOC);
}

/* It counts as a free of the old block and an allocation of the whole new one. */
static inline void *reallocate(void *old, size_t size, enum alloc_entry entry)
{
    const size_t left = allocation_begin();
    const uint64_t serial = may_be_live(old) ? live_remove(old) : 0;
    void *block = next.realloc(old, size);
    if (RARELY(serial)) {
        if (block || !size)
            report_free(serial);
        else
            live_add(old, serial);
    }
    return allocation_end(left, block, size, entry);
}

EXPORTED void *realloc(void *old, size_t size)
{
    return reallocate(old, size, ENTRY_REALLOC);
}

EXPORTED void *reallocarray(void *old, size_t count, size_t size)
{
    size_t total = 0;
    if (!ckd_mul(&total, count, size))
        return reallocate(old, total, ENTRY_REALLOCARRAY);
    errno = ENOMEM;
    return nullptr;
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    const size_t left = allocation_begin();
    const int code = next.posix_memalign(block, alignment, size);
    allocation_end(left, code ? nullptr : *block, size, ENTRY_POSIX_MEMALIGN);
    return code;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    const size_t left = allocation_begin();
    return allocation_end(left, next.aligned_alloc(alignment, size), size, ENTRY_ALIGNED_ALLOC);
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    const size_t left = allocation_begin();
    return allocation_end(left, next.memalign(alignment, size), size, ENTRY_MEMALIGN);
}

EXPORTED void *valloc(size_t size)
{
    const size_t left = allocation_begin();
    return allocation_end(left, next.valloc(size), size, ENTRY_VALLOC);
}

EXPORTED void *pvalloc(size_t size)
{
    const size_t left = allocation_begin();
    return allocation_end(left, next.pvalloc(size), size, ENTRY_PVALLOC);
}

/* C23's, which few headers declare yet. */
EXPORTED void free_sized(void *block, size_t size);
EXPORTED void free_aligned_sized(void *block, size_t alignment, size_t size);

void free_sized(void *block, size_t)
{
    free(block);
}

void free_aligned_sized(void *block, size_t, size_t)
{
    free(block);
}
