/* Spins in one thread for each argument, which is its name. */
#include <pthread.h>
#include <sys/prctl.h>
#include <time.h>

__attribute__((noinline)) static void *spin(void *name)
{
    prctl(PR_SET_NAME, name);
    struct timespec used = {0};
    while (used.tv_sec == 0 && used.tv_nsec < 8000000) {
        for (volatile int i = 0; i < 100000; i++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, spin, argv[i]) != 0)
            return 1;
        pthread_join(thread, NULL);
    }
    return 0;
}
