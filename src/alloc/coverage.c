/* The kernel tells of every exec, and the library of every program that loads it. */
#include "private.h"

#include <inttypes.h>

enum { MOST_NAMES = 5 };
/* A program that is younger than this when the recording ends may still be loading. */
#define LOADING_NS (500 * NS_PER_MS)

struct program {
    char name[TASK_NAME_SIZE];
    uint64_t started_ns;
};

struct coverage {
    GHashTable *loading;          /* by process id: programs that have not yet been heard from */
    GPtrArray *missed, *bypassed; /* distinct names, up to one more than are shown */
    uint64_t unreached;           /* processes that could not hand over a ring */
};

struct coverage *coverage_create(void)
{
    const struct coverage coverage = {g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
                                      g_ptr_array_new_with_free_func(g_free),
                                      g_ptr_array_new_with_free_func(g_free), 0};
    return g_memdup2(&coverage, sizeof coverage);
}

void coverage_destroy(struct coverage *coverage)
{
    g_hash_table_unref(coverage->loading);
    g_ptr_array_unref(coverage->missed);
    g_ptr_array_unref(coverage->bypassed);
    g_free(coverage);
}

static void add_name(GPtrArray *names, const char *name)
{
    if (names->len <= MOST_NAMES &&
        !g_ptr_array_find_with_equal_func(names, name, g_str_equal, nullptr))
        g_ptr_array_add(names, g_strdup(name));
}

static void stop_waiting(struct coverage *coverage, pid_t pid, GPtrArray *names)
{
    const struct program *program = g_hash_table_lookup(coverage->loading, GINT_TO_POINTER(pid));
    if (program && names)
        add_name(names, program->name);
    g_hash_table_remove(coverage->loading, GINT_TO_POINTER(pid));
}

bool coverage_apply(struct coverage *coverage, const struct event *event)
{
    if (event->type == EVENT_MAP && !event->mapping.inode && !event->mapping.build_id_size &&
        event->mapping.end - event->mapping.start == ALLOC_DISTRESS_BYTES) {
        coverage->unreached++;
        stop_waiting(coverage, event->pid, nullptr);
        return false;
    }
    if (event->type == EVENT_EXEC || (event->type == EVENT_EXIT && event->pid == event->tid))
        stop_waiting(coverage, event->pid, coverage->missed);
    if (event->type == EVENT_EXEC) {
        struct program program = {.started_ns = event->time_ns};
        memcpy(program.name, event->name, sizeof program.name);
        g_hash_table_insert(coverage->loading, GINT_TO_POINTER(event->pid),
                            g_memdup2(&program, sizeof program));
    }
    return true;
}

void coverage_loaded(struct coverage *coverage, pid_t pid, bool bypassed)
{
    stop_waiting(coverage, pid, bypassed ? coverage->bypassed : nullptr);
}

static void warn_of(struct notes *notes, const GPtrArray *names, const char *reason)
{
    if (!names->len)
        return;
    g_autoptr(GString) list = g_string_new(nullptr);
    for (guint i = 0; i < names->len; i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "",
                               i < MOST_NAMES ? (const char *)names->pdata[i] : "and others");
    g_autofree char *clean = text_clean(list->str);
    notes_add(notes, NOTE_WARNING, "the profile misses the allocations of %s.\n%s", clean, reason);
}

void coverage_report(struct coverage *coverage, uint64_t refused_rings, struct notes *notes)
{
    GHashTableIter programs;
    g_hash_table_iter_init(&programs, coverage->loading);
    for (void *value = nullptr; g_hash_table_iter_next(&programs, nullptr, &value);) {
        const struct program *program = value;
        if (now_ns() - program->started_ns > LOADING_NS)
            add_name(coverage->missed, program->name);
    }
    warn_of(notes, coverage->missed,
            "A program is not seen if it is static, setuid, 32-bit or built on musl, cannot "
            "read " ALLOC_LIBRARY
            ", or starts in another IPC namespace or without LD_PRELOAD and " ALLOC_VARIABLE ".");
    warn_of(notes, coverage->bypassed,
            "A malloc in the executable, or earlier in LD_PRELOAD, takes the place of errbar's.");
    const uint64_t unreached = coverage->unreached + refused_rings;
    if (unreached)
        notes_add(
            notes, NOTE_WARNING,
            "the profile misses the allocations of %" PRIu64 " process%s that could not reach "
            "errbar.\nThe causes are another PID, time or network namespace, a sandbox, a low "
            "limit on descriptors or file size, and an errbar that stands still.",
            unreached, unreached == 1 ? "" : "es");
}
