/* Tables that have a row for few of a profile's stacks. */
#pragma once

#include <errbar/base.h>

static inline GHashTable *rows_create(GDestroyNotify free_row)
{
    return g_hash_table_new_full(nullptr, nullptr, nullptr, free_row);
}

/* The row for a stack, zeroed at first. */
static inline void *row_for(GHashTable *rows, uint32_t stack, size_t size)
{
    void *row = g_hash_table_lookup(rows, GUINT_TO_POINTER(stack));
    if (!row)
        g_hash_table_insert(rows, GUINT_TO_POINTER(stack), row = g_malloc0(size));
    return row;
}
