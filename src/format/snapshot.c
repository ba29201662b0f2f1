/* A thread dump, as text and as JSON. */
#include "answer_json.h"

#include <errbar/snapshot.h>

#include <inttypes.h>

struct shown_frame {
    const char *name, *module, *file;
    uint32_t line;
    bool inlined;
};

/* Leaf first. */
static GArray *list_frames(const struct profile *profile, uint32_t stack)
{
    GArray *frames = g_array_new(false, false, sizeof(struct shown_frame));
    for (; stack != NO_ID; stack = profile->stacks.rows[stack].caller) {
        const struct profile_location *location =
            &profile->locations.rows[profile->stacks.rows[stack].location];
        for (uint32_t i = location->line_count; i--;) {
            const struct profile_line *line = &profile->lines.rows[location->first_line + i];
            const struct profile_function *function = &profile->functions.rows[line->function];
            const struct shown_frame frame = {
                function->name,
                function->module == NO_ID ? "" : profile->modules.rows[function->module].name,
                function->file, line->line, i > 0};
            g_array_append_val(frames, frame);
        }
    }
    return frames;
}

static void append_thread(GString *text, const struct thread_snapshot *thread)
{
    g_autofree char *name = text_clean(thread->name);
    g_string_append_printf(text, "%d (%s)", thread->tid, name);
}

static void append_lock(GString *text, const struct snapshot *snapshot,
                        const struct thread_snapshot *waiter)
{
    const struct thread_snapshot *holder = snapshot_thread(snapshot, waiter->holder);
    g_string_append_printf(text, "%s 0x%" PRIx64 ", ", waiter->holder ? "mutex" : "lock",
                           waiter->lock);
    if (holder)
        append_thread(g_string_append(text, "held by "), holder);
    else if (waiter->holder)
        g_string_append_printf(text, "held by %d, which has ended or is in another process",
                               waiter->holder);
    else
        g_string_append(text, "whose holder is unknown");
}

static void append_deadlocks(GString *text, const struct snapshot *snapshot)
{
    g_autofree bool *told = g_new0(bool, snapshot->deadlocks + 1);
    for (uint32_t i = 0; i < snapshot->threads.count; i++) {
        const struct thread_snapshot *first = &snapshot->threads.rows[i], *thread = first;
        if (!first->deadlock || told[first->deadlock])
            continue;
        told[first->deadlock] = true;
        g_string_append(text, "\nDeadlock:\n");
        do {
            append_thread(g_string_append(text, "  "), thread);
            append_lock(g_string_append(text, " waits for "), snapshot, thread);
            g_string_append_c(text, '\n');
        } while ((thread = snapshot_thread(snapshot, thread->holder)) != first);
    }
}

/* Threads that look alike, and all that is said of them but their names. */
struct group {
    char *body;
    GPtrArray *threads;
    unsigned waiters; /* for the locks that it holds */
};

static void free_group(void *opaque)
{
    struct group *group = opaque;
    g_free(group->body);
    g_ptr_array_unref(group->threads);
    g_free(group);
}

static char *spell_body(const struct snapshot *snapshot, const struct thread_snapshot *thread,
                        unsigned waiters)
{
    GString *text = g_string_new(nullptr);
    g_string_printf(text, "  [%s]%s%s", thread_state_names[thread->state], thread->call ? " " : "",
                    thread->call ?: "");
    if (thread->lock)
        append_lock(g_string_append(text, ", waiting for "), snapshot, thread);
    if (waiters)
        g_string_append_printf(text, "\n  holds a mutex that %u thread%s for", waiters,
                               waiters == 1 ? " waits" : "s wait");
    g_string_append_c(text, '\n');
    g_autoptr(GArray) frames = list_frames(snapshot->profile, thread->stack);
    for (guint i = 0; i < frames->len; i++) {
        const struct shown_frame *frame = &g_array_index(frames, struct shown_frame, i);
        g_string_append_printf(text, "    %s%s", frame->name, frame->inlined ? "_[i]" : "");
        if (frame->line)
            g_string_append_printf(text, "  %s:%" PRIu32, basename(frame->file), frame->line);
        else if (*frame->module)
            g_string_append_printf(text, "  %s", frame->module);
        g_string_append_c(text, '\n');
    }
    g_string_append(text, !frames->len        ? "    [unsampled]\n"
                          : thread->truncated ? "    [truncated]\n"
                                              : "");
    return g_string_free(text, false);
}

/* What holds others up comes first, and then the states in their order. */
static int compare_groups(const void *left, const void *right)
{
    const struct group *a = *(void *const *)left, *b = *(void *const *)right;
    const struct thread_snapshot *x = a->threads->pdata[0], *y = b->threads->pdata[0];
    return COMPARE(b->waiters, a->waiters) ?: COMPARE(x->state, y->state)
           ?: COMPARE(b->threads->len, a->threads->len) ?: COMPARE(x->tid, y->tid);
}

static GPtrArray *group_threads(const struct snapshot *snapshot)
{
    const struct thread_snapshot *threads = snapshot->threads.rows;
    g_autofree unsigned *waiters = g_new0(unsigned, snapshot->threads.count);
    for (uint32_t i = 0; i < snapshot->threads.count; i++) {
        const struct thread_snapshot *holder = snapshot_thread(snapshot, threads[i].holder);
        if (holder)
            waiters[holder - threads]++;
    }
    GPtrArray *groups = g_ptr_array_new_with_free_func(free_group);
    g_autoptr(GHashTable) by_body = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = 0; i < snapshot->threads.count; i++) {
        g_autofree char *body = spell_body(snapshot, &threads[i], waiters[i]);
        struct group *group = g_hash_table_lookup(by_body, body);
        if (!group) {
            group = g_new(struct group, 1);
            *group = (struct group){g_steal_pointer(&body), g_ptr_array_new(), waiters[i]};
            g_hash_table_insert(by_body, group->body, group);
            g_ptr_array_add(groups, group);
        }
        g_ptr_array_add(group->threads, (void *)&threads[i]);
    }
    g_ptr_array_sort(groups, compare_groups);
    return groups;
}

/* A run of threads with one name has it once. */
static void append_group(GString *text, const struct group *group)
{
    const struct thread_snapshot *const *threads = (const void *)group->threads->pdata;
    const guint count = group->threads->len;
    g_string_append_printf(text, "\n%u thread%s:", count, count == 1 ? "" : "s");
    for (guint i = 0; i < count; i++) {
        if (i + 1 < count && g_str_equal(threads[i]->name, threads[i + 1]->name))
            g_string_append_printf(text, " %d", threads[i]->tid);
        else
            append_thread(g_string_append_c(text, ' '), threads[i]);
    }
    g_string_append_printf(text, "\n%s", group->body);
}

bool snapshot_text_write(FILE *file, const void *result, GError **)
{
    const struct snapshot *snapshot = result;
    g_autofree char *name = text_clean(snapshot->name);
    g_autoptr(GString) text = g_string_new(nullptr);
    g_string_printf(text, "Process %d (%s) has %" PRIu32 " thread%s", snapshot->pid, name,
                    snapshot->threads.count, snapshot->threads.count == 1 ? "" : "s");
    unsigned counts[STATE_COUNT] = {}, listed = 0;
    for (uint32_t i = 0; i < snapshot->threads.count; i++)
        counts[snapshot->threads.rows[i].state]++;
    for (size_t state = 0; state < STATE_COUNT; state++)
        if (counts[state])
            g_string_append_printf(text, "%s %u %s", listed++ ? "," : ":", counts[state],
                                   thread_state_names[state]);
    g_string_append(text, ".\n");
    append_deadlocks(text, snapshot);
    g_autoptr(GPtrArray) groups = group_threads(snapshot);
    for (guint i = 0; i < groups->len; i++)
        append_group(text, groups->pdata[i]);
    fputs(text->str, file);
    return true;
}

static void put_frames(json_object *list, const struct profile *profile, uint32_t stack)
{
    g_autoptr(GArray) frames = list_frames(profile, stack);
    for (guint i = 0; i < frames->len; i++) {
        const struct shown_frame *frame = &g_array_index(frames, struct shown_frame, i);
        json_object *row = append_object(list);
        put_text(row, "name", frame->name);
        put_text(row, "module", frame->module);
        put_flag(row, "inlined", frame->inlined);
        if (frame->line) {
            put_text(row, "file", frame->file);
            put_count(row, "line", frame->line);
        }
    }
}

static void put_thread(json_object *row, const struct profile *profile,
                       const struct thread_snapshot *thread)
{
    g_autofree char *name = text_clean(thread->name);
    g_autofree char *lock = g_strdup_printf("0x%" PRIx64, thread->lock);
    put_count(row, "tid", (uint64_t)thread->tid);
    put_text(row, "name", name);
    put_text(row, "state", thread_state_names[thread->state]);
    if (thread->call)
        put_text(row, "call", thread->call);
    if (thread->lock)
        put_text(row, "lock", lock);
    if (thread->holder)
        put_count(row, "holder", (uint64_t)thread->holder);
    if (thread->deadlock)
        put_count(row, "deadlock", thread->deadlock);
    put_flag(row, "truncated", thread->truncated);
    put_frames(put_array(row, "frames"), profile, thread->stack);
}

bool snapshot_json_write(FILE *file, const void *result, GError **)
{
    const struct snapshot *snapshot = result;
    g_autofree char *name = text_clean(snapshot->name);
    json_object *root = answer_create();
    put_count(root, "pid", (uint64_t)snapshot->pid);
    put_text(root, "name", name);
    put_count(root, "deadlocks", snapshot->deadlocks);
    json_object *threads = put_array(root, "threads");
    for (uint32_t i = 0; i < snapshot->threads.count; i++)
        put_thread(append_object(threads), snapshot->profile, &snapshot->threads.rows[i]);
    return answer_finish(root, file);
}
