/* hashed_heap MIB SIZE: fills that much memory with a hash table of blocks, loses one in a hundred,
 * and then prints, every 50 ms, the longest that it has been held up so far, in milliseconds. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct entry {
    struct entry *next;
};

/* Where LeakSanitizer is preloaded. */
__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);

static struct entry **table;

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    size_t size = strtoul(argv[2], NULL, 10), count = (strtoul(argv[1], NULL, 10) << 20) / size;
    size_t buckets = count / 4;
    table = calloc(buckets, sizeof(struct entry *));
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = memset(malloc(size - 8), 'x', size - 8);
        struct entry **bucket = &table[i * 2654435761U % buckets];
        if (i % 100 != 0) {
            entry->next = *bucket;
            *bucket = entry;
        }
    }
    double start = now_ms();
    if (__lsan_do_recoverable_leak_check != NULL)
        __lsan_do_recoverable_leak_check();
    double longest = now_ms() - start;
    for (long turn = 0;; turn++) {
        double before = now_ms();
        nanosleep(&(struct timespec){0, 1000000}, NULL);
        if (turn % 50 == 0) {
            printf("%.1f\n", longest);
            fflush(stdout);
        }
        double taken = now_ms() - before;
        longest = taken > longest ? taken : longest;
    }
}
