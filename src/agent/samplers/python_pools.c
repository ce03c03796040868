/* Signal-safe. */
#include "agent/samplers/python_pools.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>

#include "agent/core/stacks.h"
#include "agent/samplers/heap.h"
#include "agent/samplers/python_gil.h"

enum {
    LARGEST_POOLED = 512, /* Python passes larger requests to malloc, where they are counted. */
    /* A process is more than a short script after either. Python starts with about 1,000 faults. */
    BUSY_US = 100000,
    BUSY_FAULTS = 2000,
    CALL_ROOM = 8192,
};

enum { DOMAIN_RAW, DOMAIN_MEMORY, DOMAIN_OBJECTS, DOMAIN_COUNT };
enum { POOLS_UNKNOWN, POOLS_AWAITED, POOLS_BEING_READ, POOLS_SETTLED };

/* PyMemAllocatorEx. */
struct python_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *(*allocate_zeroed)(void *context, size_t count, size_t size);
    void *(*resize)(void *context, void *block, size_t size);
    void (*release)(void *context, void *block);
};

typedef void allocator_call(int domain, struct python_allocator *allocator);

static HOT_DATA struct python_allocator pools;
static _Atomic int stage;

static uint64_t key_of(const void *block)
{
    return block != NULL ? (uintptr_t)block | WIRE_KEY_CUSTOM : 0;
}

static ALWAYS_INLINE bool passes(size_t size)
{
    return UNLIKELY(size - 1 >= LARGEST_POOLED) || heap_passes(size);
}

static NOINLINE void *sample(void *block, size_t size)
{
    heap_record(key_of(block), size, heap_decide(size));
    return block;
}

static NOINLINE void *allocate_sampled(void *context, size_t size)
{
    return sample(pools.allocate(context, size), size);
}

static void *pool_allocate(void *context, size_t size)
{
    return passes(size) ? pools.allocate(context, size) : allocate_sampled(context, size);
}

static void *pool_allocate_zeroed(void *context, size_t count, size_t size)
{
    if (passes(count * size))
        return pools.allocate_zeroed(context, count, size);
    return sample(pools.allocate_zeroed(context, count, size), count * size);
}

/* A block of malloc's stays there however small it gets, and the countdown then shows that. */
static void *pool_resize(void *context, void *block, size_t size)
{
    uint64_t key = key_of(block), countdown = this_thread.bytes_to_sample;
    uint32_t decisions = this_thread.heap_decisions;
    bool was_sampled = key != 0 && sampled_blocks_may_contain(key) && sampled_blocks_free(key);
    void *moved = pools.resize(context, block, size);
    if (was_sampled && moved == NULL)
        sampled_blocks_undo_free(key);
    bool is_counted =
        this_thread.bytes_to_sample != countdown || this_thread.heap_decisions != decisions;
    return is_counted || passes(size) ? moved : sample(moved, size);
}

static NOINLINE void release_checked(void *context, void *block)
{
    if (block != NULL)
        sampled_blocks_free(key_of(block));
    pools.release(context, block);
}

static void pool_release(void *context, void *block)
{
    if (UNLIKELY(sampled_blocks_may_contain((uintptr_t)block)))
        release_checked(context, block);
    else
        pools.release(context, block);
}

static bool is_busy(void)
{
    struct rusage usage = {0};
    KERNEL(getrusage, RUSAGE_SELF, &usage);
    return rates.heap_rate == 1 || usage.ru_minflt >= BUSY_FAULTS ||
           usage.ru_utime.tv_sec + usage.ru_stime.tv_sec > 0 ||
           usage.ru_utime.tv_usec + usage.ru_stime.tv_usec >= BUSY_US;
}

/* Returns the next stage. Another's hooks, as tracemalloc's are, have a context, and whoever put
 * them in would take ours out with them. */
static int look_at_allocators(struct recording *recording, bool installs)
{
    allocator_call *get = (allocator_call *)python_first_export("PyMem_GetAllocator");
    allocator_call *set = (allocator_call *)python_first_export("PyMem_SetAllocator");
    struct python_allocator now[DOMAIN_COUNT] = {0};
    for (int domain = 0; domain < DOMAIN_COUNT && get != NULL; domain++)
        get(domain, &now[domain]);
    const struct python_allocator *objects = &now[DOMAIN_OBJECTS];
    if (get != NULL && objects->context == NULL && objects->allocate == now[DOMAIN_RAW].allocate)
        return POOLS_SETTLED;
    if (get == NULL || set == NULL || objects->context != NULL ||
        memcmp(objects, &now[DOMAIN_MEMORY], sizeof *objects) != 0) {
        python_send_note(recording, WIRE_PYTHON_POOLS_UNSEEN, 0);
        return POOLS_SETTLED;
    }
    python_send_note(recording, WIRE_PYTHON_POOLS_LATE, 0);
    if (!installs)
        return POOLS_AWAITED;
    pools = *objects;
    struct python_allocator hooks = {NULL, pool_allocate, pool_allocate_zeroed, pool_resize,
                                     pool_release};
    set(DOMAIN_MEMORY, &hooks);
    set(DOMAIN_OBJECTS, &hooks);
    return POOLS_SETTLED;
}

static bool runs_bytecode(const struct python_interpreter *python, const ucontext_t *context)
{
    struct registers registers;
    arch_from_context(context, &registers);
    return python_is_evaluator(python, registers.value[ARCH_PC]);
}

/* With the GIL, nobody else is changing the allocators; and a thread that is running bytecode, or
 * allocating, is not in the middle of that itself. */
void python_pools_consider_now(struct recording *recording, const ucontext_t *context)
{
    int seen = stage;
    const struct python_interpreter *python = seen < POOLS_BEING_READ ? python_first() : NULL;
    if (python == NULL || rates.heap_rate == 0 || recording->skips_runtimes ||
        !(context != NULL ? runs_bytecode(python, context)
                          : __libc_single_threaded || gil_is_held()) ||
        !stack_has_room((uintptr_t)&seen, CALL_ROOM) || *(const uintptr_t *)python->finalizing != 0)
        return;
    bool installs = is_busy();
    if ((installs || seen == POOLS_UNKNOWN) &&
        atomic_compare_exchange_strong(&stage, &seen, POOLS_BEING_READ))
        stage = look_at_allocators(recording, installs);
}
