/* switcher SWITCHES FILE: two threads on one CPU take turns through pipes, with a little work in
 * each turn, and the seconds that this took go to FILE. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* With the switch itself, a turn takes about 10 microseconds. */
#define WORK_SECONDS 6e-6

static int pipes[2][2];
static long turns;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *take_turns(void *is_second)
{
    char token = 0;
    for (long turn = 0; turn < turns; turn++) {
        if (read(pipes[!!is_second][0], &token, 1) != 1)
            abort();
        for (const double end = now() + WORK_SECONDS; now() < end;)
            continue;
        if (write(pipes[!is_second][1], &token, 1) != 1)
            abort();
    }
    return NULL;
}

int main(int argc, char **argv)
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    FILE *file = argc == 3 ? fopen(argv[2], "we") : NULL;
    /* As a batch job, a thread that is woken waits for the other to block: one switch a turn. */
    if (!file || pipe(pipes[0]) || pipe(pipes[1]) || sched_setaffinity(0, sizeof here, &here) ||
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}))
        return 2;
    turns = atol(argv[1]) / 2;
    const double start = now();
    pthread_t second;
    if (pthread_create(&second, NULL, take_turns, pipes) || write(pipes[0][1], "", 1) != 1)
        return 2;
    take_turns(NULL);
    pthread_join(second, NULL);
    fprintf(file, "%f\n", now() - start);
    return fclose(file) != 0;
}
