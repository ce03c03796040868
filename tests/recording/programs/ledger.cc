// Allocates amounts that the tests know. The argument picks which.
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <new>
#include <string>
#include <thread>
#include <vector>

#include "apart.h"

static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 2;

struct alignas(128) Aligned {
    char bytes[256];
};

extern "C" {

// Each keeps one block and frees another of the same size.
#define ENTRY_POINT(name, allocate, release)                                                       \
    APART void name()                                                                              \
    {                                                                                              \
        for (int i = 0; i < 2; i++) {                                                              \
            auto *block = (allocate);                                                              \
            kept = block;                                                                          \
            if (i == 0)                                                                            \
                (release);                                                                         \
        }                                                                                          \
    }

static inline __attribute__((always_inline)) void *posix_aligned(size_t size)
{
    void *block = nullptr;
    return posix_memalign(&block, 64, size) == 0 ? block : nullptr;
}

ENTRY_POINT(by_malloc, malloc(1001), free(block))
ENTRY_POINT(by_calloc, calloc(3, 334), free(block))
ENTRY_POINT(by_realloc, realloc(nullptr, 1003), free(block))
ENTRY_POINT(by_reallocarray, reallocarray(nullptr, 4, 251), free(block))
ENTRY_POINT(by_memalign, memalign(64, 1005), free(block))
ENTRY_POINT(by_posix_memalign, posix_aligned(1006), free(block))
ENTRY_POINT(by_aligned_alloc, aligned_alloc(64, 1024), free(block))
ENTRY_POINT(by_valloc, valloc(1008), free(block))
ENTRY_POINT(by_new, new int64_t, delete block)
ENTRY_POINT(by_new_array, new char[1010], delete[] block)
ENTRY_POINT(by_new_nothrow, new (std::nothrow) char[1011], delete[] block)
ENTRY_POINT(by_new_aligned, new Aligned, delete block)

APART void grows_a_block()
{
    kept = malloc(100);
    kept = realloc(kept, 100000);
}

APART void fails_to_grow_a_block()
{
    kept = malloc(777);
    if (realloc(kept, too_much) != nullptr)
        abort();
}

APART void allocates_for_another_thread(std::vector<void *> *blocks)
{
    for (void *&block : *blocks)
        block = malloc(50);
}

APART void *shop_alloc(size_t size)
{
    return malloc(size);
}

APART void uses_a_wrapper()
{
    kept = shop_alloc(4321);
}

using Block = void *;

#define SOURCE(name)                                                                               \
    APART Block name(size_t size)                                                                  \
    {                                                                                              \
        return malloc(size);                                                                       \
    }

SOURCE(base)
SOURCE(early_spike)
SOURCE(high_spike)
SOURCE(late_spike)
SOURCE(many_tiny)
SOURCE(some_medium)
SOURCE(few_large)
}

static void entry_points()
{
    for (auto *each :
         {by_malloc, by_calloc, by_realloc, by_reallocarray, by_memalign, by_posix_memalign,
          by_aligned_alloc, by_valloc, by_new, by_new_array, by_new_nothrow, by_new_aligned,
          grows_a_block, fails_to_grow_a_block, uses_a_wrapper})
        each();
    std::vector<void *> blocks(30000);
    std::thread(allocates_for_another_thread, &blocks).join();
    for (size_t i = 1; i < blocks.size(); i++)
        free(blocks[i]);
}

static void phases()
{
    const size_t megabyte = 1000000;
    kept = base(10 * megabyte);
    free(early_spike(20 * megabyte));
    free(high_spike(50 * megabyte));
    kept = late_spike(5 * megabyte);
}

// 64 MB in blocks of each size, of which a quarter stays.
static void mixed_sizes()
{
    const struct {
        void *(*source)(size_t);
        size_t size;
    } kinds[] = {{many_tiny, 32}, {some_medium, 4000}, {few_large, 80000}};
    for (const auto &kind : kinds) {
        for (size_t i = 0; i < 64000000 / kind.size; i++) {
            kept = kind.source(kind.size);
            if (i % 4 != 0)
                free(kept);
        }
    }
}

int main(int argc, char **argv)
{
    const std::string mode = argc > 1 ? argv[1] : "";
    (mode == "phases" ? phases : mode == "sizes" ? mixed_sizes : entry_points)();
}
