/* crowd THREADS: each thread does a little work four times a second, until the process is ended.
 * Prints a line once all have started. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *work(void *unused)
{
    for (;;) {
        usleep(250000);
        for (volatile int i = 0; i < 10000; i++)
            continue;
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    for (int left = argc == 2 ? atoi(argv[1]) : 0; left > 0; left--)
        if (pthread_create(&thread, NULL, work, NULL) != 0)
            return 1;
    puts("ready");
    fflush(stdout);
    return pause();
}
