/* Uses every C allocation function, including zero sizes, large alignments and requests
 * that must fail, and writes to all the bytes that malloc_usable_size reports. */
#include "common.h"
#include <malloc.h>

static volatile size_t too_big = SIZE_MAX - 4096;

static void use_and_free(void *block, size_t size, size_t alignment)
{
    CHECK(block != NULL && (uintptr_t)block % alignment == 0);
    CHECK(malloc_usable_size(block) >= size);
    keep(memset(block, 0xee, malloc_usable_size(block)));
    free(block);
}

static void successes(size_t size)
{
    size_t page = getpagesize();
    use_and_free(malloc(size), size, 8);
    use_and_free(realloc(NULL, size), size, 8);
    use_and_free(reallocarray(malloc(1), size, 2), 2 * size, 8);
    use_and_free(valloc(size), size, page);
    use_and_free(pvalloc(size), size, page);
    for (size_t alignment = 32; alignment <= 65536; alignment *= 8) {
        void *block = NULL;
        CHECK(posix_memalign(&block, alignment, size) == 0);
        use_and_free(block, size, alignment);
        use_and_free(memalign(alignment, size), size, alignment);
        use_and_free(aligned_alloc(alignment, 2 * alignment), 2 * alignment, alignment);
    }

    char *block = calloc(size, 1);
    CHECK(block != NULL && block[0] == 0 && block[size - 1] == 0);
    block[size - 1] = 'x';
    block = realloc(block, 3 * size);
    CHECK(block != NULL && block[size - 1] == 'x');
    free(realloc(block, 0));
    free(malloc(0));
    free(NULL);
}

#define OUT_OF_MEMORY(call) (errno = 0, (call) == NULL && errno == ENOMEM)

static void failures(void)
{
    char *volatile survivor = strdup("still here");
    CHECK(OUT_OF_MEMORY(malloc(too_big)));
    CHECK(OUT_OF_MEMORY(calloc(too_big / 2, 4)));
    CHECK(OUT_OF_MEMORY(realloc(survivor, too_big)));
    CHECK(OUT_OF_MEMORY(reallocarray(survivor, too_big / 2, 4)));
    CHECK(strcmp(survivor, "still here") == 0);
    free(survivor);

    void *block;
    CHECK(posix_memalign(&block, 24, 100) == EINVAL);
    CHECK(posix_memalign(&block, 64, too_big) == ENOMEM);
    CHECK(malloc_usable_size(NULL) == 0);
}

int main(void)
{
    FOR_SECONDS (1.1) {
        failures();
        for (size_t size = 1; size < 2000000; size = size * 5 + 3)
            successes(size);
    }
    return report_ok();
}
