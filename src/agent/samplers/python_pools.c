/* Signal-safe. */
#include "agent/samplers/python_pools.h"

#include <string.h>
#include <sys/resource.h>

#include "agent/core/stacks.h"
#include "agent/os/libc.h"
#include "agent/samplers/python_gil.h"
#include "agent/samplers/python_pool_hooks.h"

enum {
    SMALLEST_ARENA = 256 << 10, /* Frames come in smaller chunks from the same allocator. */
    /* A process is more than a short script after either. Python starts with about 1,000 faults. */
    BUSY_US = 100000,
    BUSY_FAULTS = 2000,
    CALL_ROOM = 8192,
};

enum { DOMAIN_RAW, DOMAIN_MEMORY, DOMAIN_OBJECTS, DOMAIN_COUNT };
enum { POOLS_UNKNOWN, POOLS_AWAITED, POOLS_BEING_READ, POOLS_SETTLED };

/* PyObjectArenaAllocator. */
struct python_arenas {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *arena, size_t size);
};

typedef void allocator_call(int domain, struct python_allocator *allocator);
typedef void arenas_call(struct python_arenas *arenas);

static struct python_arenas own_arenas;
static _Atomic int stage;

static void *allocate_arena(void *context, size_t size)
{
    if (size >= SMALLEST_ARENA)
        pool_hooks_resume();
    return own_arenas.allocate(context, size);
}

static bool watch_arenas(void)
{
    arenas_call *get = (arenas_call *)python_first_export("PyObject_GetArenaAllocator");
    arenas_call *set = (arenas_call *)python_first_export("PyObject_SetArenaAllocator");
    if (get == NULL || set == NULL)
        return false;
    get(&own_arenas);
    set(&(struct python_arenas){own_arenas.context, allocate_arena, own_arenas.release});
    return true;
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
static int look_at_allocators(struct recording *recording, const struct python_interpreter *python,
                              bool installs)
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
    struct python_allocator hooks = pool_hooks_wrap(objects);
    set(DOMAIN_MEMORY, &hooks);
    set(DOMAIN_OBJECTS, &hooks);
    if (watch_arenas())
        pool_hooks_find(python->layout->minor >= 12 ? python->runtime : python->data);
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
    if (seen == POOLS_SETTLED && context != NULL && python_first() != NULL)
        pool_hooks_tick(recording);
    const struct python_interpreter *python = seen < POOLS_BEING_READ ? python_first() : NULL;
    if (python == NULL || rates.heap_rate == 0 || recording->skips_runtimes ||
        !(context != NULL ? runs_bytecode(python, context) : *libc_is_alone || gil_is_held()) ||
        !stack_has_room((uintptr_t)&seen, CALL_ROOM) || *(const uintptr_t *)python->finalizing != 0)
        return;
    bool installs = is_busy();
    if ((installs || seen == POOLS_UNKNOWN) &&
        atomic_compare_exchange_strong(&stage, &seen, POOLS_BEING_READ))
        stage = look_at_allocators(recording, python, installs);
}
