/* What wrappers cannot see: the program's own allocators, locks and counted resources. */
#include <errno.h>
#include <string.h>

#include "agent/api/public.h"
#include "agent/core/stacks.h"
#include "agent/os/hash.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/text.h"
#include "agent/samplers/contention.h"
#include "agent/samplers/heap.h"
#include "agent/start/failure.h"
#include "tables/kinds.h"

static uint64_t custom_key(const void *block)
{
    return WIRE_KEY_CUSTOM | ((uintptr_t)block & SAMPLED_BLOCKS_ADDRESS_MASK);
}

void sonde_alloc(const void *block, size_t size)
{
    if (block != NULL && !heap_passes(size))
        heap_record(custom_key(block), size, heap_decide(size));
}

void sonde_free(const void *block)
{
    heap_release(custom_key(block));
}

static __thread struct {
    struct lock_wait waiter;
    struct lock_release release;
    bool is_waiting, is_releasing;
} custom;

static void end_wait(enum lock_outcome outcome)
{
    if (custom.is_waiting)
        contention_wait_end(&custom.waiter, outcome);
    custom.is_waiting = false;
}

void sonde_lock_wait_begin(const volatile void *lock)
{
    end_wait(LOCK_TIMED_OUT);
    if (lock == NULL)
        return;
    contention_wait_begin(&custom.waiter, WIRE_ON_CUSTOM, lock, 0, WRAPPER_FRAME);
    custom.is_waiting = true;
}

void sonde_lock_wait_end(int acquired)
{
    end_wait(acquired ? LOCK_ACQUIRED : LOCK_TIMED_OUT);
}

void sonde_lock_release_begin(const volatile void *lock)
{
    custom.is_releasing = lock != NULL && contention_find(lock) >= 0;
    if (custom.is_releasing)
        contention_release_begin(&custom.release, WIRE_ON_CUSTOM, lock, 1);
}

void sonde_lock_release_end(void)
{
    if (custom.is_releasing)
        contention_release_end(&custom.release);
    custom.is_releasing = false;
}

static bool is_resource_name(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    return length > 0 && length < 64 && name[length] == '\0' && !kind_name_is_taken(name);
}

static uint64_t resource_key(const char *name, uint64_t handle)
{
    uint64_t hash = hash64(text_hash(0, name, strlen(name)) ^ handle);
    return WIRE_KEY_RESOURCE | (hash & SAMPLED_BLOCKS_ADDRESS_MASK);
}

static bool send_resource(struct recording *recording, const char *name, uint64_t key,
                          int64_t amount)
{
    uint64_t stack = stack_here(recording, PRIORITY_HEAP);
    struct wire_origin origin = thread_origin(recording, kernel_now(), stack);
    if (!sampled_blocks_add(recording, key))
        return false;
    size_t name_size = strlen(name) + 1, size = sizeof(struct wire_resource) + name_size;
    struct wire_resource *record = record_claim(recording, size, PRIORITY_HEAP);
    if (record == NULL) {
        sampled_blocks_undo_add(key);
        return false;
    }
    *record = (struct wire_resource){.origin = origin, .key = key, .amount = amount};
    memcpy(record->name, name, name_size);
    record_commit(recording, record, size, WIRE_RESOURCE, this_thread.tid);
    return true;
}

int sonde_resource_add(const char *name, uint64_t handle, int64_t amount)
{
    if (name == NULL || !is_resource_name(name))
        return failure_result(
            FAIL(EINVAL, "\"", name != NULL ? name : "", "\" cannot name a profile: ",
                 "use up to 63 of a-z, 0-9 and _, and no built-in profile's name"));
    struct recording *recording = thread_recording();
    if (recording == NULL)
        return 0;
    uint64_t key = resource_key(name, handle);
    if (!send_resource(recording, name, key, amount))
        recording_lose(recording, WIRE_LOST_ALLOCS, 1);
    return 0;
}

void sonde_resource_remove(const char *name, uint64_t handle)
{
    if (name != NULL)
        heap_release(resource_key(name, handle));
}
