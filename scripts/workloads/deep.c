/* deep SECONDS FILE: spins under 40 frames and 20 KB of stack. It reads the clock all the while,
 * and writes to FILE how much of each second was taken from it by short interruptions. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Longer gaps are other tasks' turns on the CPU. */
enum { SHORTEST_GAP_NS = 700, LONGEST_GAP_NS = 100000 };

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

__attribute__((noinline)) static double watch_clock(int64_t length_ns)
{
    int64_t ran_ns = 0, taken_ns = 0;
    for (int64_t before = now_ns(); ran_ns < length_ns;) {
        const int64_t gap = now_ns() - before;
        before += gap;
        ran_ns += gap < LONGEST_GAP_NS ? gap : 0;
        taken_ns += gap > SHORTEST_GAP_NS && gap < LONGEST_GAP_NS ? gap : 0;
    }
    return (double)taken_ns / (double)ran_ns;
}

__attribute__((noinline)) static double descend(int depth, int64_t length_ns)
{
    volatile char locals[560];
    locals[0] = 0;
    return (depth ? descend(depth - 1, length_ns) : watch_clock(length_ns)) + locals[0];
}

int main(int argc, char **argv)
{
    FILE *file = argc == 3 ? fopen(argv[2], "w") : NULL;
    return !file || fprintf(file, "%f\n", descend(32, (int64_t)(atof(argv[1]) * 1e9))) < 0;
}
