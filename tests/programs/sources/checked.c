/* To be built with AddressSanitizer. With an argument, it reads freed memory. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *volatile block;

__attribute__((noinline)) static void *churn(void *unused)
{
    for (int i = 0; i < 500000; i++) {
        block = malloc(64 + i % 512);
        memset(block, i, 64);
        free(block);
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, churn, argv) != 0 || pthread_join(thread, NULL) != 0)
        return 2;
    puts("churned");
    fflush(stdout);
    return argc > 1 ? *(char *)block : 0;
}
