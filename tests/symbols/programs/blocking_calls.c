/* Spends its time in `read` and `write`, and then waits in stdio for its standard input to end.
 * With an argument it has a second thread, for which glibc takes another path. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static void *idle(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    static char bytes[1 << 20];
    pthread_t thread;
    if (argc > 1)
        pthread_create(&thread, NULL, idle, argv);
    int zero = open("/dev/zero", O_RDONLY);
    int random = open("/dev/urandom", O_WRONLY);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        if (read(zero, bytes, sizeof bytes) < 0)
            return 1;
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        if (write(random, bytes, sizeof bytes / 16) < 0)
            return 1;
    getchar();
    return 0;
}
