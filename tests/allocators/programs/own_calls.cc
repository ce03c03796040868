/* Uses one allocator through the standard calls and its own.   usage: own_calls MODE */
#include <malloc.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#ifndef __cpp_sized_deallocation // As under clang.
void operator delete(void *block, std::size_t size) noexcept;
void operator delete(void *block, std::size_t size, std::align_val_t alignment) noexcept;
#endif

#if defined(USES_jemalloc)
#include <jemalloc/jemalloc.h>
#elif defined(USES_tcmalloc)
#include <gperftools/malloc_extension_c.h>
#include <gperftools/tcmalloc.h>
#elif defined(USES_mimalloc)
#include <mimalloc.h>
#endif

#define SITE extern "C" __attribute__((noinline))

static void *volatile kept;
static volatile size_t too_much = SIZE_MAX / 4;

static void *held(void *block)
{
    if (block == nullptr)
        abort();
    return kept = block;
}

/* Allocates twice, and frees the first block. */
#define TWICE(name, allocation, release)                                                           \
    SITE void name()                                                                               \
    {                                                                                              \
        void *block = held(allocation);                                                            \
        held(allocation);                                                                          \
        release;                                                                                   \
        kept = nullptr;                                                                            \
    }

static const std::align_val_t wide{256};

extern "C" inline __attribute__((always_inline)) void *posix_aligned(size_t size)
{
    void *block = nullptr;
    return posix_memalign(&block, 128, size) == 0 ? block : nullptr;
}

TWICE(by_malloc, malloc(1001), free(block))
TWICE(by_calloc, calloc(2, 501), free(block))
TWICE(by_realloc, realloc(nullptr, 1003), free(block))
TWICE(by_memalign, memalign(4096, 1005), free(block))
TWICE(by_posix_memalign, posix_aligned(1006), free(block))
TWICE(by_new, operator new(1007), operator delete(block, 1007))
TWICE(by_new_array, operator new[](1008), operator delete[](block))
TWICE(by_new_nothrow, operator new(1009, std::nothrow), operator delete(block, std::nothrow))
TWICE(by_new_aligned, operator new(1280, wide), operator delete(block, 1280, wide))
#if defined(USES_jemalloc)
TWICE(by_own_call, mallocx(2001, 0), sdallocx(block, 2001, 0))
TWICE(by_own_aligned_call, mallocx(2002, MALLOCX_ALIGN(512)), dallocx(block, 0))
#define OWN_RESIZE(block, size) rallocx(block, size, 0)
#elif defined(USES_tcmalloc)
TWICE(by_own_call, tc_malloc(2001), tc_free_sized(block, 2001))
TWICE(by_own_aligned_call, tc_memalign(512, 2002), tc_free(block))
#define OWN_RESIZE tc_realloc
#elif defined(USES_mimalloc)
TWICE(by_own_call, mi_zalloc(2001), mi_free_size(block, 2001))
TWICE(by_own_aligned_call, mi_malloc_aligned(2002, 512), mi_free(block))
#define OWN_RESIZE mi_realloc
#else
TWICE(by_own_call, malloc(2001), free(block))
TWICE(by_own_aligned_call, valloc(2002), free(block))
#define OWN_RESIZE realloc
#endif

SITE void grows_a_block()
{
    held(OWN_RESIZE(held(realloc(held(malloc(100)), 10000)), 100000));
    kept = nullptr;
}

SITE void fails_to_grow_a_block()
{
    if (realloc(held(malloc(777)), too_much) != nullptr)
        abort();
}

SITE void catches_bad_alloc()
{
    for (int aligned = 0; aligned < 2; aligned++) {
        try {
            held(aligned ? operator new(too_much, wide) : operator new(too_much));
            abort();
        } catch (const std::bad_alloc &) {
            held(malloc(333));
        }
    }
}

static void use_entries()
{
    by_malloc(), by_calloc(), by_realloc(), by_memalign(), by_posix_memalign();
    by_new(), by_new_array(), by_new_nothrow(), by_new_aligned();
    by_own_call(), by_own_aligned_call(), grows_a_block(), fails_to_grow_a_block();
}

static size_t own_figure()
{
    size_t bytes = 0;
#if defined(USES_jemalloc)
    uint64_t epoch = 1;
    size_t size = sizeof bytes;
    mallctl("thread.tcache.flush", nullptr, nullptr, nullptr, 0);
    mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch);
    mallctl("stats.allocated", &bytes, &size, nullptr, 0);
#elif defined(USES_tcmalloc)
    MallocExtension_GetNumericProperty("generic.current_allocated_bytes", &bytes);
#elif defined(USES_mimalloc)
    mi_heap_visit_blocks(
        mi_heap_get_default(), true,
        [](const mi_heap_t *, const mi_heap_area_t *, void *block, size_t size, void *sum) {
            *static_cast<size_t *>(sum) += block != nullptr ? size : 0;
            return true;
        },
        &bytes);
#endif
    return bytes;
}

/* Each keeps a quarter of 64 MiB, in sizes that no allocator rounds by much. */
#define MANY(name, size, allocation, release)                                                      \
    SITE void name()                                                                               \
    {                                                                                              \
        for (size_t i = 0; i < (64 << 20) / (size); i++)                                           \
            if (void *block = held(allocation); i % 4 != 0)                                        \
                (release);                                                                         \
    }

MANY(many_by_malloc, 256, malloc(256), free(block))
MANY(many_by_new, 512, operator new(512), operator delete(block, 512))
MANY(many_by_realloc, 1024, realloc(nullptr, 1024), free(block))
MANY(many_aligned, 2016, aligned_alloc(32, 2016), free(block))

SITE void spins_in_the_allocator()
{
    for (timespec used{}; used.tv_nsec < 400000000 && used.tv_sec == 0;) {
        for (int i = 0; i < 100000; i++)
            free(held(calloc(1, 16)));
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

SITE void fills_and_drops_a_heap(const char *mode)
{
#if defined(USES_jemalloc)
    unsigned arena = 0;
    size_t size = sizeof arena, mib[3], length = 3;
    char name[64];
    mallctl("arenas.create", &arena, &size, nullptr, 0);
    for (int i = 0; i < 1000; i++)
        held(mallocx(5000, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE));
    snprintf(name, sizeof name, "arena.%u.destroy", arena);
    if (strcmp(mode, "bulk") == 0 ? mallctl(name, nullptr, nullptr, nullptr, 0) != 0
                                  : mallctlnametomib(name, mib, &length) != 0 ||
                                        mallctlbymib(mib, 3, nullptr, nullptr, nullptr, 0) != 0)
        abort();
#elif defined(USES_mimalloc)
    mi_heap_t *heap = mi_heap_new();
    for (int i = 0; i < 1000; i++)
        held(i % 2 ? mi_heap_malloc(heap, 5000) : mi_heap_malloc_aligned(heap, 5000, 2048));
    mi_heap_destroy(heap);
#endif
    kept = const_cast<char *>(mode);
}

/* As a library that keeps its allocator in a struct. No relocation leads to this pointer. */
static void (*volatile copied_free)(void *);
static std::atomic<bool> is_done;

SITE void *churns(void *)
{
    do {
        void *blocks[] = {malloc(3000), realloc(calloc(30, 100), 6000), aligned_alloc(64, 3072)};
        for (void *block : blocks)
            copied_free(memset(held(block), 1, 3000));
        operator delete(held(operator new(3000)));
    } while (!is_done);
    return nullptr;
}

SITE void leaks_on_request()
{
    for (int i = 0; i < 100; i++)
        held(malloc(10000));
}

/* Answers each line of its input: `c` starts or stops other threads, and any other leaks. */
static void serve()
{
    pthread_t threads[2];
    bool is_churning = false;
    copied_free = free;
    for (char line[2]; write(1, "ready\n", 6) == 6 && read(0, line, 2) == 2;) {
        if (line[0] != 'c') {
            leaks_on_request();
            continue;
        }
        is_done = is_churning;
        for (pthread_t &thread : threads)
            is_churning ? pthread_join(thread, nullptr)
                        : pthread_create(&thread, nullptr, churns, nullptr);
        is_churning = !is_churning;
    }
}

int main(int, char **argv)
{
    const char *mode = argv[1];
    if (strcmp(mode, "entries") == 0) {
        use_entries();
    } else if (strcmp(mode, "throws") == 0) {
        catches_bad_alloc();
    } else if (strcmp(mode, "forks") == 0) {
        if (fork() == 0)
            return by_own_call(), 0;
        wait(nullptr);
    } else if (strcmp(mode, "many") == 0) {
        many_by_malloc(), many_by_new(), many_by_realloc(), many_aligned();
        printf("%zu\n", own_figure());
    } else if (strcmp(mode, "spins") == 0) {
        spins_in_the_allocator();
    } else if (strcmp(mode, "serves") == 0) {
        serve();
    } else {
        by_malloc(), fills_and_drops_a_heap(mode), by_calloc();
    }
    return 0;
}
