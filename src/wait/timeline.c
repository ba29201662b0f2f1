/* Each thread's activity, from switch to switch. */
#include "timeline.h"

#include <errbar/index.h>

static void forget_stretch(struct thread *thread)
{
    g_clear_pointer(&thread->sampled, glimpse_unref);
    g_clear_pointer(&thread->looked, glimpse_unref);
    glimpse_unref(thread->holder.glimpse);
    glimpse_unref(thread->earlier_holder.glimpse);
    thread->holder = thread->earlier_holder = (struct holder){};
    thread->holder_taken_ns = 0;
    thread->sampled_by_chance = false;
}

static void free_thread(void *opaque)
{
    struct thread *thread = opaque;
    forget_stretch(thread);
    glimpse_unref(thread->last_seen);
    for (uint32_t i = 0; i < thread->stretches.count; i++)
        wait_sample_clear(&thread->stretches.rows[i].sample);
    g_free(thread->stretches.rows);
    for (struct unseen *unseen = thread->unseen; unseen < thread->unseen + ACTIVITY_COUNT;
         unseen++) {
        for (uint32_t i = 0; i < unseen->stand_ins.count; i++)
            glimpse_unref(unseen->stand_ins.rows[i].glimpse);
        g_free(unseen->stand_ins.rows);
    }
    g_free(thread);
}

struct timelines *timelines_create(const struct timelines_setup *setup)
{
    const struct timelines timelines = {
        .setup = *setup,
        .looker = {.target = setup->target, .unwinder = setup->unwinder, .notes = setup->notes},
        .random = g_rand_new(),
        .threads = g_hash_table_new_full(nullptr, nullptr, nullptr, free_thread),
        .watched = g_array_new(false, false, sizeof(pid_t)),
        .window_start_ns = setup->start_ns};
    *setup->round_ns = 0;
    return g_memdup2(&timelines, sizeof timelines);
}

void timelines_destroy(struct timelines *timelines)
{
    looker_deinit(&timelines->looker);
    g_rand_free(timelines->random);
    g_hash_table_unref(timelines->threads);
    g_array_unref(timelines->watched);
    g_free(timelines->maybe_parked.rows);
    g_free(timelines);
}

void thread_watch(struct timelines *timelines, struct thread *thread)
{
    if (!thread->watched)
        g_array_append_val(timelines->watched, thread->tid);
    thread->watched = true;
}

static struct thread *add_thread(struct timelines *timelines, pid_t pid, pid_t tid,
                                 enum activity activity, uint64_t time_ns)
{
    struct thread *thread = g_new(struct thread, 1);
    *thread = (struct thread){.pid = pid,
                              .tid = tid,
                              .activity = activity,
                              .began_ns = time_ns,
                              .counted_ns = time_ns,
                              .hits_since_ns = time_ns,
                              .sure.time_ns = time_ns,
                              .latest.time_ns = time_ns,
                              .entered_ns = time_ns};
    thread->woken_threshold_ns =
        (int64_t)(g_rand_double(timelines->random) * (double)timelines->setup.period);
    for (size_t i = 0; i < ACTIVITY_COUNT; i++) {
        pace_start(&thread->paces[i], timelines->setup.period, timelines->random);
        thread->unseen[i].since_ns = time_ns;
    }
    g_hash_table_insert(timelines->threads, GINT_TO_POINTER(tid), thread);
    thread_watch(timelines, thread);
    return thread;
}

/* /proc does not tell running from runnable; the thread's first switch or the next tick will. */
static enum activity activity_of(char state)
{
    return state == 'R' ? ACTIVITY_RUNNING : ACTIVITY_BLOCKED;
}

void timelines_discover(struct timelines *timelines, pid_t pid)
{
    const uint64_t time_ns = timelines->round ? now_ns() : timelines->setup.start_ns;
    g_autoptr(GArray) tids = proc_threads(pid);
    for (guint i = 0; i < tids->len; i++) {
        const pid_t tid = g_array_index(tids, pid_t, i);
        const char state = look_at_state(pid, tid);
        if (!state_is_alive(state) || find_thread(timelines, tid))
            continue;
        struct thread *thread = add_thread(timelines, pid, tid, activity_of(state), time_ns);
        if (thread->activity == ACTIVITY_RUNNING)
            look_at_schedstat(pid, tid, &thread->as_found);
    }
}

void timelines_discover_cgroup(struct timelines *timelines, const char *folder)
{
    g_autoptr(GPtrArray) folders = folder ? proc_cgroup_tree(folder) : nullptr;
    for (guint at = 0; at < (folders ? folders->len : 1); at++) {
        g_autoptr(GArray) pids =
            folders ? proc_cgroup_processes(folders->pdata[at]) : proc_processes();
        for (guint i = 0; i < pids->len; i++)
            timelines_discover(timelines, g_array_index(pids, pid_t, i));
    }
}

void thread_advance(struct timelines *timelines, struct thread *thread, uint64_t time_ns)
{
    if (time_ns <= thread->counted_ns)
        return;
    const uint64_t elapsed = time_ns - thread->counted_ns;
    const uint64_t hits = pace_advance(&thread->paces[thread->activity], elapsed,
                                       timelines->setup.period, timelines->random);
    thread->counted_ns = time_ns;
    if (thread->activity == ACTIVITY_RUNNING) {
        thread->running_owed += (int64_t)hits;
        thread->running_ns += elapsed;
        thread->ran_ns += elapsed;
    } else {
        thread->hits += hits;
        thread->preempted_ns += thread->activity == ACTIVITY_RUNNABLE ? elapsed : 0;
    }
}

/* A look tells more of the call, and the kernel's sample has every register for the walk. */
static struct glimpse *best_glimpse(const struct thread *thread)
{
    const struct glimpse *sampled = thread->sampled, *looked = thread->looked;
    if (!looked || looked->time_ns > thread->counted_ns)
        return glimpse_ref(thread->sampled);
    if (!sampled || (looked->depth && looked->end == UNWIND_ROOT))
        return glimpse_ref(thread->looked);
    const struct unwind_result walk = {sampled->frames + sampled->kernel_depth,
                                       sampled->depth - sampled->kernel_depth, sampled->end};
    return glimpse_create(&looked->site, looked->time_ns, &walk);
}

void thread_close_hits(struct thread *thread, bool ended)
{
    if (!thread->hits)
        return;
    const struct holder *holder =
        holder_is_vouched_for(thread) ? &thread->holder : &thread->earlier_holder;
    const struct stretch stretch = {
        .sample = {.activity = thread->activity,
                   .from_ns = thread->hits_since_ns,
                   .to_ns = thread->counted_ns,
                   .hits = thread->hits,
                   .variance = holder->glimpse ? holder_variance(thread) : 1,
                   .glimpse = best_glimpse(thread),
                   .holder = *holder},
        .last_to_end_ns = ended ? thread->paces[thread->activity].since_last : UINT64_MAX / 2,
        .began_ns = thread->began_ns};
    glimpse_ref(holder->glimpse);
    thread->holder_hits += thread->hits;
    TABLE_APPEND(thread->stretches, stretch);
    thread->hits = 0;
    thread->hits_since_ns = thread->counted_ns;
}

static void end_stretch(struct timelines *timelines, struct thread *thread)
{
    const bool was_read = thread->looked && thread->looked->time_ns <= thread->counted_ns;
    const bool was_readable = thread->counted_ns - thread->began_ns >= SHORTEST_GAP_NS / 4;
    if (thread->hits && thread->activity == ACTIVITY_BLOCKED && was_readable && !was_read &&
        (!thread->sampled || timelines->setup.mode == MODE_LOCK))
        timelines->missed_ns = thread->counted_ns;
    thread_close_hits(thread, true);
    if (!was_read && (!thread->sampled || thread->sampled_by_chance)) {
        struct lengths *lengths = &thread->unseen[thread->activity].lengths;
        const double length = (double)(thread->counted_ns - thread->began_ns);
        *lengths = (struct lengths){lengths->count + 1, lengths->sum + length,
                                    lengths->squares + length * length};
    }
    if (thread->sampled_by_chance && !was_read)
        TABLE_APPEND(thread->unseen[thread->activity].stand_ins,
                     (struct stand_in){g_steal_pointer(&thread->sampled),
                                       thread->counted_ns - thread->began_ns});
    forget_stretch(thread);
}

static void change_activity(struct timelines *timelines, struct thread *thread,
                            enum activity activity, uint64_t time_ns)
{
    use_reading(thread, time_ns);
    thread_advance(timelines, thread, time_ns);
    if (thread->activity != ACTIVITY_RUNNING)
        end_stretch(timelines, thread);
    thread->activity = activity;
    thread->as_found = (struct schedstat){};
    thread->began_ns = thread->hits_since_ns = thread->counted_ns;
    thread_watch(timelines, thread);
}

static void apply_switch(struct timelines *timelines, const struct event *event, uint64_t time_ns)
{
    struct thread *thread = find_thread(timelines, event->tid);
    if (!thread) {
        /* Its birth was lost; or it has ended, and a CPU-wide event sees its last steps. */
        if (event->tid > 0 && event->direction == SWITCH_IN &&
            state_is_alive(look_at_state(event->pid, event->tid)))
            add_thread(timelines, event->pid, event->tid, ACTIVITY_RUNNING, time_ns);
        return;
    }
    const bool arrives = event->direction == SWITCH_IN;
    if (arrives && thread->activity == ACTIVITY_RUNNING) {
        forget_stretch(thread);
        thread->activity = ACTIVITY_RUNNABLE;
    }
    change_activity(timelines, thread,
                    event->direction == SWITCH_IN          ? ACTIVITY_RUNNING
                    : event->direction == SWITCH_PREEMPTED ? ACTIVITY_RUNNABLE
                                                           : ACTIVITY_BLOCKED,
                    time_ns);
    thread->arrivals += arrives;
    thread->wants_reading |= arrives;
}

static void end_thread(struct timelines *timelines, struct thread *thread, uint64_t time_ns)
{
    if (timelines->lost && !thread->gone_ns)
        reconcile_thread(timelines, thread, time_ns);
    settle_thread(timelines, thread, time_ns, true);
    g_hash_table_remove(timelines->threads, GINT_TO_POINTER(thread->tid));
}

/* After a loss, the last switch that we saw may not have been the thread's last. Returns whether
 * the thread is alive. */
static bool check_against_proc(struct timelines *timelines, struct thread *thread, uint64_t time_ns)
{
    const char state = look_at_state(thread->pid, thread->tid);
    if (!state_is_alive(state))
        return false;
    if (reconcile_thread(timelines, thread, time_ns) ||
        (timelines->lost && (state == 'R') == (thread->activity == ACTIVITY_BLOCKED)))
        change_activity(timelines, thread, activity_of(state), time_ns);
    return true;
}

static void apply_exec(struct timelines *timelines, const struct event *event, uint64_t time_ns)
{
    struct thread *thread = find_thread(timelines, event->tid);
    if (thread) {
        settle_thread(timelines, thread, time_ns, true); /* under the old name */
        return;
    }
    /* A launched command, or another thread has taken the place and id of the main one. */
    g_autoptr(GList) threads = g_hash_table_get_values(timelines->threads);
    for (const GList *link = threads; link; link = link->next)
        if (((struct thread *)link->data)->pid == event->pid)
            end_thread(timelines, link->data, time_ns);
    add_thread(timelines, event->pid, event->tid, ACTIVITY_RUNNING, time_ns);
}

static void check_presumed_running(struct thread *thread)
{
    struct schedstat now;
    if (thread->as_found.arrivals && look_at_schedstat(thread->pid, thread->tid, &now) &&
        (now.run_ns == thread->as_found.run_ns || now.arrivals != thread->as_found.arrivals))
        thread->activity = ACTIVITY_RUNNABLE;
    thread->as_found = (struct schedstat){};
}

/* No record tells that a thread left the cgroup. `members` is nullptr if there is none to leave. */
static bool has_left(const struct thread *thread, GHashTable *members, const struct tick *tick)
{
    return members && !g_hash_table_contains(members, GINT_TO_POINTER(thread->tid)) &&
           (thread->gone_ns || !tick->ends_recording ||
            state_is_alive(look_at_state(thread->pid, thread->tid)));
}

static void tick_thread(struct timelines *timelines, struct thread *thread, GHashTable *members,
                        const struct event *event)
{
    const uint64_t time_ns = event->time_ns;
    check_presumed_running(thread);
    const bool in_doubt = timelines->in_doubt || thread->gone_ns;
    if (has_left(thread, members, &event->tick) ||
        (in_doubt && !check_against_proc(timelines, thread, time_ns))) {
        /* The timeline lags, so its last records may be yet to come. */
        thread->gone_ns = thread->gone_ns ? thread->gone_ns : now_ns();
        if (time_ns >= thread->gone_ns || event->tick.ends_recording)
            end_thread(timelines, thread, rewind_to_last_sight(thread));
        return;
    }
    thread->gone_ns = 0;
    thread->present_ns = time_ns;
    if (!in_doubt)
        trust_records(timelines, thread, time_ns);
    settle_thread(timelines, thread, time_ns, event->tick.ends_window);
}

static void apply_tick(struct timelines *timelines, const struct event *event)
{
    notice_stall(timelines, event->time_ns);
    const char *cgroup = timelines->setup.cgroup;
    g_autoptr(GHashTable) members = cgroup ? proc_cgroup_threads(cgroup) : nullptr;
    g_autoptr(GList) threads = g_hash_table_get_values(timelines->threads);
    for (const GList *link = threads; link; link = link->next)
        tick_thread(timelines, link->data, members, event);
    timelines->in_doubt = timelines->lost = false;
    timelines->ticked_ns = event->time_ns;
    settle_parked(timelines, event->time_ns, event->tick.ends_window);
    if (event->tick.ends_window)
        timelines->window_start_ns = event->time_ns;
}

bool timelines_apply(struct timelines *timelines, const struct event *event, bool may_block)
{
    const uint64_t time_ns = MAX(event->time_ns, timelines->setup.start_ns);
    switch (event->type) {
    case EVENT_SWITCH:
        apply_switch(timelines, event, time_ns);
        break;
    case EVENT_ROUND:
        return take_round(timelines, time_ns, may_block);
    case EVENT_TICK:
        if (may_block)
            apply_tick(timelines, event);
        return may_block;
    case EVENT_FORK:
        if (!find_thread(timelines, event->tid))
            add_thread(timelines, event->pid, event->tid, ACTIVITY_RUNNABLE, time_ns)
                ->has_baseline = true;
        break;
    case EVENT_EXEC:
        apply_exec(timelines, event, time_ns);
        break;
    case EVENT_EXIT:
        if (find_thread(timelines, event->tid))
            end_thread(timelines, find_thread(timelines, event->tid), time_ns);
        break;
    case EVENT_LOST:
        timelines->in_doubt = timelines->lost = true;
        break;
    default:
        break;
    }
    return true;
}

void timelines_add_sample(struct timelines *timelines, const struct event *event,
                          const struct unwind_result *walk)
{
    struct thread *thread = find_thread(timelines, event->tid);
    const enum sample_cause cause = event->sample.cause;
    if (!thread || (cause != SAMPLE_AT_PERIOD && !walk->count))
        return;
    if (thread->activity != ACTIVITY_RUNNING) /* its switch was lost */
        change_activity(timelines, thread, ACTIVITY_RUNNING, event->time_ns);
    thread->as_found = (struct schedstat){};
    struct glimpse *glimpse = glimpse_of_sample(event, walk, timelines->setup.kernel);
    if (cause == SAMPLE_AT_PERIOD) {
        settle_cpu_sample(timelines, thread, glimpse);
        return;
    }
    /* The record of the switch follows. Both kinds of sample may come for it. */
    thread->sampled_by_chance =
        cause == SAMPLE_AT_SOME_SWITCHES && (!thread->sampled || thread->sampled_by_chance);
    glimpse_unref(thread->sampled);
    thread->sampled = glimpse;
}
