/* Work that knows its own true shares: known-shares KIND MS [CYCLE_MICROSECONDS [WANDER]].
 * It prints the nanoseconds that it ran in each function. The kind "faults" counts page faults
 * instead, 200 for each millisecond, and its cycle is a number of them. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PARTS = 6, WORKERS = 4 };
/* A longer gap between two readings of the clock may have been spent off the CPU. */
#define LONGEST_STEP_NS 5000
#define SQRT_12 3.4641 /* a uniform range over its standard deviation */

static _Atomic int64_t *spent;
static double budget_ns;

/* A thread's CPU time. It asks the kernel only after a gap, since an ordinary user cannot sample
 * a system call. */
static _Thread_local int64_t ran_ns, last_reading;

static inline __attribute__((always_inline)) int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Time since the last part, spent on starting or sleeping, belongs to none. */
static void resume(void)
{
    ran_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    last_reading = read_clock(CLOCK_MONOTONIC);
}

static inline __attribute__((always_inline)) void spin_until(int part, double end_ns)
{
    const int64_t start = ran_ns;
    while (ran_ns < end_ns) {
        const int64_t reading = read_clock(CLOCK_MONOTONIC), step = reading - last_reading;
        ran_ns = step < LONGEST_STEP_NS ? ran_ns + step : read_clock(CLOCK_THREAD_CPUTIME_ID);
        last_reading = step < LONGEST_STEP_NS ? reading : read_clock(CLOCK_MONOTONIC);
    }
    spent[part] += ran_ns - start;
}

static char *fresh_page;

static inline __attribute__((always_inline)) void fault(int part, double pages)
{
    for (long left = (long)(pages + 0.5); left > 0;
         left--, spent[part]++, fresh_page += getpagesize())
        *fresh_page = 1;
}

static double turns_per_ns; /* in plain work, which reads no clock */

static inline __attribute__((always_inline)) void compute(long turns)
{
    for (unsigned long value = 1; turns > 0; turns--) {
        value = value * value + 1;
        __asm__ volatile("" : "+r"(value));
    }
}

#define PART(number)                                                                               \
    __attribute__((noinline)) static void part_##number(double goal)                               \
    {                                                                                              \
        if (turns_per_ns)                                                                          \
            compute((long)(goal * turns_per_ns) + number);                                         \
        else                                                                                       \
            fresh_page ? fault(number, goal) : spin_until(number, goal);                           \
    }
PART(0)
PART(1)
PART(2)
PART(3)
PART(4)
PART(5)

static const struct {
    void (*run)(double goal); /* the time to run until or to compute for, or the pages to touch */
    double share;
} parts[PARTS] = {{part_0, 0.5},  {part_1, 0.25}, {part_2, 0.135},
                  {part_3, 0.09}, {part_4, 0.02}, {part_5, 0.005}};

/* Short pieces in random order, so that every sample is a fresh draw. */
static void mix(double length_ns, unsigned short *seed)
{
    for (const double end = ran_ns + length_ns; ran_ns < end;) {
        int part = 0;
        for (double pick = erand48(seed); part < PARTS - 1 && pick >= parts[part].share; part++)
            pick -= parts[part].share;
        parts[part].run(ran_ns + 100000 * erand48(seed));
    }
}

static void *work(void *pauses)
{
    unsigned short seed[3];
    if (getentropy(seed, sizeof seed))
        abort();
    resume();
    while (pauses && ran_ns < budget_ns) {
        mix(2e6 * erand48(seed), seed);
        usleep(100 + (unsigned)(400 * erand48(seed)));
        resume();
    }
    mix(budget_ns - ran_ns, seed);
    return NULL;
}

/* Each CPU has its own timer, so staying on one is the hardest case. */
static void stay_on_this_cpu(void)
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
}

/* The length has the relative standard deviation `wander`. */
static double draw_turn(double cycle_ns, double wander)
{
    return cycle_ns * (1 + wander * SQRT_12 * (drand48() - 0.5));
}

static void cycle(double cycle_ns, double wander)
{
    stay_on_this_cpu();
    srand48(getpid());
    resume();
    for (double end = (double)ran_ns; end < budget_ns;) {
        const double turn_ns = draw_turn(cycle_ns, wander);
        for (int part = 0; part < PARTS; part++)
            parts[part].run(end += turn_ns * parts[part].share);
    }
}

/* The parts compute, but the first is a busy wait for a set time if `waits` is 1. Samples delay
 * those that compute alike, so their times are in proportion to their turns. */
static void plain_work(double cycle_ns, double wander, int waits)
{
    enum { TRIAL_TURNS = 2000000 };
    stay_on_this_cpu();
    srand48(getpid());
    const int64_t trial_start = read_clock(CLOCK_THREAD_CPUTIME_ID);
    compute(TRIAL_TURNS);
    const int64_t start = read_clock(CLOCK_THREAD_CPUTIME_ID);
    const double speed = (double)TRIAL_TURNS / (double)(start - trial_start);
    for (double done_ns = 0; done_ns < budget_ns; done_ns += cycle_ns) {
        const double turn_ns = draw_turn(cycle_ns, wander);
        if (waits) {
            turns_per_ns = 0;
            resume();
            parts[0].run(ran_ns + turn_ns * parts[0].share);
        }
        turns_per_ns = speed;
        for (int part = waits; part < PARTS; part++)
            parts[part].run(turn_ns * parts[part].share);
    }
    const int64_t plain_ns = read_clock(CLOCK_THREAD_CPUTIME_ID) - start - spent[0];
    for (int part = waits; part < PARTS; part++)
        spent[part] = (int64_t)(plain_ns * parts[part].share / (1 - waits * parts[0].share));
}

static void faults(double cycle_pages)
{
    stay_on_this_cpu();
    const size_t size = (size_t)(cycle_pages + PARTS) * (size_t)getpagesize();
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || madvise(pages, size, MADV_NOHUGEPAGE))
        abort();
    for (double done = 0; done < 200 * budget_ns / 1e6; done += cycle_pages) {
        madvise(pages, size, MADV_DONTNEED);
        fresh_page = pages;
        for (int part = 0; part < PARTS; part++)
            parts[part].run(cycle_pages * parts[part].share);
    }
}

static void threads(void)
{
    pthread_t workers[WORKERS];
    budget_ns /= WORKERS;
    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&workers[i], NULL, work, NULL))
            abort();
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
}

static void processes(void)
{
    budget_ns /= WORKERS;
    for (int i = 0; i < WORKERS; i++)
        if (fork() == 0)
            _exit(work(NULL) != NULL);
    while (wait(NULL) > 0)
        continue;
}

int main(int argc, char **argv)
{
    spent = mmap(NULL, PARTS * sizeof *spent, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                 -1, 0);
    if (argc < 3 || spent == MAP_FAILED)
        return 2;
    budget_ns = atof(argv[2]) * 1e6;
    if (strcmp(argv[1], "steady") == 0)
        work(NULL);
    else if (strcmp(argv[1], "bursty") == 0)
        work(argv);
    else if (strcmp(argv[1], "threads") == 0)
        threads();
    else if (strcmp(argv[1], "processes") == 0)
        processes();
    else if (strcmp(argv[1], "cycle") == 0 && argc >= 4)
        cycle(atof(argv[3]) * 1e3, argc > 4 ? atof(argv[4]) : 0);
    else if ((strcmp(argv[1], "plain") == 0 || strcmp(argv[1], "poll") == 0) && argc >= 4)
        plain_work(atof(argv[3]) * 1e3, argc > 4 ? atof(argv[4]) : 0, strcmp(argv[1], "poll") == 0);
    else if (strcmp(argv[1], "faults") == 0 && argc == 4)
        faults(atof(argv[3]));
    else
        return 2;
    for (int part = 0; part < PARTS; part++)
        printf("part_%d %lld\n", part, (long long)spent[part]);
    return 0;
}
