/* harness.h: a recording with a small ring and a clock that the test moves, for the agent's
 * lock-free code. It stands in for threads' set-up, the unwinder and the wait sampler.
 * Signal-safe, but for the functions that start or run something. */
#ifndef SONDE_TESTS_LOCKFREE_HARNESS_H
#define SONDE_TESTS_LOCKFREE_HARNESS_H

#include "agent/core/thread.h"
#include "agent/os/kernel_memory.h"
#include "unit.h"

enum { THREADS = 4, SLOT_COUNT = 256 };

extern struct recording test_recording;
extern _Atomic int64_t test_clock_ns;
extern _Atomic size_t mapped_bytes;  /* All that kernel_map was asked for. */
extern __thread uint64_t test_stack; /* What stack_here returns. */

/* As assert_true, for any thread or handler. */
#define REQUIRE(condition) ((condition) ? (void)0 : require_failed(__FILE__, __LINE__, #condition))
_Noreturn void require_failed(const char *file, int line, const char *condition);

/* Begins a new, empty recording. */
void start_recording(void);

/* Runs a test's body in a child, since the agent's tables cannot be emptied. */
#define ISOLATED_TEST(name)                                                                        \
    static void name##_body(void);                                                                 \
    TEST(name)                                                                                     \
    {                                                                                              \
        run_isolated(name##_body);                                                                 \
    }                                                                                              \
    static void name##_body(void)
void run_isolated(void (*body)(void));

/* Gives each finished record to `take`, and returns their number. */
size_t drain(void (*take)(const struct wire_record *));

/* Leaves no room for a record of any priority. drain passes over what this puts there. */
void fill_ring(void);

/* Calls `step` with 0 to THREADS - 1 on as many threads, at least `steps` times each, and drains
 * meanwhile. Unless `interrupt` is NULL, a signal handler calls it many times on those threads. */
void run_threads(void (*step)(int), int steps, void (*interrupt)(int),
                 void (*take)(const struct wire_record *));

#endif
