#include "lockfree/harness.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/core/quick_clock.h"
#include "agent/core/signals.h"
#include "agent/core/slots.h"
#include "agent/core/stacks.h"
#include "agent/core/tracing.h"
#include "agent/os/hash.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/kernel_memory.h"
#include "agent/samplers/wait.h"

enum { FILLER = WIRE_TYPE_COUNT, LEAST_INTERRUPTS = 500, INTERRUPT_GAP_NS = 50000 };

__thread struct agent_thread this_thread = {.slot = &spare_slot};
__thread uint64_t test_stack;
struct recording test_recording;
_Atomic int64_t test_clock_ns = 1;
_Atomic size_t mapped_bytes;

void *real_map(size_t size) __asm__("__real_kernel_map");
void *counted_map(size_t size) __asm__("__wrap_kernel_map");

void *counted_map(size_t size)
{
    mapped_bytes += size;
    return real_map(size);
}

void thread_register(struct recording *joined)
{
    this_thread.epoch = joined->epoch;
}

struct wire_origin thread_origin(struct recording *current, int64_t time_ns, uint64_t stack)
{
    return (struct wire_origin){time_ns, stack, labels_define(current, this_thread.labels.set), 0};
}

int64_t quick_clock_set(void)
{
    return test_clock_ns;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
uint64_t stack_here(struct recording *current, enum priority priority)
{
    return test_stack;
}

void stack_define_object_at(struct recording *current, uintptr_t address)
{
}
void signals_note_free(uintptr_t block)
{
}
void tracing_wake(struct recording *current, int64_t time_ns, uint64_t object,
                  enum wire_reason reason, uint32_t count)
{
}
void wait_abandon(struct timed_wait *wait)
{
}

void wait_begin(struct timed_wait *wait, enum wire_reason reason, uint64_t object, uint32_t owner,
                const uint64_t *frame)
{
    *wait = (struct timed_wait){.epoch = test_recording.epoch,
                                .reason = reason,
                                .start_ns = test_clock_ns,
                                .object = object};
}

void wait_end(struct timed_wait *wait, bool timed_out)
{
    wait->end_ns = test_clock_ns;
}

static int read_test_clock(clockid_t clock, struct timespec *now)
{
    *now = (struct timespec){.tv_nsec = test_clock_ns};
    return 0;
}
/* NOLINTEND(misc-unused-parameters) */
#pragma GCC diagnostic pop

void require_failed(const char *file, int line, const char *condition)
{
    dprintf(STDERR_FILENO, "%s:%d: not true: %s\n", file, line, condition);
    _exit(1);
}

void start_recording(void)
{
    struct wire_layout layout = {SLOT_COUNT, 4 * WIRE_MAX_RECORD_WORDS};
    test_recording.epoch++;
    test_recording.segment = wire_segment_view(kernel_map(wire_segment_size(layout)), layout);
    recording_page.current = &test_recording;
}

void run_isolated(void (*body)(void))
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        /* cmocka's handlers would go on to the next test in here. */
        signal(SIGSEGV, SIG_DFL);
        signal(SIGBUS, SIG_DFL);
        kernel_fast_clock = read_test_clock;
        start_recording();
        body();
        exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

size_t drain(void (*take)(const struct wire_record *))
{
    static struct wire_record record;
    struct wire_ring *ring = &test_recording.segment.ring;
    enum wire_read result;
    size_t count = 0;
    REQUIRE(wire_ring_begin(ring));
    while ((result = wire_ring_read(ring, &record)) == WIRE_READ_RECORD) {
        if (record.type != FILLER) {
            take(&record);
            count++;
        }
    }
    REQUIRE(result != WIRE_READ_CORRUPT);
    wire_ring_release(ring);
    return count;
}

void fill_ring(void)
{
    for (void *body; (body = record_claim(&test_recording, 0, PRIORITY_VITAL)) != NULL;)
        wire_ring_commit(body, 0, FILLER, 0);
}

static struct {
    void (*step)(int), (*interrupt)(int);
    int steps;
    _Atomic int started, finished;
} job;

static __thread int thread_index;
static __thread _Atomic int interrupts;
static __thread timer_t timer;

/* Set again after each signal, so that a slow handler leaves the thread time to run. */
static void set_timer(void)
{
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = INTERRUPT_GAP_NS}, NULL);
}

static void on_signal(__attribute__((unused)) int number)
{
    job.interrupt(thread_index);
    if (++interrupts < LEAST_INTERRUPTS)
        set_timer();
}

static void *work(__attribute__((unused)) void *argument)
{
    thread_index = job.started++;
    this_thread.tid = (uint32_t)thread_index + 1;
    this_thread.random = hash64(this_thread.tid);
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = gettid()};
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    if (job.interrupt != NULL)
        set_timer();
    for (int i = 0; i < job.steps || (job.interrupt != NULL && interrupts < LEAST_INTERRUPTS); i++)
        job.step(thread_index);
    timer_delete(timer);
    job.finished++;
    return NULL;
}

void run_threads(void (*step)(int), int steps, void (*interrupt)(int),
                 void (*take)(const struct wire_record *))
{
    job = (__typeof__(job)){.step = step, .interrupt = interrupt, .steps = steps};
    signal(SIGUSR1, on_signal);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&threads[i], NULL, work, NULL) == 0);
    while (job.finished < THREADS)
        if (drain(take) == 0)
            nanosleep(&(struct timespec){.tv_nsec = INTERRUPT_GAP_NS}, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    drain(take);
}
