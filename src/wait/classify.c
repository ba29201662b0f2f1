#include "classify.h"

#include "look.h"

/* How far from the system call a function can still be the one that waits. */
enum { NEAR_DEPTH = 6 };

enum trait {
    TRAIT_LOCK,
    TRAIT_MUTEX_CALL,
    TRAIT_CONDITION_CALL, /* it takes the mutex again before it returns */
    TRAIT_COUNTS_ROUNDS,  /* its futex has a lock's value by chance */
    TRAIT_SLEEP,          /* a timer that is built on a futex */
    TRAIT_MAIN_LOOP,      /* it is also above all the work, so only its own wait is idle */
    TRAIT_FIRST_AT_ANY_DEPTH,
    TRAIT_EVENT_LOOP =
        TRAIT_FIRST_AT_ANY_DEPTH, /* it also runs the work, so only its event wait is idle */
    TRAIT_PARKING,
    TRAIT_IDLE_FOR_USER,
    TRAIT_COUNT,
    TRAIT_KNOWN = TRAIT_COUNT
};

/* man/errbar-waiting.7 lists the idle loops. */
static const char *const patterns[TRAIT_IDLE_FOR_USER] = {
    [TRAIT_LOCK] = "^_*(GI_+)?(pthread_(mutex|rwlock)_\\w*lock|mtx_(timed)?lock|lll_lock_wait)"
                   "|^(take_gil|LWLockAcquire|ProcSleep$|g_mutex_lock|runtime\\.lock2$)"
                   "|^ObjectMonitor::(enter|EnterI|ReenterI|(re)?enter_internal)$"
                   "|::(lock_contended|read_contended|write_contended|lock(_\\w+)?_slow)$"
                   "|^absl::.*Mutex::Lock",
    [TRAIT_MUTEX_CALL] = "^_*(GI_+)?(pthread_mutex_\\w*lock|mtx_(timed)?lock)",
    [TRAIT_CONDITION_CALL] = "^_*(GI_+)?pthread_cond_\\w*wait",
    [TRAIT_COUNTS_ROUNDS] = "^_*(pthread_barrier_wait|g_cond_wait)",
    [TRAIT_SLEEP] = "^JVM_Sleep",
    [TRAIT_MAIN_LOOP] = "^((Postmaster|WalWriter|BackgroundWriter|Checkpointer|AutoVacLauncher"
                        "|ApplyLauncher)Main|GangWorker::loop|MonitorDeflationThread::monitor_"
                        "deflation_thread_entry)$",
    [TRAIT_EVENT_LOOP] = "^(uv__io_poll|aeMain|ngx_process_events_and_timers)$",
    [TRAIT_PARKING] =
        "^(runtime\\.(stopm|findRunnable|sysmon|templateThread)|bioProcessBackgroundJobs"
        "|g_thread_pool_wait_for_new_\\w+|(je_)?background_thread_sleep"
        "|VMThread::wait_for_operation|WatcherThread::sleep|CompileQueue::get"
        "|G1ServiceThread::sleep_before_next_cycle"
        "|rayon_core::sleep::Sleep::sleep|tokio::runtime::.*::worker::Context::park\\w*)$",
};

struct classifier {
    const struct profile *profile;
    GRegex *regexes[TRAIT_COUNT];
    GArray *traits;            /* 16 bits for each location */
    GHashTable *call_of_stack; /* as looks have found it */
};

struct placed place_glimpse(struct symbolizer *symbolizer, struct profile *profile,
                            const struct glimpse *glimpse)
{
    struct placed placed = {NO_ID, NO_ID};
    for (uint32_t i = glimpse ? glimpse->depth : 0; i-- > 0;) {
        placed.stack =
            profile_stack(profile, placed.stack,
                          symbolizer_locate(symbolizer, &glimpse->frames[i], glimpse->time_ns));
        if (i >= glimpse->kernel_depth)
            placed.user_stack = placed.stack;
    }
    return placed;
}

struct classifier *classifier_create(const struct profile *profile, const GRegex *idle_in)
{
    struct classifier *classifier = g_new0(struct classifier, 1);
    classifier->profile = profile;
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        classifier->regexes[i] = g_regex_new(patterns[i], 0, 0, nullptr);
    classifier->regexes[TRAIT_IDLE_FOR_USER] = idle_in ? g_regex_ref((GRegex *)idle_in) : nullptr;
    classifier->traits = g_array_new(false, true, sizeof(uint16_t));
    classifier->call_of_stack = g_hash_table_new(nullptr, nullptr);
    return classifier;
}

void classifier_destroy(struct classifier *classifier)
{
    for (size_t i = 0; i < TRAIT_COUNT; i++)
        g_clear_pointer(&classifier->regexes[i], g_regex_unref);
    g_array_unref(classifier->traits);
    g_hash_table_unref(classifier->call_of_stack);
    g_free(classifier);
}

static const char *name_at(const struct profile *profile, uint32_t location, uint32_t line)
{
    const uint32_t first = profile->locations.rows[location].first_line;
    return profile->functions.rows[profile->lines.rows[first + line].function].name;
}

static unsigned traits_of_location(struct classifier *classifier, uint32_t location)
{
    const struct profile *profile = classifier->profile;
    if (location >= classifier->traits->len)
        g_array_set_size(classifier->traits, profile->locations.count);
    uint16_t *traits = &g_array_index(classifier->traits, uint16_t, location);
    if (*traits)
        return *traits;
    for (uint32_t line = 0; line < profile->locations.rows[location].line_count; line++) {
        *traits |= 1 << TRAIT_KNOWN;
        for (unsigned trait = 0; trait < TRAIT_COUNT; trait++)
            if (classifier->regexes[trait] &&
                g_regex_match(classifier->regexes[trait], name_at(profile, location, line), 0,
                              nullptr))
                *traits |= (uint16_t)(1 << trait);
    }
    return *traits;
}

static unsigned traits_of_stack(struct classifier *classifier, uint32_t stack)
{
    const struct profile_stack *stacks = classifier->profile->stacks.rows;
    unsigned traits = 0;
    for (unsigned depth = 0; stack != NO_ID; stack = stacks[stack].caller, depth++)
        traits |= traits_of_location(classifier, stacks[stack].location) &
                  (depth < NEAR_DEPTH ? ~0U : ~0U << TRAIT_FIRST_AT_ANY_DEPTH);
    return traits;
}

static enum wait_call call_of_kernel_frames(const struct profile *profile, struct placed placed)
{
    enum wait_call call = CALL_UNKNOWN;
    for (uint32_t stack = placed.stack; stack != placed.user_stack && !call;
         stack = profile->stacks.rows[stack].caller) {
        const uint32_t location = profile->stacks.rows[stack].location;
        if (profile->locations.rows[location].line_count)
            call = call_of_kernel_function(name_at(profile, location, 0));
    }
    return call;
}

/* A sample does not tell which call it was in or what that polled, but a look at the same stack
 * may have. */
static enum wait_call call_of(struct classifier *classifier, const struct wait_site *site,
                              struct placed placed)
{
    void *key = GUINT_TO_POINTER(placed.user_stack);
    if (site->call) {
        /* On arm64, pause is a ppoll of nothing with no timeout. */
        const bool pauses = site->call == CALL_POLL && site->has_arguments &&
                            !(uint32_t)site->arguments[1] && !site->arguments[2];
        const enum wait_call seen = pauses ? CALL_CHILD_OR_SIGNAL : site->call;
        g_hash_table_insert(classifier->call_of_stack, key, GUINT_TO_POINTER(seen));
        return seen;
    }
    const enum wait_call call = call_of_kernel_frames(classifier->profile, placed);
    if (placed.stack == placed.user_stack || (call && call != CALL_POLL && call != CALL_SELECT))
        return call;
    return GPOINTER_TO_UINT(g_hash_table_lookup(classifier->call_of_stack, key)) ?: call;
}

static enum thread_state state_of(enum wait_call call, const struct wait_site *site,
                                  unsigned traits)
{
    switch (call) {
    case CALL_FUTEX:
        if (traits & 1 << TRAIT_LOCK ||
            (site->has_arguments && futex_takes_lock(site) && !(traits & 1 << TRAIT_COUNTS_ROUNDS)))
            return STATE_LOCK;
        if (traits & 1 << TRAIT_SLEEP)
            return STATE_SLEEP;
        return site->has_arguments || traits ? STATE_COND : STATE_OTHER;
    case CALL_LOCK:
        return STATE_LOCK;
    case CALL_IO:
        return STATE_IO;
    case CALL_POLL:
    case CALL_SELECT: {
        const uint32_t count = (uint32_t)site->arguments[call == CALL_POLL];
        return site->has_arguments && !count ? STATE_SLEEP : STATE_NET;
    }
    case CALL_EVENT: /* PostgreSQL waits for its locks on a latch */
        return traits & 1 << TRAIT_LOCK ? STATE_LOCK : STATE_NET;
    case CALL_NET:
        return STATE_NET;
    case CALL_SLEEP:
        return STATE_SLEEP;
    default:
        return STATE_OTHER;
    }
}

struct verdict classify_wait(struct classifier *classifier, const struct wait_site *site,
                             struct placed placed)
{
    unsigned traits = traits_of_stack(classifier, placed.user_stack);
    const enum wait_call call = call_of(classifier, site, placed);
    /* On arm64, /proc does not show who called a function with no frame. */
    const bool lacks_callers = placed.user_stack != NO_ID &&
                               classifier->profile->stacks.rows[placed.user_stack].caller == NO_ID;
    if (call == CALL_FUTEX && lacks_callers && site->has_arguments && futex_suggests_rwlock(site))
        traits |= 1 << TRAIT_LOCK;
    struct verdict verdict = {.state = state_of(call, site, traits)};
    verdict.on_glibc_mutex = call == CALL_FUTEX && verdict.state == STATE_LOCK &&
                             (traits & 1 << TRAIT_MUTEX_CALL ||
                              (traits & 1 << TRAIT_CONDITION_CALL && futex_takes_lock(site)));
    verdict.may_be_parked =
        verdict.state != STATE_LOCK &&
        (verdict.state == STATE_COND || call == CALL_EVENT || call == CALL_CHILD_OR_SIGNAL);
    if ((traits & 1 << TRAIT_EVENT_LOOP && call == CALL_EVENT) ||
        (traits & 1 << TRAIT_MAIN_LOOP &&
         (verdict.state == STATE_COND || verdict.state == STATE_NET)) ||
        (traits & 1 << TRAIT_PARKING && (verdict.may_be_parked || verdict.state == STATE_SLEEP)) ||
        traits & 1 << TRAIT_IDLE_FOR_USER)
        verdict.state = STATE_IDLE;
    return verdict;
}
