/* other_frees NAME…: for each function that a library has, passes it 64 MiB of blocks from malloc,
 * and prints its name. Some are reached as linked, and all through dlsym. One block stays. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { COUNT = 64, SIZE = 1 << 20 };

typedef void *function(void *block, size_t size, size_t flags);
extern function sdallocx __attribute__((weak)), tc_free __attribute__((weak)),
    mi_free __attribute__((weak)), rallocx __attribute__((weak));

void *volatile kept;

static __attribute__((noinline)) void pass_blocks(const char *name, function *release)
{
    static void *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = malloc(SIZE);
    for (int i = 0; i < COUNT; i++) {
        if (strstr(name, "realloc") != NULL || strcmp(name, "rallocx") == 0)
            blocks[i] = release(blocks[i], 16, 0);
        else
            release(blocks[i], strcmp(name, "dallocx") == 0 ? 0 : SIZE, 0);
    }
}

static __attribute__((noinline)) void keep_grown(void)
{
    kept = malloc(16);
    kept = rallocx != NULL ? rallocx(kept, 64 << 20, 0) : realloc(kept, 64 << 20);
}

int main(int argc, char **argv)
{
    function *linked = sdallocx != NULL ? sdallocx : tc_free != NULL ? tc_free : mi_free;
    if (linked != NULL)
        pass_blocks("", linked);
    printf("linked %d\n", linked != NULL);
    for (int i = 1; i < argc; i++) {
        function *release = (function *)dlsym(RTLD_DEFAULT, argv[i]);
        if (release != NULL) {
            pass_blocks(argv[i], release);
            puts(argv[i]);
        }
    }
    keep_grown();
    return 0;
}
