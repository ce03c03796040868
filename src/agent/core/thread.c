/* Signal-safe, but for threads_start. */
#include "agent/core/thread.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/core/labels.h"
#include "agent/core/signals.h"
#include "agent/core/slots.h"
#include "agent/core/stacks.h"
#include "agent/core/timer.h"
#include "agent/core/tracing.h"
#include "agent/core/unseen_time.h"
#include "agent/os/dispatch.h"
#include "agent/os/hash.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/link_map.h"
#include "agent/os/real_function.h"
#include "libc/musl_thread.h"
#include "wire/attach.h"

__thread struct agent_thread this_thread = {.slot = &spare_slot,
                                            .sampling_signal = FIRST_SAMPLING_SIGNAL};

/* glibc keeps the values of this many keys without allocating. */
enum { PREALLOCATED_KEYS = 32 };

_Atomic bool threads_are_unhooked;
static pthread_key_t end_key;
static bool has_end_key;
static _Atomic uint32_t name_version = 1;

void threads_renamed(void)
{
    name_version++;
    struct recording *recording = thread_recording();
    if (recording != NULL)
        thread_check_name(recording);
}

void thread_check_name(struct recording *recording)
{
    struct wire_thread_name record = {0};
    this_thread.name_version = name_version;
    if (KERNEL(prctl, PR_GET_NAME, record.name) != 0 ||
        memcmp(record.name, this_thread.name, sizeof this_thread.name) == 0)
        return;
    if (record_send(recording, WIRE_THREAD_NAME, this_thread.tid, &record, sizeof record,
                    PRIORITY_VITAL))
        memcpy(this_thread.name, record.name, sizeof this_thread.name);
    else
        this_thread.name_version = 0;
}

SAMPLE_PATH struct wire_origin thread_origin(struct recording *recording, int64_t time_ns,
                                             uint64_t stack)
{
    if (UNLIKELY(this_thread.name_version !=
                 atomic_load_explicit(&name_version, memory_order_relaxed)))
        thread_check_name(recording);
    return (struct wire_origin){.time_ns = time_ns,
                                .stack = stack,
                                .labels = labels_define(recording, this_thread.labels.set),
                                .fiber = this_thread.fiber_serial};
}

static void fill_slot(struct recording *recording, uint64_t routine)
{
    struct wire_slot *slot = slot_take(recording, WIRE_SLOT_THREAD, this_thread.serial);
    slot->tid = this_thread.tid;
    slot->handle = pthread_self();
    slot->created_ns = this_thread.created_ns;
    slot->routine = routine;
    slot->labels = labels_define(recording, this_thread.labels.set);
    slot->fiber = this_thread.fiber_serial;
    if (this_thread.routine != 0 && this_thread.scratch != NULL) {
        const struct thread_launch *launch = &this_thread.scratch->launch;
        slot->creator_tid = launch->creator_tid;
        slot->creator_stack = launch->epoch == recording->epoch ? launch->creator_stack : 0;
    }
    slot_close(slot);
    this_thread.slot = slot;
}

void thread_register(struct recording *recording)
{
    thread_adopt(NULL);
    /* A signal may have come at any point so far, and its handler registered the thread. */
    if (this_thread.phase == THREAD_STARTING ||
        __atomic_exchange_n(&this_thread.epoch, recording->epoch, __ATOMIC_RELAXED) ==
            recording->epoch)
        return;
    this_thread.slot = &spare_slot;
    signal_fence();
    this_thread.parent_stack = 0;
    this_thread.sync_ns = this_thread.io_ns = this_thread.sleep_ns = 0;
    this_thread.switches_are_stale = true;
    memset(this_thread.name, 0, sizeof this_thread.name);
    if (this_thread.phase == THREAD_LIVE) {
        if (link_map_is_attached()) /* It may have forked since it was last attached to. */
            this_thread.tid = (uint32_t)KERNEL(gettid);
        signals_join_thread();
        timer_update(recording);
        struct wire_thread_start record = {.time_ns = kernel_now(),
                                           .routine =
                                               stack_of_function(recording, this_thread.routine),
                                           .serial = this_thread.serial};
        fill_slot(recording, record.routine);
        if (this_thread.created_ns >= recording->start_ns &&
            !record_send(recording, WIRE_THREAD_START, this_thread.tid, &record, sizeof record,
                         PRIORITY_VITAL))
            recording_lose(recording, WIRE_LOST_OTHER, 1);
        if (recording_traces(recording) &&
            (this_thread.routine == 0 || this_thread.created_ns < recording->start_ns))
            tracing_first_clocks(recording);
    }
    thread_check_name(recording);
}

static void identify(void)
{
    this_thread.tid = (uint32_t)KERNEL(gettid);
    this_thread.random = hash64((uint64_t)kernel_now()) ^ (uint64_t)this_thread.tid << 32;
}

/* True if the caller is to set the thread up. A handler that interrupts that can send records,
 * which need the id, but does not register it. */
static bool start_setting_up(void)
{
    uint8_t unseen = THREAD_UNSEEN;
    if (this_thread.phase != unseen)
        return false;
    identify();
    return __atomic_compare_exchange_n(&this_thread.phase, &unseen, THREAD_STARTING, false,
                                       __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

static void set_up(struct thread_scratch *scratch, ucontext_t *context, bool blocks_signal)
{
    bool is_interrupted = context != NULL || this_thread.interrupted_mask != NULL;
    /* One that attaching has found has its signals seen to as it registers. */
    bool opens_now = !link_map_is_attached() || this_thread.routine != 0;
    this_thread.scratch = scratch;
    if (scratch != NULL && opens_now)
        signals_offer_stack(context);
    if (has_end_key && (!is_interrupted || end_key < PREALLOCATED_KEYS))
        REAL(pthread_setspecific)(end_key, &this_thread);
    signal_fence();
    this_thread.phase = THREAD_LIVE;
    /* A handler's caller did not have the signal blocked, or it would not have come. */
    if (context == NULL && opens_now)
        signals_open_thread(blocks_signal);
}

static struct span first_thread_stack(void)
{
    enum { MAX_TRUSTED_SIZE = 64 << 20 }; /* The kernel maps nothing else this near. */
    struct rlimit limit = {0};
    KERNEL(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    uintptr_t end = (uintptr_t)libc_first_stack();
    /* The arguments and environment above `end` may take a quarter. */
    return (struct span){
        end - (limit.rlim_cur < MAX_TRUSTED_SIZE ? limit.rlim_cur : MAX_TRUSTED_SIZE) / 4 * 3, end};
}

void thread_adopt(ucontext_t *context)
{
    if (!start_setting_up())
        return;
    this_thread.serial = slots_next_serial();
    uintptr_t descriptor = pthread_self();
    uintptr_t start = !link_map_is_attached() ? 0
                      : libc_is_musl() ? musl_stack_start((const uint64_t *)descriptor, descriptor)
                                       : wire_stack_start((const uint64_t *)descriptor, descriptor);
    if (start != 0)
        this_thread.stack = (struct span){start, descriptor};
    else if (this_thread.tid == (uint32_t)KERNEL(getpid))
        this_thread.stack = first_thread_stack();
    /* Its destructors may be running already, so this round could be the last. */
    this_thread.destructor_rounds =
        this_thread.stack.end != 0 ? 0 : PTHREAD_DESTRUCTOR_ITERATIONS - 1;
    set_up(scratch_take(), context, false);
}

/* libc puts the thread's descriptor in the top page or two of its stack, unless thread-local
 * storage, of any size, comes first. musl keeps it out of a small stack of the program's. */
static struct span launched_stack(const struct thread_launch *launch)
{
    uintptr_t end = pthread_self();
    if (launch->given_stack.end != 0)
        return span_holds(launch->given_stack, end, 0)
                   ? (struct span){launch->given_stack.start, end}
               : libc_is_musl() ? launch->given_stack
                                : (struct span){0};
    if (ARCH_STORAGE_IS_ABOVE_THREAD) {
        const uint64_t *descriptor = (const uint64_t *)end;
        uintptr_t start = libc_is_musl()
                              ? musl_stack_start(descriptor, end)
                              : wire_stack_start_within(descriptor, end, launch->stack_size);
        return start != 0 ? (struct span){start, end} : (struct span){0};
    }
    return (struct span){end - launch->stack_size + (uintptr_t)2 * ARCH_SMALLEST_PAGE, end};
}

void thread_begin(struct thread_scratch *scratch)
{
    const struct thread_launch *launch = &scratch->launch;
    /* A handler, or a sanitizer's start routine, may have run first and had the thread adopted. */
    bool was_adopted = !start_setting_up();
    this_thread.sampling_signal = launch->sampling_signal;
    this_thread.stack = launched_stack(launch);
    this_thread.labels = launch->labels;
    this_thread.destructor_rounds = 0;
    if (was_adopted) {
        signals_open_thread(launch->blocks_signal);
        timer_update(recording_now());
        scratch_give_back(scratch);
        return;
    }
    this_thread.serial = launch->serial;
    this_thread.routine = (uintptr_t)launch->routine;
    this_thread.created_ns = launch->created_ns;
    set_up(scratch, NULL, launch->blocks_signal);
}

static void end_thread(void *value)
{
    /* Stay for as many rounds of the host's destructors as there can be. */
    if (++this_thread.destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS) {
        REAL(pthread_setspecific)(end_key, value);
        return;
    }

    struct recording *recording = thread_recording();
    struct wire_slot *slot = this_thread.slot;
    if (recording != NULL) {
        thread_check_name(recording);
        unseen_time_send(recording);
        tracing_end_thread(recording);
    }
    this_thread.phase = THREAD_ENDED;
    this_thread.slot = &spare_slot;
    signal_fence();
    if (recording != NULL)
        slot_give_back(recording, slot);
    timer_end_thread();
    signals_end_thread();

    struct thread_scratch *scratch = this_thread.scratch;
    if (scratch != NULL && !threads_are_unhooked && signals_withdraw_stack()) {
        this_thread.scratch = NULL;
        signal_fence();
        scratch_give_back(scratch);
    }
}

void threads_start(void)
{
    has_end_key =
        REAL(pthread_key_create) != NULL && REAL(pthread_key_create)(&end_key, end_thread) == 0;
    if (!link_map_is_attached())
        thread_adopt(NULL);
}

/* Each libc has its own destructors, but all keep a thread's values in the same place. */
void threads_end_through(__typeof__(pthread_key_create) *create,
                         __typeof__(pthread_key_delete) *remove)
{
    pthread_key_t keys[PREALLOCATED_KEYS];
    int count = 0;
    while (has_end_key && create != NULL && remove != NULL && count < PREALLOCATED_KEYS &&
           (count == 0 || keys[count - 1] < end_key) && create(&keys[count], end_thread) == 0)
        count++;
    while (count-- > 0)
        if (keys[count] != end_key)
            remove(keys[count]);
}

void thread_forget(void)
{
    struct thread_scratch *scratch = this_thread.scratch;
    if (this_thread.phase != THREAD_LIVE || this_thread.is_unwinding)
        return;
    this_thread.scratch = NULL;
    this_thread.routine = 0;
    this_thread.phase = THREAD_UNSEEN;
    scratch_give_back(scratch);
}

void thread_after_fork(void)
{
    if (!threads_are_unhooked)
        identify();
    timer_forget_all();
    dispatch_set((struct dispatch){0});
    this_thread.slot = &spare_slot;
    signals_after_fork();
    this_thread.epoch = 0;
    this_thread.routine = 0;
}
