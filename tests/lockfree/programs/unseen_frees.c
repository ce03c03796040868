/* usage: unseen_frees same|custom|resources|live
 *
 * Has blocks sampled whose frees Sonde never sees, and prints by how many megabytes its address
 * space grew. Those of `live` are really there. */
#include <sonde.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void __libc_free(void *block);

enum { MANY = 3500000 };

static long megabytes(void)
{
    char text[64];
    FILE *file = fopen("/proc/self/statm", "r");
    if (file == NULL || fgets(text, sizeof text, file) == NULL)
        abort();
    fclose(file);
    return strtol(text, NULL, 10) / 256;
}

__attribute__((noinline)) static void leak(const char *way)
{
    for (int i = 0; strcmp(way, "same") == 0 && i < 1000; i++)
        __libc_free(malloc(100000));
    for (uintptr_t i = 1; strcmp(way, "custom") == 0 && i <= MANY; i++)
        sonde_alloc((void *)(i << 12), 4096);
    for (uint64_t i = 0; strcmp(way, "resources") == 0 && i < MANY; i++)
        sonde_resource_add("tickets", i, 1);
    for (int i = 0; strcmp(way, "live") == 0 && i < MANY; i++)
        *(volatile char *)malloc(16) = 0;
}

int main(int argc, char **argv)
{
    long before = megabytes();
    leak(argv[argc - 1]);
    printf("%ld\n", megabytes() - before);
    return 0;
}
