/* Timelines from made-up events, mutexes of this process, and the kinds of wait. */
#include "support/test.h"

#include "wait/classify.h"
#include "wait/look.h"
#include "wait/pace.h"

#include <linux/futex.h>
#include <pthread.h>
#include <unistd.h>

#define PERIOD (10 * NS_PER_MS)
#define NO_SUCH_TASK INT_MAX

TEST(instants_count_the_time_and_keep_no_step_with_it)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct pace pace;
    pace_start(&pace, PERIOD, random);
    uint64_t early = 0, late = 0;
    for (int cycle = 0; cycle < 10000; cycle++) {
        early += pace_advance(&pace, PERIOD / 4, PERIOD, random);
        late += pace_advance(&pace, PERIOD / 4 * 3, PERIOD, random);
    }
    ck_assert_uint_eq(early + late, 10000);
    ck_assert_double_eq_tol((double)early, 2500, 175);
    ck_assert_uint_eq(pace_advance(&pace, 1000000 * PERIOD, PERIOD, random), 1000000);
}

/* One thread's timeline, and the hits that came of it. */
static struct {
    struct timelines *timelines;
    struct target *target;
    struct unwinder *unwinder; /* or nullptr */
    _Atomic uint64_t round_ns;
    uint64_t time_ns, with_holder_stack;
    double by_activity[ACTIVITY_COUNT], by_leaf[3]; /* leaf 0 stands for no stack */
} bench;

static void count_hits(void *, struct wait_sample sample)
{
    bench.by_activity[sample.activity] += (double)sample.hits;
    if (sample.activity == ACTIVITY_BLOCKED)
        bench.by_leaf[sample.glimpse ? sample.glimpse->frames->address : 0] += (double)sample.hits;
    wait_sample_clear(&sample);
}

static void happen(struct event event, uint64_t then_ns)
{
    event.pid = event.tid = NO_SUCH_TASK;
    event.time_ns = bench.time_ns;
    timelines_apply(bench.timelines, &event, true);
    bench.time_ns += then_ns;
}

static void switch_to(enum switch_direction direction, uint64_t then_ns)
{
    happen((struct event){EVENT_SWITCH, .direction = direction}, then_ns);
}

static void begin(bool samples_switches)
{
    bench.target = target_create(nullptr, nullptr);
    bench.timelines = timelines_create(&(struct timelines_setup){
        MODE_WALL, PERIOD, .samples_switches = samples_switches, .target = bench.target,
        .reader = count_hits, .round_ns = &bench.round_ns});
    happen((struct event){.type = EVENT_FORK}, 0);
}

static void end_window(void)
{
    happen((struct event){EVENT_TICK, .tick.ends_window = true}, 0);
}

static void end(void)
{
    end_window();
    timelines_destroy(bench.timelines);
    target_destroy(bench.target);
    unwinder_destroy(bench.unwinder);
}

TEST(switches_give_each_activity_its_time)
{
    begin(false);
    for (int i = 0; i < 40000; i++) {
        switch_to(SWITCH_IN, 5 * NS_PER_US);
        switch_to(SWITCH_PREEMPTED, 25 * NS_PER_US);
        switch_to(SWITCH_IN, 5 * NS_PER_US);
        switch_to(SWITCH_BLOCKED, 50 * NS_PER_US);
    }
    end();
    ck_assert_double_eq(bench.by_activity[ACTIVITY_RUNNING], 40);
    ck_assert_double_eq(bench.by_activity[ACTIVITY_RUNNABLE], 100);
    ck_assert_double_eq(bench.by_leaf[0], 200);
}

TEST(a_wait_is_cut_at_the_edge_of_each_window)
{
    begin(false);
    switch_to(SWITCH_IN, 0);
    switch_to(SWITCH_BLOCKED, 0);
    for (int window = 1; window <= 3; window++) {
        bench.time_ns += NS_PER_S;
        end_window();
        ck_assert_double_eq(bench.by_activity[ACTIVITY_BLOCKED], 100 * window);
    }
    end();
}

static void *wait_for_ever(void *tid)
{
    *(_Atomic pid_t *)tid = gettid();
    pause();
    return nullptr;
}

static void release_module(void *, struct module *module)
{
    module_unref(module);
}

static void count_by_stack(void *waiter, struct wait_sample sample)
{
    if (sample.task.tid == *(_Atomic pid_t *)waiter)
        bench.by_leaf[sample.glimpse != nullptr] += (double)sample.hits;
    wait_sample_clear(&sample);
}

/* As when a round over thousands of threads takes longer than a tick. */
TEST(a_stack_read_after_a_tick_serves_the_instants_before_it)
{
    static _Atomic pid_t waiter;
    g_thread_unref(g_thread_new("waiter", wait_for_ever, &waiter));
    while (!waiter || look_at_state(getpid(), waiter) != 'S')
        g_usleep(1000);
    struct unwinder *unwinder = unwinder_create(UNWIND_AUTO);
    const uint64_t start_ns = now_ns() - NS_PER_S;
    bench.target = target_create(release_module, nullptr);
    bench.timelines = timelines_create(&(struct timelines_setup){
        MODE_WALL, PERIOD, start_ns, .target = bench.target, .unwinder = unwinder,
        .reader = count_by_stack, .context = &waiter, .round_ns = &bench.round_ns});
    timelines_discover(bench.timelines, getpid());
    bench.time_ns = start_ns + NS_PER_S / 2;
    happen((struct event){.type = EVENT_ROUND}, 0);
    happen((struct event){.type = EVENT_TICK}, 0);
    bench.time_ns = now_ns();
    end();
    unwinder_destroy(unwinder);
    ck_assert_double_eq(bench.by_leaf[0], 0);
    ck_assert_double_ge(bench.by_leaf[1], 99);
}

static void run_for(uint64_t cpu_ns)
{
    struct schedstat first, now;
    ck_assert(look_at_schedstat(getpid(), gettid(), &first));
    while (look_at_schedstat(getpid(), gettid(), &now) && now.run_ns < first.run_ns + cpu_ns)
        continue;
}

static void happen_to_us(struct event event)
{
    event.pid = getpid();
    event.tid = gettid();
    event.time_ns = now_ns();
    timelines_apply(bench.timelines, &event, true);
}

/* The thread is last seen in each activity in turn. After a stall, the tick precedes the news. */
TEST_LOOP(lost_switches_are_made_up_from_schedstat, 6)
{
    bench.target = target_create(release_module, nullptr);
    bench.unwinder = unwinder_create(UNWIND_AUTO);
    struct schedstat before, after;
    run_for(1);
    ck_assert(look_at_schedstat(getpid(), gettid(), &before));
    const uint64_t start_ns = now_ns();
    bench.timelines = timelines_create(&(struct timelines_setup){
        MODE_WALL, PERIOD, start_ns, .target = bench.target, .unwinder = bench.unwinder,
        .reader = count_hits, .round_ns = &bench.round_ns});
    timelines_discover(bench.timelines, getpid());
    happen_to_us((struct event){.type = EVENT_ROUND});
    happen_to_us((struct event){EVENT_SWITCH, .direction = (enum switch_direction)(_i % 3)});
    run_for(10 * PERIOD);
    g_usleep(10 * PERIOD / NS_PER_US);
    if (_i >= 3)
        happen_to_us((struct event){.type = EVENT_LOST});
    ck_assert(look_at_schedstat(getpid(), gettid(), &after));
    bench.time_ns = now_ns();
    end();
    const double running = (double)(after.run_ns - before.run_ns) / PERIOD;
    const double runnable = (double)(after.delay_ns - before.delay_ns) / PERIOD;
    const double all = (double)(bench.time_ns - start_ns) / PERIOD, slack = 2 + all / 10;
    ck_assert_double_eq_tol(bench.by_activity[ACTIVITY_RUNNING], running, slack);
    ck_assert_double_eq_tol(bench.by_activity[ACTIVITY_RUNNABLE], runnable, slack);
    ck_assert_double_eq_tol(bench.by_activity[ACTIVITY_BLOCKED], all - running - runnable, slack);
}

TEST_LOOP(a_thread_whose_exit_was_lost_ends_where_it_was_last_seen, 3)
{
    begin(false);
    switch_to(SWITCH_IN, 0);
    switch_to((enum switch_direction)_i, NS_PER_S);
    happen((struct event){.type = EVENT_ROUND}, 0);
    happen((struct event){.type = EVENT_TICK}, 5 * NS_PER_S);
    happen((struct event){.type = EVENT_ROUND}, 0);
    happen((struct event){EVENT_TICK, .tick = {.ends_window = true, .ends_recording = true}}, 0);
    end();
    ck_assert_double_eq_tol(bench.by_activity[ACTIVITY_RUNNING] +
                                bench.by_activity[ACTIVITY_RUNNABLE] +
                                bench.by_activity[ACTIVITY_BLOCKED],
                            100, 3);
}

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;

static void *wait_for_mutex(void *tid)
{
    *(_Atomic pid_t *)tid = gettid();
    pthread_mutex_lock(&held);
    return nullptr;
}

static void count_by_holder(void *waiter, struct wait_sample sample)
{
    if (sample.task.tid == *(_Atomic pid_t *)waiter && sample.glimpse) {
        bench.by_leaf[sample.holder.tid == getpid()] += (double)sample.hits;
        bench.with_holder_stack += sample.holder.glimpse != nullptr;
    }
    wait_sample_clear(&sample);
}

/* Returns the thread that waits for a mutex of this one. */
static pid_t begin_lock_wait(uint64_t period, uint64_t start_ns)
{
    static _Atomic pid_t waiter;
    pthread_mutex_lock(&held);
    g_thread_unref(g_thread_new("waiter", wait_for_mutex, &waiter));
    while (!waiter || look_at_state(getpid(), waiter) != 'S')
        g_usleep(1000);
    bench.unwinder = unwinder_create(UNWIND_AUTO);
    bench.target = target_create(release_module, nullptr);
    bench.timelines = timelines_create(&(struct timelines_setup){
        MODE_LOCK, period, start_ns, .target = bench.target, .unwinder = bench.unwinder,
        .reader = count_by_holder, .context = &waiter, .round_ns = &bench.round_ns});
    timelines_discover(bench.timelines, getpid());
    return waiter;
}

/* The timeline lags, so what a round reads may be of the thread's next wait, for another lock. */
TEST_LOOP(a_holder_counts_only_if_it_was_read_during_the_wait, 2)
{
    const bool wait_lasts = _i;
    const uint64_t start_ns = now_ns() - NS_PER_S;
    const pid_t waiter = begin_lock_wait(PERIOD, start_ns);
    struct event event = {.pid = getpid(), .tid = waiter, .time_ns = start_ns};
    event.sample.cause = SAMPLE_AT_EVERY_SWITCH;
    timelines_add_sample(bench.timelines, &event,
                         &(struct unwind_result){&(struct frame){}, 1, UNWIND_ROOT});
    event.type = EVENT_SWITCH;
    event.direction = SWITCH_BLOCKED;
    timelines_apply(bench.timelines, &event, true);
    bench.time_ns = start_ns + NS_PER_S / 2;
    happen((struct event){.type = EVENT_ROUND}, 0);
    event.direction = SWITCH_IN;
    event.time_ns = bench.time_ns = wait_lasts ? now_ns() : bench.time_ns;
    timelines_apply(bench.timelines, &event, true);
    end();
    ck_assert_double_ge(bench.by_leaf[wait_lasts], 49);
    ck_assert_double_eq(bench.by_leaf[!wait_lasts], 0);
}

static void *take_rounds(void *unused)
{
    while (look_at_state(getpid(), getpid()) != 'S')
        g_usleep(1000);
    const struct event blocks = {EVENT_SWITCH, .pid = getpid(), .tid = getpid(),
                                 .direction = SWITCH_BLOCKED};
    timelines_apply(bench.timelines, &blocks, true);
    for (int i = 0; i < 100; i++) {
        g_usleep(200);
        bench.time_ns = now_ns();
        happen((struct event){.type = EVENT_ROUND}, 0);
    }
    end();
    return unused;
}

TEST(a_holder_that_stands_still_takes_no_sample_for_each_round)
{
    begin_lock_wait(100 * NS_PER_US, now_ns());
    g_thread_join(g_thread_new("rounds", take_rounds, nullptr));
    ck_assert_double_ge(bench.by_leaf[1], 200);
    ck_assert_uint_ge(bench.with_holder_stack, 1);
    ck_assert_uint_le(bench.with_holder_stack, 10);
}

/* Only every 31st wait has a stack. The rare waits are nine times as long. */
TEST(waits_that_stand_in_for_others_weigh_by_their_length)
{
    begin(true);
    for (unsigned i = 0; i < 310000; i++) {
        const struct frame leaf = {.address = i % 10 ? 1 : 2};
        switch_to(SWITCH_IN, NS_PER_US);
        if (i % 31 == 0)
            timelines_add_sample(bench.timelines,
                                 &(struct event){.tid = NO_SUCH_TASK,
                                                 .time_ns = bench.time_ns,
                                                 .sample.cause = SAMPLE_AT_SOME_SWITCHES},
                                 &(struct unwind_result){&leaf, 1, UNWIND_ROOT});
        switch_to(SWITCH_BLOCKED, (i % 10 ? 50 : 450) * NS_PER_US);
        if (i % 3100 == 3099)
            happen((struct event){.type = EVENT_TICK}, 0);
    }
    end();
    ck_assert_double_eq(bench.by_activity[ACTIVITY_BLOCKED], 2790);
    ck_assert_double_eq_tol(bench.by_leaf[1], 1395, 100);
    ck_assert_double_eq_tol(bench.by_leaf[2], 1395, 100);
}

static pid_t owner_of(const void *futex)
{
    const struct wait_site site = {.arch = arch_host(),
                                   .arguments = {(uintptr_t)futex, FUTEX_WAIT_PRIVATE, 2}};
    return mutex_owner(gettid(), &site);
}

TEST_LOOP(each_kind_of_mutex_gives_its_owner, 6)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, _i == 1   ? PTHREAD_MUTEX_RECURSIVE
                                     : _i == 2 ? PTHREAD_MUTEX_ERRORCHECK
                                               : PTHREAD_MUTEX_NORMAL);
    pthread_mutexattr_setrobust(&kind, _i == 3);
    pthread_mutexattr_setprotocol(&kind, _i == 4 ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
    pthread_mutexattr_setpshared(&kind, _i == 5);
    pthread_mutex_t mutex;
    ck_assert_int_eq(pthread_mutex_init(&mutex, &kind), 0);
    ck_assert_int_eq(owner_of(&mutex), 0);
    pthread_mutex_lock(&mutex);
    ck_assert_int_eq(owner_of(&mutex), gettid());
    pthread_mutex_unlock(&mutex);
}

TEST(other_memory_has_no_owner)
{
    const uint32_t tid = (uint32_t)gettid();
    ck_assert_int_eq(owner_of((uint32_t[]){7, 0, tid, 0, 0}), -1);
    ck_assert_int_eq(owner_of((uint32_t[]){2, 5, tid, 0, 0}), -1);
    ck_assert_int_eq(owner_of((uint32_t[]){2, 0, tid, 0x5000, 0x5000}), -1);
    ck_assert_int_eq(owner_of(nullptr), -1);
}

static const struct {
    const char *stack;
    enum wait_call call;
    uint32_t futex_value;
    enum thread_state state;
    bool on_glibc_mutex;
} waits[] = {
    {"main;pthread_mutex_lock;__lll_lock_wait", CALL_FUTEX, 2, STATE_LOCK, true},
    {"main;home_made_lock", CALL_FUTEX, 2, STATE_LOCK, false},
    {"main;pthread_rwlock_wrlock", CALL_FUTEX, 3, STATE_LOCK, false},
    {"main;take_gil;pthread_cond_timedwait", CALL_FUTEX, 0, STATE_LOCK, false},
    {"main;pthread_cond_wait", CALL_FUTEX, 0, STATE_COND, false},
    {"main;epoll_wait", CALL_EVENT, 0, STATE_NET, false},
    {"aeMain;epoll_wait", CALL_EVENT, 0, STATE_IDLE, false},
    {"aeMain;fsync", CALL_IO, 0, STATE_IO, false},
    {"bioProcessBackgroundJobs;pthread_cond_wait", CALL_FUTEX, 0, STATE_IDLE, false},
    {"bioProcessBackgroundJobs;pthread_mutex_lock", CALL_FUTEX, 2, STATE_LOCK, true},
    {"PostmasterMain;select", CALL_NET, 0, STATE_IDLE, false},
    {"PostmasterMain;ServerLoop;PostgresMain;pq_getbyte;secure_read;WaitEventSetWait;epoll_wait",
     CALL_EVENT, 0, STATE_NET, false},
    {"WalWriterMain;WaitLatch;WaitEventSetWait;epoll_wait", CALL_EVENT, 0, STATE_IDLE, false},
    {"WalWriterMain;XLogWrite;fdatasync", CALL_IO, 0, STATE_IO, false},
    {"ProcSleep;WaitLatch;WaitEventSetWait;epoll_wait", CALL_EVENT, 0, STATE_LOCK, false},
    {"ObjectMonitor::EnterI;os::PlatformEvent::park;pthread_cond_wait", CALL_FUTEX, 0, STATE_LOCK,
     false},
    {"VMThread::wait_for_operation;pthread_cond_timedwait", CALL_FUTEX, 0, STATE_IDLE, false},
    {"main;pthread_barrier_wait", CALL_FUTEX, 2, STATE_COND, false},
    {"JVM_Sleep;JavaThread::sleep;pthread_cond_timedwait", CALL_FUTEX, 0, STATE_SLEEP, false},
    {"named_by_user;recv", CALL_NET, 0, STATE_IDLE, false},
    {"main;poll", CALL_POLL, 0, STATE_NET, false},
    {"main;waitpid", CALL_CHILD_OR_SIGNAL, 0, STATE_OTHER, false},
};

TEST_LOOP(a_wait_is_told_by_its_call_and_its_callers, G_N_ELEMENTS(waits))
{
    g_autoptr(Profile) profile = profile_create(MODE_WALL);
    g_auto(GStrv) names = g_strsplit(waits[_i].stack, ";", -1);
    uint32_t stack = NO_ID;
    for (char **name = names; *name; name++) {
        const uint32_t function =
            profile_function(profile, &(struct profile_function){*name, "", NO_ID, CODE_NATIVE});
        stack = profile_stack(profile, stack, profile_named_location(profile, function));
    }
    g_autoptr(GRegex) idle_in = g_regex_new("by_user", 0, 0, nullptr);
    struct classifier *classifier = classifier_create(profile, idle_in);
    const struct wait_site site = {waits[_i].call, .has_arguments = true,
                                   .arguments = {1, FUTEX_WAIT_PRIVATE, waits[_i].futex_value}};
    const struct verdict verdict = classify_wait(classifier, &site, (struct placed){stack, stack});
    ck_assert_str_eq(thread_state_names[verdict.state], thread_state_names[waits[_i].state]);
    ck_assert_int_eq(verdict.on_glibc_mutex, waits[_i].on_glibc_mutex);
    ck_assert(!(verdict.may_be_parked && verdict.state == STATE_LOCK));
    classifier_destroy(classifier);
}
