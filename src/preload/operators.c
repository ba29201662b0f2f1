/* C++'s new and delete. Those of the C++ runtime call malloc and free, and need no hook. An
 * allocator such as jemalloc brings its own, which do not. */
#include "preload.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>

#pragma weak dladdr1

/* X(symbol, entry, whether the second argument is an alignment) */
#define NEW_OPERATORS(X)                                                                           \
    X(_Znwm, ENTRY_NEW, false)                                                                     \
    X(_ZnwmRKSt9nothrow_t, ENTRY_NEW, false)                                                       \
    X(_ZnwmSt11align_val_t, ENTRY_NEW, true)                                                       \
    X(_ZnwmSt11align_val_tRKSt9nothrow_t, ENTRY_NEW, true)                                         \
    X(_Znam, ENTRY_NEW_ARRAY, false)                                                               \
    X(_ZnamRKSt9nothrow_t, ENTRY_NEW_ARRAY, false)                                                 \
    X(_ZnamSt11align_val_t, ENTRY_NEW_ARRAY, true)                                                 \
    X(_ZnamSt11align_val_tRKSt9nothrow_t, ENTRY_NEW_ARRAY, true)

#define DELETE_OPERATORS(X)                                                                        \
    X(_ZdlPv, , )                                                                                  \
    X(_ZdlPvm, , )                                                                                 \
    X(_ZdlPvRKSt9nothrow_t, , )                                                                    \
    X(_ZdlPvSt11align_val_t, , )                                                                   \
    X(_ZdlPvmSt11align_val_t, , )                                                                  \
    X(_ZdlPvSt11align_val_tRKSt9nothrow_t, , )                                                     \
    X(_ZdaPv, , )                                                                                  \
    X(_ZdaPvm, , )                                                                                 \
    X(_ZdaPvRKSt9nothrow_t, , )                                                                    \
    X(_ZdaPvSt11align_val_t, , )                                                                   \
    X(_ZdaPvmSt11align_val_t, , )                                                                  \
    X(_ZdaPvSt11align_val_tRKSt9nothrow_t, , )

/* Every form takes at most three arguments, all in registers, so two types serve for all. */
typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

#define NUMBER(symbol, entry, aligned) OPERATOR##symbol,
enum operator_number { NEW_OPERATORS(NUMBER) DELETE_OPERATORS(NUMBER) OPERATOR_COUNT };

static void *next_operators[OPERATOR_COUNT];
static bool allocator_has_operators;

/* The allocator's own new is its malloc until that fails. Only then is it called, to run the
 * program's handler and to throw, and no state of ours waits for it to return. */
static inline void *new_block(enum operator_number number, enum alloc_entry entry, bool aligned,
                              size_t size, size_t second, size_t third)
{
    if (RARELY(!next_operators[number]))
        library_start();
    new_function *original = next_operators[number];
    if (allocator_has_operators || !original) {
        const size_t left = allocation_begin();
        void *block = aligned ? next.aligned_alloc(second, size ?: 1) : next.malloc(size ?: 1);
        if (allocation_end(left, block, size, entry) || !original)
            return block;
    }
    return original(size, second, third);
}

static inline void delete_block(enum operator_number number, void *block, size_t second,
                                size_t third)
{
    delete_function *original = next_operators[number];
    if (RARELY(!original) || (allocator_has_operators && may_be_live(block)))
        free(block);
    else
        original(block, second, third);
}

#define DEFINE_NEW(symbol, entry, aligned)                                                         \
    EXPORTED new_function symbol;                                                                  \
    void *symbol(size_t size, size_t second, size_t third)                                         \
    {                                                                                              \
        return new_block(OPERATOR##symbol, entry, aligned, size, second, third);                   \
    }
NEW_OPERATORS(DEFINE_NEW)

#define DEFINE_DELETE(symbol, entry, aligned)                                                      \
    EXPORTED delete_function symbol;                                                               \
    void symbol(void *block, size_t second, size_t third)                                          \
    {                                                                                              \
        delete_block(OPERATOR##symbol, block, second, third);                                      \
    }
DELETE_OPERATORS(DEFINE_DELETE)

#define DESCRIBE(symbol, entry, aligned) {#symbol, symbol},
static const struct {
    const char *name;
    const void *hook;
} operators[OPERATOR_COUNT] = {NEW_OPERATORS(DESCRIBE) DELETE_OPERATORS(DESCRIBE)};

/* A C program may later load a C++ plugin, whose runtime we could find only under the loader's
 * lock. So hooks that are not needed become local symbols, which the loader passes over. */
static void withdraw_operators(void)
{
    ElfW(Sym) * symbols[OPERATOR_COUNT];
    char *first = nullptr, *end = nullptr;
    for (size_t i = 0; i < OPERATOR_COUNT; i++) {
        Dl_info where;
        if (!dladdr1 || !dladdr1(operators[i].hook, &where, (void **)&symbols[i], RTLD_DL_SYMENT) ||
            !symbols[i])
            return;
        first = where.dli_fbase;
        if ((uintptr_t)(symbols[i] + 1) > (uintptr_t)end)
            end = (char *)(symbols[i] + 1);
    }
    if (mprotect(first, (size_t)(end - first), PROT_READ | PROT_WRITE) != 0)
        return;
    for (size_t i = 0; i < OPERATOR_COUNT; i++)
        symbols[i]->st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
    mprotect(first, (size_t)(end - first), PROT_READ);
}

void operators_start(void)
{
    const void *plain_new = dlsym(RTLD_NEXT, operators[OPERATOR_Znwm].name);
    for (size_t i = 0; plain_new && i < OPERATOR_COUNT; i++)
        next_operators[i] = dlsym(RTLD_NEXT, operators[i].name);
    Dl_info of_new, of_malloc;
    allocator_has_operators = plain_new && dladdr(plain_new, &of_new) &&
                              dladdr(next.malloc, &of_malloc) &&
                              of_new.dli_fbase == of_malloc.dli_fbase;
    if (!allocator_has_operators)
        withdraw_operators();
}
