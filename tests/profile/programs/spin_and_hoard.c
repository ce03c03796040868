/* Something for other profilers to record: it spins, and leaves 3 MiB allocated. */
#include <stdlib.h>
#include <time.h>

enum { BLOCKS = 48, BLOCK_SIZE = 65536 };

static void *volatile blocks[BLOCKS];

static __attribute__((noinline)) void hoard(void)
{
    for (int i = 0; i < BLOCKS; i++)
        blocks[i] = malloc(BLOCK_SIZE);
}

static __attribute__((noinline)) void spin(void)
{
    for (volatile int i = 0; i < 1000000; i++) {
    }
}

int main(void)
{
    hoard();
    while (clock() < CLOCKS_PER_SEC * 3 / 10)
        spin();
    return 0;
}
