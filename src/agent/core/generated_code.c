/* Signal-safe. */
#include "agent/core/generated_code.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>

#include "agent/os/kernel_clock.h"
#include "agent/os/kernel_memory.h"
#include "agent/os/libc.h"
#include "agent/os/text.h"
#include "agent/unwind/registered.h"
#include "wire/generated.h"

enum { SENT_COUNT = 1 << 15, MOMENT_NS = 500000 };

bool generated_code_is_skipped;

/* Mapped when it is first needed. */
static struct generated_state {
    struct generated_runtimes runtimes;
    _Atomic uint64_t sent[SENT_COUNT]; /* Ids, each mixed with the recording it was sent to. */
    _Atomic int64_t moment_ns;
    _Atomic uint32_t moment_epoch, unreadable_epoch;
    struct {
        _Atomic long parent;
        _Atomic int64_t time_ns, map_size;
    } last_fork;
} * _Atomic state;

static struct stack_capture *capture_of(struct generated_walk *walk)
{
    return (struct stack_capture *)((char *)walk - offsetof(struct stack_capture, generated));
}

static bool has_state(void)
{
    struct generated_state *none = NULL, *mapped = state ? NULL : kernel_map(sizeof *mapped);
    if (mapped != NULL && !atomic_compare_exchange_strong(&state, &none, mapped))
        KERNEL(munmap, mapped, sizeof *mapped);
    return state != NULL;
}

/* `head.data` is then `first` and `second`. */
static bool send_record(struct stack_capture *capture, const struct wire_generated *head,
                        const void *first, size_t first_size, const void *second,
                        size_t second_size)
{
    size_t size = sizeof *head + first_size + second_size;
    struct wire_generated *record = record_claim(capture->recording, size, capture->priority);
    if (record == NULL)
        return false;
    *record = *head;
    memcpy(record->data, first, first_size);
    memcpy((char *)record->data + first_size, second, second_size);
    record_commit(capture->recording, record, size, WIRE_GENERATED, this_thread.tid);
    return true;
}

static bool begin(struct generated_walk *walk)
{
    if (generated_code_is_skipped || memory_copy_is_refused() || !has_state())
        return false;
    struct stack_capture *capture = capture_of(walk);
    walk->runtimes = &state->runtimes;
    walk->loader = (uintptr_t)libc_loader();
    walk->now_ns = kernel_now();
    walk->is_own = true;
    walk->is_late = false;
    generated_add_descriptor(walk->runtimes, capture->recording->segment.header->gdb_descriptor);
    if (generated_is_unreadable(walk->runtimes) &&
        state->unreadable_epoch != capture->recording->epoch &&
        send_record(capture, &(struct wire_generated){.kind = WIRE_CODE_UNREADABLE}, "", 0, "", 0))
        state->unreadable_epoch = capture->recording->epoch;
    return true;
}

static bool copy(struct generated_walk *walk, uintptr_t address, void *out, size_t size)
{
    (void)walk;
    return !memory_copy_is_refused() && memory_copy(out, address, size);
}

static uint64_t tag_of(struct generated_walk *walk, uint64_t id)
{
    const struct recording *recording = capture_of(walk)->recording;
    return id ^ hash64((uint64_t)recording->segment.header->stack_epoch << 32 | recording->epoch);
}

static bool knows(struct generated_walk *walk, uint64_t id)
{
    return state->sent[id % SENT_COUNT] == tag_of(walk, id);
}

static void note_sent(struct generated_walk *walk, uint64_t id, bool is_sent)
{
    if (is_sent)
        state->sent[id % SENT_COUNT] = tag_of(walk, id);
    capture_of(walk)->lost_object |= !is_sent;
}

static void define_function(struct generated_walk *walk, uint64_t id,
                            const struct generated_function *function)
{
    struct wire_generated head = {.id = id, .kind = WIRE_CODE_FUNCTION, function->start_line};
    note_sent(walk, id,
              send_record(capture_of(walk), &head, function->name.bytes, function->name.length + 1,
                          function->file.bytes, function->file.length + 1));
}

static void define_site(struct generated_walk *walk, uint64_t id,
                        const struct generated_call *calls, size_t count)
{
    struct wire_generated head = {.id = id, .kind = WIRE_CODE_SITE};
    struct stack_capture *capture = capture_of(walk);
    note_sent(walk, id,
              !capture->lost_object &&
                  send_record(capture, &head, calls, count * sizeof *calls, "", 0));
}

const struct generated_host generated_code_host = {
    begin, copy, knows, define_function, define_site, .find_registered = registered_find,
};

/* -1 if a sandbox does not let it be seen. */
static int64_t perf_map_size(long pid)
{
    char path[32];
    struct line line = line_start(path, sizeof path);
    line_add(&line, "/tmp/perf-");
    line_add_number(&line, (uint64_t)pid);
    line_add(&line, ".map");
    struct stat status;
    long result = KERNEL(newfstatat, AT_FDCWD, path, &status, AT_SYMLINK_NOFOLLOW);
    return result == 0 ? status.st_size : result == -ENOENT ? 0 : -1;
}

uint64_t generated_code_moment(struct stack_capture *capture)
{
    if (generated_code_is_skipped || !has_state())
        return 0;
    int64_t now_ns = kernel_now();
    bool is_first = state->moment_epoch != capture->recording->epoch;
    /* Waits and allocations may come too fast for a look at the file each. */
    if (!is_first && capture->priority != PRIORITY_VITAL && now_ns - state->moment_ns < MOMENT_NS)
        return (uint64_t)state->moment_ns;
    long pid = KERNEL(getpid), parent = state->last_fork.parent;
    bool is_fork = parent != 0 && parent != pid;
    struct wire_code_moment moment = {perf_map_size(pid), is_fork ? state->last_fork.time_ns : 0,
                                      is_fork ? state->last_fork.map_size : -1};
    if (!send_record(capture, &(struct wire_generated){now_ns, .kind = WIRE_CODE_MOMENT}, &moment,
                     sizeof moment, "", 0)) {
        capture->lost_object = true;
        return 0;
    }
    state->moment_ns = now_ns;
    state->moment_epoch = capture->recording->epoch;
    /* The collector should find the process's files before that ends. */
    if (is_first)
        recording_ring_doorbell(capture->recording);
    return (uint64_t)now_ns;
}

void generated_code_before_fork(void)
{
    if (state == NULL || state->moment_ns == 0)
        return;
    state->last_fork.parent = KERNEL(getpid);
    state->last_fork.time_ns = kernel_now();
    state->last_fork.map_size = perf_map_size(state->last_fork.parent);
}
