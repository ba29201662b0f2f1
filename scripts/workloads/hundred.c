/* 100 threads: one runs, and the others wait, half of them for a mutex. It prints a line once they
 * do, and ends with its stdin. */
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static long descend(long depth, long number)
{
    volatile long result = 0;
    if (depth)
        result = descend(depth - 1, number);
    else if (number == 1)
        while (!result)
            continue;
    else
        result = number % 2 ? pthread_mutex_lock(&lock) : pause();
    return result;
}

static void *work(void *number)
{
    return (void *)descend(20 + (long)number % 10, (long)number);
}

int main(void)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_mutex_lock(&lock);
    for (long number = 1; number < 100; number++)
        if (pthread_create(&(pthread_t){0}, NULL, work, (void *)number))
            return 1;
    usleep(200000);
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
