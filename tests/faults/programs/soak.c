/* For each line of stdin, churns through threads, processes, libraries and labels, and then
 * prints "round N". */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sonde.h"

static void *volatile kept;

static void *work(void *number)
{
    char name[16];
    snprintf(name, sizeof name, "t%ld", (long)number);
    pthread_setname_np(pthread_self(), name);
    sonde_label_push("request", name);
    for (long i = 1; i <= 20; i++)
        free(kept = malloc(i * 16 + (long)number % 16));
    sonde_label_pop();
    return NULL;
}

static void churn(long number)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, (void *)number) != 0 || pthread_join(thread, NULL) != 0)
        abort();
    if (number % 10 != 0)
        return;
    void *library = dlopen(number % 20 ? "libm.so.6" : "libstdc++.so.6", RTLD_NOW);
    if (library == NULL || dlclose(library) != 0)
        abort();
    if (fork() == 0)
        _exit(work((void *)number) != NULL);
    wait(NULL);
}

int main(void)
{
    long number = 0;
    printf("pid %d\n", getpid());
    for (int round = 1; fflush(stdout) == 0 && getchar() != EOF; round++) {
        for (int i = 0; i < 400; i++)
            churn(number++);
        printf("round %d\n", round);
    }
    return 0;
}
