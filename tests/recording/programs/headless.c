/* Its first thread ends at once. Another then fills 64 MiB, prints its pid and reads stdin. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "threads/programs/named.h"

static pthread_t first;

THREAD(worker)
{
    enum { SIZE = 64 << 20 };
    static char *volatile block;
    pthread_join(first, NULL);
    block = memset(malloc(SIZE), 1, SIZE);
    printf("%d\n", getpid());
    fflush(stdout);
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1 && block != NULL;) {
    }
}

int main(void)
{
    first = pthread_self();
    start(worker);
    pthread_exit(NULL);
}
