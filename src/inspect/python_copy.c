/* Signal-safe. */
#include "inspect/python_copy.h"

#include <string.h>
#include <sys/uio.h>

#include "base/hash.h"

static bool read_process(void *source, uintptr_t address, void *out, size_t size)
{
    struct iovec to = {out, size}, from = {(void *)address, size};
    return process_vm_readv(*(const pid_t *)source, &to, 1, &from, 1, 0) == (ssize_t)size;
}

struct python_reader python_remote_reader(pid_t *tid)
{
    return (struct python_reader){read_process, tid};
}

pid_t python_thread_id(const struct python_reader *reader, uintptr_t handle)
{
    uint64_t head[ARCH_MUSL_THREAD_ID / sizeof(uint64_t) + 1];
    pid_t tid = 0;
    if (!python_read(reader, handle, head, sizeof head))
        return 0;
    if (!arch_is_glibc_thread(head, handle))
        return python_int_at((const uint8_t *)head, ARCH_MUSL_THREAD_ID);
    return python_read(reader, handle + ARCH_GLIBC_THREAD_ID, &tid, sizeof tid) ? tid : 0;
}

static const uint8_t *find_block(struct python_copy *copy, uintptr_t start, bool may_add)
{
    enum { PLACES = sizeof copy->places / sizeof *copy->places };
    size_t place = hash_mix(0, start) % PLACES;
    for (; copy->places[place] != 0; place = (place + 1) % PLACES)
        if (copy->starts[copy->places[place] - 1] == start)
            return copy->blocks[copy->places[place] - 1];
    if (!may_add || copy->count == PYTHON_MOST_BLOCKS ||
        !read_process(&copy->tid, start, copy->blocks[copy->count], PYTHON_BLOCK_SIZE))
        return NULL;
    copy->starts[copy->count] = start;
    copy->places[place] = (uint16_t)++copy->count;
    return copy->blocks[copy->count - 1];
}

static bool read_blocks(struct python_copy *copy, uintptr_t address, uint8_t *out, size_t size,
                        bool may_add)
{
    for (size_t done = 0, part; done < size; done += part) {
        size_t skipped = (address + done) % PYTHON_BLOCK_SIZE;
        const uint8_t *block = find_block(copy, address + done - skipped, may_add);
        if (block == NULL)
            return false;
        part =
            size - done < PYTHON_BLOCK_SIZE - skipped ? size - done : PYTHON_BLOCK_SIZE - skipped;
        memcpy(out + done, block + skipped, part);
    }
    return true;
}

static bool read_and_keep(void *copy, uintptr_t address, void *out, size_t size)
{
    return read_blocks(copy, address, out, size, true);
}

static bool read_kept(void *copy, uintptr_t address, void *out, size_t size)
{
    return read_blocks(copy, address, out, size, false);
}

static uint64_t ignore_frame(void *context, const struct python_frame *frame)
{
    (void)context;
    (void)frame;
    return 1;
}

/* A walk without native frames reads all that one with them will. A thread has a state for each
 * interpreter that it has entered, and the one with frames counts. */
static bool try_state(void *context, uintptr_t state, uintptr_t handle)
{
    static const struct unwind nothing = {.is_truncated = true};
    struct python_copy *copy = context;
    struct python_reader direct = python_remote_reader(&copy->tid), reader = {read_and_keep, copy};
    if (python_thread_id(&direct, handle) != copy->own_tid)
        return false;
    struct python_stack stack = {.frames = {&copy->interpreter, &reader, .careful = &reader},
                                 .native = &nothing,
                                 .add_frame = ignore_frame};
    enum python_outcome outcome = python_merge(&stack, state, handle);
    if (outcome != PYTHON_NO_FRAMES) {
        copy->state = state;
        copy->handle = handle;
    }
    return outcome == PYTHON_MERGED;
}

void python_copy_take(struct python_copy *copy)
{
    struct python_reader direct = python_remote_reader(&copy->tid);
    uintptr_t known = copy->state;
    copy->state = copy->count = 0;
    memset(copy->places, 0, sizeof copy->places);
    if (known == 0 ||
        !try_state(copy, known,
                   python_read_word(&direct, known + copy->interpreter.layout->thread_id)))
        python_visit_threads(&copy->interpreter, &direct, try_state, copy);
}

enum python_outcome python_copy_merge(struct python_copy *copy, struct python_stack *stack)
{
    struct python_reader reader = {read_kept, copy};
    stack->frames = (struct python_frame_reader){&copy->interpreter, &reader, .careful = &reader};
    enum python_outcome outcome = python_merge(stack, copy->state, copy->handle);
    stack->frames.reader = stack->frames.careful = NULL;
    return outcome;
}
