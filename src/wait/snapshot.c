/* Blocked threads are read from /proc, and running ones sampled for a moment. */
#include "classify.h"
#include "look.h"

#include <errbar/index.h>
#include <errbar/snapshot.h>

#include <stdlib.h>

enum { TRIES = 3, RING_SIZE = 512 << 10 };
constexpr uint64_t PERIOD_NS = 500 * NS_PER_US;
/* A thread that gets no CPU in this time is shown as runnable, with no stack. */
constexpr uint64_t PATIENCE_NS = 30 * NS_PER_MS;

/* What was seen of one thread. */
struct sighting {
    pid_t tid;
    char state;              /* the letter of /proc */
    struct glimpse *glimpse; /* or nullptr */
    bool sampled;
    pid_t owner; /* as mutex_owner gives it */
    struct schedstat before;
};

struct survey {
    pid_t pid;
    struct looker looker;
    TABLE_OF(struct sighting) sightings; /* by id */
    unsigned unseen;
};

/* Sightings and snapshots of threads both start with the id. */
static int compare_ids(const void *left, const void *right)
{
    return *(const pid_t *)left - *(const pid_t *)right;
}

const struct thread_snapshot *snapshot_thread(const struct snapshot *snapshot, pid_t tid)
{
    return bsearch(&tid, snapshot->threads.rows, snapshot->threads.count,
                   sizeof *snapshot->threads.rows, compare_ids);
}

static struct sighting *find_sighting(const struct survey *survey, pid_t tid)
{
    return bsearch(&tid, survey->sightings.rows, survey->sightings.count,
                   sizeof *survey->sightings.rows, compare_ids);
}

static bool has_stood_still(const struct survey *survey, const struct sighting *sighting)
{
    struct schedstat now = {};
    look_at_schedstat(survey->pid, sighting->tid, &now);
    return now.arrivals == sighting->before.arrivals;
}

static pid_t read_owner(const struct sighting *sighting)
{
    const struct wait_site *site = &sighting->glimpse->site;
    return site->call == CALL_FUTEX && site->has_arguments ? mutex_owner(sighting->tid, site) : -1;
}

static void look_at(struct survey *survey, struct sighting *sighting)
{
    for (int try = 0; try < TRIES && !sighting->glimpse; try++) {
        look_at_schedstat(survey->pid, sighting->tid, &sighting->before);
        sighting->state = look_at_state(survey->pid, sighting->tid);
        if (sighting->state == 'R' || !state_is_alive(sighting->state))
            return;
        sighting->glimpse = look_at_thread(&survey->looker, survey->pid, sighting->tid);
        sighting->owner = sighting->glimpse ? read_owner(sighting) : -1;
        if (!has_stood_still(survey, sighting))
            g_clear_pointer(&sighting->glimpse, glimpse_unref);
    }
}

static bool is_unseen(const struct sighting *sighting)
{
    return !sighting->glimpse && sighting->state == 'R';
}

static void take_sample(void *context, const struct event *event)
{
    struct survey *survey = context;
    struct sighting *sighting = find_sighting(survey, event->tid);
    if (event->type == EVENT_SAMPLE && sighting && !sighting->glimpse) {
        sighting->glimpse = look_at_sample(&survey->looker, event);
        sighting->sampled = sighting->glimpse;
    }
}

static void sample_running(struct survey *survey)
{
    g_autoptr(GError) error = nullptr;
    const struct sampler_options options = {.period = PERIOD_NS, .ring_size = RING_SIZE};
    g_autoptr(Sampler) sampler = sampler_create(&options, nullptr, &error);
    for (uint32_t i = 0; !error && i < survey->sightings.count; i++)
        if (is_unseen(&survey->sightings.rows[i]))
            sampler_follow_thread(sampler, survey->sightings.rows[i].tid, &error);
    if (error) {
        notes_add(survey->looker.notes, NOTE_WARNING, "running threads have no stacks: %s",
                  error->message);
        return;
    }
    for (const uint64_t end_ns = now_ns() + PATIENCE_NS; survey->unseen && now_ns() < end_ns;) {
        g_usleep(2 * PERIOD_NS / NS_PER_US);
        sampler_drain(sampler, take_sample, survey);
        survey->unseen = 0;
        for (uint32_t i = 0; i < survey->sightings.count; i++) {
            struct sighting *sighting = &survey->sightings.rows[i];
            look_at(survey, sighting);
            survey->unseen += is_unseen(sighting);
        }
    }
}

static void survey_threads(struct survey *survey)
{
    g_autoptr(GArray) tids = proc_threads(survey->pid);
    g_array_sort(tids, compare_ids);
    for (guint i = 0; i < tids->len; i++) {
        struct sighting sighting = {.tid = g_array_index(tids, pid_t, i)};
        look_at(survey, &sighting);
        survey->unseen += is_unseen(&sighting);
        TABLE_APPEND(survey->sightings, sighting);
    }
    if (survey->unseen)
        sample_running(survey);
}

static struct thread_snapshot describe_thread(struct classifier *classifier,
                                              const struct sighting *sighting, struct placed placed)
{
    const struct glimpse *glimpse = sighting->glimpse;
    struct thread_snapshot thread = {.tid = sighting->tid,
                                     .state = sighting->sampled     ? STATE_RUNNING
                                              : is_unseen(sighting) ? STATE_RUNNABLE
                                                                    : STATE_OTHER,
                                     .stack = placed.stack,
                                     .truncated =
                                         placed.stack != NO_ID && glimpse->end != UNWIND_ROOT};
    if (g_ascii_toupper(sighting->state) == 'T' && !sighting->sampled) {
        thread.call = "stopped";
    } else if (glimpse && !sighting->sampled) {
        const struct verdict verdict = classify_wait(classifier, &glimpse->site, placed);
        thread.state = verdict.state;
        thread.call = glimpse->site.name;
        if (verdict.state == STATE_LOCK && glimpse->site.call == CALL_FUTEX)
            thread.lock = glimpse->site.arguments[0];
        thread.holder = verdict.on_glibc_mutex ? MAX(sighting->owner, 0) : 0;
    }
    return thread;
}

static void name_threads(const struct survey *survey, const struct symbol_options *symbols,
                         struct snapshot *snapshot)
{
    struct symbolizer *symbolizer = symbolizer_create(symbols, survey->looker.notes);
    symbolizer_begin(symbolizer, snapshot->profile);
    g_autofree struct placed *placed = g_new(struct placed, survey->sightings.count);
    for (uint32_t i = 0; i < survey->sightings.count; i++)
        placed[i] = place_glimpse(symbolizer, snapshot->profile, survey->sightings.rows[i].glimpse);
    symbolizer_resolve(symbolizer, true);
    symbolizer_destroy(symbolizer);

    struct classifier *classifier = classifier_create(snapshot->profile, nullptr);
    for (uint32_t i = 0; i < survey->sightings.count; i++) {
        const struct sighting *sighting = &survey->sightings.rows[i];
        struct thread_snapshot thread = describe_thread(classifier, sighting, placed[i]);
        proc_thread_name(survey->pid, thread.tid, thread.name);
        if (sighting->glimpse || state_is_alive(sighting->state))
            TABLE_APPEND(snapshot->threads, thread);
    }
    classifier_destroy(classifier);
}

/* A mutex has its owner's id as the process's own PID namespace spells it. */
static void translate_holders(struct snapshot *snapshot)
{
    if (look_at_inner_tid(snapshot->pid, snapshot->pid) == snapshot->pid)
        return;
    struct thread_snapshot *threads = snapshot->threads.rows;
    g_autoptr(GHashTable) outer = g_hash_table_new(nullptr, nullptr);
    for (uint32_t i = 0; i < snapshot->threads.count; i++)
        g_hash_table_insert(outer,
                            GINT_TO_POINTER(look_at_inner_tid(snapshot->pid, threads[i].tid)),
                            GINT_TO_POINTER(threads[i].tid));
    for (uint32_t i = 0; i < snapshot->threads.count; i++)
        threads[i].holder =
            GPOINTER_TO_INT(g_hash_table_lookup(outer, GINT_TO_POINTER(threads[i].holder)));
}

static struct thread_snapshot *holder_of(struct snapshot *snapshot,
                                         const struct thread_snapshot *thread)
{
    return (struct thread_snapshot *)snapshot_thread(snapshot, thread->holder);
}

/* The threads were read one after another, so a cycle counts only if none has moved since. */
static void confirm_cycle(const struct survey *survey, struct snapshot *snapshot,
                          struct thread_snapshot *first)
{
    struct thread_snapshot *thread = first;
    do {
        const struct sighting *sighting = find_sighting(survey, thread->tid);
        if (read_owner(sighting) != sighting->owner || !has_stood_still(survey, sighting))
            return;
    } while ((thread = holder_of(snapshot, thread)) != first);
    for (snapshot->deadlocks++; !thread->deadlock; thread = holder_of(snapshot, thread))
        thread->deadlock = snapshot->deadlocks;
}

static void find_deadlocks(const struct survey *survey, struct snapshot *snapshot)
{
    struct thread_snapshot *threads = snapshot->threads.rows;
    g_autofree uint32_t *reached_from = g_new0(uint32_t, snapshot->threads.count); /* plus one */
    for (uint32_t start = 0; start < snapshot->threads.count; start++) {
        struct thread_snapshot *thread = &threads[start];
        for (; thread && !reached_from[thread - threads]; thread = holder_of(snapshot, thread))
            reached_from[thread - threads] = start + 1;
        if (thread && reached_from[thread - threads] == start + 1)
            confirm_cycle(survey, snapshot, thread);
    }
}

static void release_module(void *, struct module *module)
{
    module_unref(module);
}

struct snapshot *snapshot_take(pid_t pid, const struct symbol_options *symbols, struct notes *notes,
                               GError **error)
{
    g_autofree char *status = proc_read("/proc/%d/status", pid);
    if (!status) {
        fail(error, "there is no process %d", pid);
        return nullptr;
    }
    pid = (pid_t)proc_field_number(status, "Tgid:", pid);
    struct survey survey = {pid, .looker = {.target = target_create(release_module, nullptr),
                                            .unwinder = unwinder_create(UNWIND_AUTO),
                                            .notes = notes,
                                            .may_block = true}};
    struct snapshot *snapshot = g_new(struct snapshot, 1);
    *snapshot = (struct snapshot){pid, .profile = profile_create(MODE_WALL)};
    proc_thread_name(pid, pid, snapshot->name);
    target_discover(survey.looker.target, pid);
    survey_threads(&survey);
    name_threads(&survey, symbols, snapshot);
    translate_holders(snapshot);
    find_deadlocks(&survey, snapshot);

    for (uint32_t i = 0; i < survey.sightings.count; i++)
        glimpse_unref(survey.sightings.rows[i].glimpse);
    g_free(survey.sightings.rows);
    looker_deinit(&survey.looker);
    unwinder_destroy(survey.looker.unwinder);
    target_destroy(survey.looker.target);
    if (!snapshot->threads.count) {
        g_clear_pointer(&snapshot, snapshot_destroy);
        fail(error, "process %d has ended", pid);
    }
    return snapshot;
}

void snapshot_destroy(struct snapshot *snapshot)
{
    profile_destroy(snapshot->profile);
    g_free(snapshot->threads.rows);
    g_free(snapshot);
}
