/* Starting, joining and naming threads. */
#include "agent/core/signals.h"
#include "agent/core/stacks.h"
#include "agent/hooks/protection_keys.h"
#include "agent/hooks/thread_start.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/libc.h"
#include "agent/samplers/cpu.h"
#include "agent/samplers/wait.h"
#include "agent/start/lifecycle.h"

static void *run_thread(void *scratch)
{
    struct thread_launch launch = ((struct thread_scratch *)scratch)->launch;
    protection_keys_check_stack(launch.given_stack);
    thread_begin(scratch);
    cpu_begin_thread();
    return launch.routine(launch.argument);
}

static int run_c11_thread(void *scratch)
{
    struct thread_launch launch = ((struct thread_scratch *)scratch)->launch;
    thread_begin(scratch);
    cpu_begin_thread();
    return ((thrd_start_t)(void (*)(void))launch.routine)(launch.argument);
}

static void read_attributes(struct thread_launch *launch, const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    if (attributes == NULL) {
        pthread_attr_init(&defaults);
        REAL(pthread_attr_getstacksize)(&defaults, &launch->stack_size);
        pthread_attr_destroy(&defaults);
        return;
    }

    void *stack = NULL;
    size_t size = 0;
    REAL(pthread_attr_getstacksize)(attributes, &launch->stack_size);
    REAL(pthread_attr_getstack)(attributes, &stack, &size);
    /* glibc keeps the top of a given stack, so without one the two add up to 0. */
    launch->given_stack = (struct span){(uintptr_t)stack, (uintptr_t)stack + size};
    if (libc_attributes_set_mask(attributes))
        launch->blocks_signal = false;
}

struct creation {
    struct thread_scratch *scratch; /* NULL if there is no memory: the thread starts unseen. */
    struct recording *recording;
    struct wire_thread_create record;
};

static void prepare(struct creation *creation, void *(*routine)(void *), void *argument,
                    const pthread_attr_t *attributes)
{
    agent_start();
    struct recording *recording = thread_recording();
    *creation = (struct creation){scratch_take(), recording, {.serial = slots_next_serial()}};
    if (recording != NULL) {
        creation->record.routine = stack_of_function(recording, (uintptr_t)routine);
        creation->record.origin =
            thread_origin(recording, 0, stack_here(recording, PRIORITY_VITAL));
    }
    creation->record.origin.time_ns = kernel_now();
    if (creation->scratch == NULL)
        return;
    creation->scratch->launch =
        (struct thread_launch){.routine = routine,
                               .argument = argument,
                               .sampling_signal = this_thread.sampling_signal,
                               .blocks_signal = signals_is_blocked(),
                               .serial = creation->record.serial,
                               .creator_tid = this_thread.tid,
                               .epoch = this_thread.epoch,
                               .labels = this_thread.labels,
                               .created_ns = creation->record.origin.time_ns,
                               .creator_stack = creation->record.origin.stack};
    read_attributes(&creation->scratch->launch, attributes);
}

static void finish(const struct creation *creation, bool was_created)
{
    struct recording *recording = creation->recording;
    if (!was_created)
        scratch_give_back(creation->scratch);
    if (!was_created || recording == NULL)
        return;
    record_sample(recording, KIND_THREADCREATE, this_thread.tid, creation->record.origin, 1, 1);
    if (recording_traces(recording) &&
        !record_send(recording, WIRE_THREAD_CREATE, this_thread.tid, &creation->record,
                     sizeof creation->record, PRIORITY_VITAL))
        recording_lose(recording, WIRE_LOST_TRACE, 1);
}

int thread_start_with(__typeof__(pthread_create) *create, pthread_t *thread,
                      const pthread_attr_t *attributes, void *(*routine)(void *), void *argument)
{
    /* A wrapper has been passed already. thrd_create marks its call with attributes of -1. */
    if (routine == run_thread || (intptr_t)attributes == -1)
        return create(thread, attributes, routine, argument);
    struct creation creation;
    prepare(&creation, routine, argument, attributes);
    int error = creation.scratch != NULL ? create(thread, attributes, run_thread, creation.scratch)
                                         : create(thread, attributes, routine, argument);
    finish(&creation, error == 0);
    return error;
}

int wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                        void *(*routine)(void *), void *argument)
{
    return thread_start_with(REAL(pthread_create), thread, attributes, routine, argument);
}

int wrap_thrd_create(thrd_t *thread, thrd_start_t routine, void *argument)
{
    struct creation creation;
    prepare(&creation, (void *(*)(void *))(void (*)(void))routine, argument, NULL);
    int result = creation.scratch != NULL
                     ? REAL(thrd_create)(thread, run_c11_thread, creation.scratch)
                     : REAL(thrd_create)(thread, routine, argument);
    finish(&creation, result == thrd_success);
    return result;
}

/* Success is 0 for both families. */
#define JOINER(name, parameters, arguments, deadline)                                              \
    int wrap_##name parameters                                                                     \
    {                                                                                              \
        struct timed_wait wait;                                                                    \
        wait_begin(&wait, WIRE_ON_JOIN, thread, wait_deadline_mark(deadline), WRAPPER_FRAME);      \
        int error = CALL_REAL(name, arguments);                                                    \
        wait_end(&wait, error != 0);                                                               \
        return error;                                                                              \
    }

JOINER(pthread_join, (pthread_t thread, void **result), (thread, result), NULL)
JOINER(pthread_timedjoin_np, (pthread_t thread, void **result, const struct timespec *deadline),
       (thread, result, deadline), deadline)
JOINER(pthread_clockjoin_np,
       (pthread_t thread, void **result, clockid_t clock, const struct timespec *deadline),
       (thread, result, clock, deadline), deadline)
JOINER(thrd_join, (thrd_t thread, int *result), (thread, result), NULL)

int wrap_pthread_setname_np(pthread_t thread, const char *name)
{
    int error = REAL(pthread_setname_np)(thread, name);
    threads_renamed();
    return error;
}
