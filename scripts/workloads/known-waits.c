/* Waiting that knows its own true shares: known-waits together|brief MILLISECONDS.
 * It prints the nanoseconds that its threads spent in each function, and last in all. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { PARTS = 4, MOST_THREADS = 8 };

static _Atomic int64_t spent[PARTS], lived;
static int64_t length_ns;
static double longest_wait_ns;
static unsigned short first_seed[3];
static pthread_barrier_t next_step;

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

/* All threads enter a part at once. The last part works, and the others sleep. */
#define PART(number)                                                                               \
    __attribute__((noinline)) static void part_##number(int64_t ns)                                \
    {                                                                                              \
        const int64_t start = now_ns();                                                            \
        if ((number) < PARTS - 1)                                                                  \
            nanosleep(&(struct timespec){.tv_nsec = ns}, NULL);                                    \
        while (now_ns() < start + ns)                                                              \
            continue;                                                                              \
        pthread_barrier_wait(&next_step);                                                          \
        spent[number] += now_ns() - start;                                                         \
    }
PART(0)
PART(1)
PART(2)
PART(3)

/* The parts differ in how long their waits are, which is what would bias a poller. */
static void *work(void *unused)
{
    static const struct {
        void (*run)(int64_t ns);
        double scale;
    } parts[PARTS] = {{part_0, 1}, {part_1, 0.4}, {part_2, 0.1}, {part_3, 0.1}};
    const int64_t start = now_ns();
    unsigned short seed[3];
    memcpy(seed, first_seed, sizeof seed);
    for (int64_t planned = 0, ns = 0; planned < length_ns; planned += ns) {
        const int part = (int)(PARTS * erand48(seed));
        parts[part].run(ns = (int64_t)(longest_wait_ns * parts[part].scale * erand48(seed)));
    }
    lived += now_ns() - start;
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3 || getentropy(first_seed, sizeof first_seed))
        return 2;
    const int together = strcmp(argv[1], "together") == 0, threads = together ? MOST_THREADS : 1;
    length_ns = (int64_t)(atof(argv[2]) * 1e6);
    longest_wait_ns = together ? 60e6 : 300e3;
    prctl(PR_SET_TIMERSLACK, 1);
    pthread_barrier_init(&next_step, NULL, (unsigned)threads);
    pthread_t others[MOST_THREADS];
    for (int i = 1; i < threads; i++)
        if (pthread_create(&others[i], NULL, work, NULL))
            abort();
    work(NULL);
    for (int i = 1; i < threads; i++)
        pthread_join(others[i], NULL);
    for (int part = 0; part < PARTS; part++)
        printf("part_%d %lld\n", part, (long long)spent[part]);
    printf("all %lld\n", (long long)lived);
    return 0;
}
