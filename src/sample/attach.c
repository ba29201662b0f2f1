/* Following running processes without stopping them. A thread that starts meanwhile may inherit
 * all, some or none of its creator's events, so every thread found gets events of its own, the
 * search is repeated, and the drain drops the duplicates. */
#include "sampler.h"

#include <errno.h>
#include <unistd.h>

/* A target that never stops starting threads would keep the search going for ever. */
enum { MOST_SEARCHES = 8 };

struct search {
    struct sampler *sampler;
    GArray *processes; /* those named come first */
    size_t named;
    GHashTable *in_family; /* of every process seen, whether it is one of those */
    GHashTable *threads;
};

static void add_process(struct search *search, pid_t pid)
{
    if (!g_hash_table_lookup(search->in_family, GINT_TO_POINTER(pid)))
        g_array_append_val(search->processes, pid);
    g_hash_table_insert(search->in_family, GINT_TO_POINTER(pid), GINT_TO_POINTER(true));
}

static void find_descendants(struct search *search)
{
    g_autoptr(GArray) all = proc_processes();
    g_autoptr(GArray) unplaced = g_array_new(false, false, sizeof(pid_t[2]));
    for (guint i = 0; i < all->len; i++) {
        const pid_t pid = g_array_index(all, pid_t, i);
        struct proc_stat stat;
        if (pid == getpid() || g_hash_table_contains(search->in_family, GINT_TO_POINTER(pid)) ||
            !proc_stat(pid, &stat))
            continue;
        g_hash_table_insert(search->in_family, GINT_TO_POINTER(pid), nullptr);
        g_array_append_vals(unplaced, (pid_t[2]){pid, stat.parent}, 1);
    }
    /* Ids wrap around, so a child can be listed before its parent. */
    const pid_t(*pairs)[2] = (const void *)unplaced->data;
    for (guint before = 0; before != search->processes->len;) {
        before = search->processes->len;
        for (guint i = 0; i < unplaced->len; i++)
            if (g_hash_table_lookup(search->in_family, GINT_TO_POINTER(pairs[i][1])))
                add_process(search, pairs[i][0]);
    }
}

static size_t descriptors_needed(const struct search *search)
{
    size_t threads = 1;
    for (guint i = 0; i < search->processes->len; i++) {
        g_autoptr(GArray) tids = proc_threads(g_array_index(search->processes, pid_t, i));
        threads += tids->len;
    }
    return threads * search->sampler->grant.cpus * (search->sampler->switch_sampling ? 3 : 1);
}

static bool follow_new_threads(struct search *search, guint index, GError **error)
{
    const pid_t pid = g_array_index(search->processes, pid_t, index);
    struct perf_event_attr attr = search->sampler->attr;
    attr.inherit = 1;
    g_autoptr(GArray) tids = proc_threads(pid);
    for (guint i = 0; i < tids->len; i++) {
        const pid_t tid = g_array_index(tids, pid_t, i);
        if (!g_hash_table_add(search->threads, GINT_TO_POINTER(tid)))
            continue;
        const int code = sampler_open_everywhere(search->sampler, attr, tid, 0);
        if (code == 0 || code == ESRCH)
            continue;
        if (code == EMFILE || code == ENFILE)
            return explain_descriptors(error, descriptors_needed(search));
        if (index < search->named)
            return explain_process_refusal(error, code, pid);
        g_autoptr(GError) refusal = nullptr;
        explain_process_refusal(&refusal, code, pid);
        notes_add(search->sampler->notes, NOTE_WARNING, "a child's time will be [unsampled]: %s",
                  refusal->message);
        break;
    }
    return true;
}

static bool search_once(struct search *search, GError **error)
{
    guint done = 0;
    for (int pass = 0; pass < 2; pass++) {
        if (pass)
            find_descendants(search);
        for (; done < search->processes->len; done++)
            if (!follow_new_threads(search, done, error))
                return false;
    }
    return true;
}

bool sampler_follow_thread(struct sampler *sampler, pid_t tid, GError **error)
{
    const int code = sampler_open_everywhere(sampler, sampler->attr, tid, 0);
    return !code || code == ESRCH || explain_process_refusal(error, code, tid);
}

GArray *sampler_follow_processes(struct sampler *sampler, const pid_t *pids, size_t count,
                                 GError **error)
{
    g_autoptr(GArray) processes = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GHashTable) in_family = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) threads = g_hash_table_new(nullptr, nullptr);
    struct search search = {sampler, processes, 0, in_family, threads};
    for (size_t i = 0; i < count; i++)
        add_process(&search, pids[i]);
    search.named = processes->len;

    sampler->may_have_duplicates = true;
    for (int searches = 0, quiet = 0; searches < MOST_SEARCHES && quiet < 2; searches++) {
        /* A new thread inherits well before /proc lists it. */
        if (quiet)
            g_usleep(2000);
        const guint before = g_hash_table_size(threads);
        if (!search_once(&search, error))
            return nullptr;
        quiet += g_hash_table_size(threads) == before;
    }
    return g_steal_pointer(&processes);
}
