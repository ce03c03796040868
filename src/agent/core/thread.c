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
#include "agent/os/dispatch.h"

extern void *__libc_stack_end;

__thread struct self self = {.slot = &spare_slot, .sampling_signal = FIRST_SAMPLING_SIGNAL};

/* glibc keeps the values of this many keys without allocating. */
enum { PREALLOCATED_KEYS = 32 };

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
    self.name_version = name_version;
    if (KERNEL(prctl, PR_GET_NAME, record.name) != 0 ||
        memcmp(record.name, self.name, sizeof self.name) == 0)
        return;
    if (record_send(recording, WIRE_THREAD_NAME, self.tid, &record, sizeof record, PRIORITY_VITAL))
        memcpy(self.name, record.name, sizeof self.name);
    else
        self.name_version = 0;
}

struct wire_origin thread_origin(struct recording *recording, int64_t time_ns, uint64_t stack)
{
    if (UNLIKELY(self.name_version != atomic_load_explicit(&name_version, memory_order_relaxed)))
        thread_check_name(recording);
    return (struct wire_origin){.time_ns = time_ns,
                                .stack = stack,
                                .labels = labels_announce(recording, self.labels.set),
                                .fiber = self.fiber_serial};
}

static void fill_slot(struct recording *recording, uint64_t routine)
{
    struct wire_slot *slot = slot_take(recording, WIRE_SLOT_THREAD, self.serial);
    slot->tid = self.tid;
    slot->handle = pthread_self();
    slot->created_ns = self.created_ns;
    slot->routine = routine;
    slot->labels = labels_announce(recording, self.labels.set);
    slot->fiber = self.fiber_serial;
    if (self.routine != 0 && self.workspace != NULL) {
        const struct thread_launch *launch = &self.workspace->launch;
        slot->creator_tid = launch->creator_tid;
        slot->creator_stack = launch->epoch == recording->epoch ? launch->creator_stack : 0;
    }
    slot_close(slot);
    self.slot = slot;
}

void thread_join(struct recording *recording)
{
    thread_adopt(NULL);
    /* A signal may have come at any point so far, and its handler joined. */
    if (self.phase == THREAD_STARTING ||
        __atomic_exchange_n(&self.epoch, recording->epoch, __ATOMIC_RELAXED) == recording->epoch)
        return;
    self.slot = &spare_slot;
    self_fence();
    self.parent_stack = 0;
    self.sync_ns = self.io_ns = self.sleep_ns = 0;
    self.switches_are_stale = true;
    memset(self.name, 0, sizeof self.name);
    if (self.phase == THREAD_LIVE) {
        timer_update(recording);
        struct wire_thread_start record = {.time_ns = kernel_now(),
                                           .routine = stack_of_function(recording, self.routine),
                                           .serial = self.serial};
        fill_slot(recording, record.routine);
        if (self.created_ns >= recording->start_ns &&
            !record_send(recording, WIRE_THREAD_START, self.tid, &record, sizeof record,
                         PRIORITY_VITAL))
            recording_lose(recording, WIRE_LOST_OTHER, 1);
        if (recording_traces(recording) &&
            (self.routine == 0 || self.created_ns < recording->start_ns))
            tracing_first_clocks(recording);
    }
    thread_check_name(recording);
}

static void identify(void)
{
    self.tid = (uint32_t)KERNEL(gettid);
    self.random = scramble((uint64_t)kernel_now()) ^ (uint64_t)self.tid << 32;
}

/* True if the caller is to set the thread up. A handler that interrupts that can send records,
 * which need the id, but does not join. */
static bool start_setting_up(void)
{
    uint8_t unseen = THREAD_UNSEEN;
    if (self.phase != unseen)
        return false;
    identify();
    return __atomic_compare_exchange_n(&self.phase, &unseen, THREAD_STARTING, false,
                                       __ATOMIC_ACQ_REL, __ATOMIC_RELAXED);
}

static void set_up(struct workspace *workspace, ucontext_t *context, bool blocks_signal)
{
    self.workspace = workspace;
    if (workspace != NULL)
        signals_offer_stack(context);
    if (has_end_key && (context == NULL || end_key < PREALLOCATED_KEYS))
        pthread_setspecific(end_key, &self);
    self_fence();
    self.phase = THREAD_LIVE;
    /* A handler's caller did not have the signal blocked, or it would not have come. */
    if (context == NULL)
        signals_open_thread(blocks_signal);
}

static struct span first_thread_stack(void)
{
    enum { MAX_TRUSTED_SIZE = 64 << 20 }; /* The kernel maps nothing else this near. */
    struct rlimit limit = {0};
    KERNEL(prlimit64, 0, RLIMIT_STACK, NULL, &limit);
    uintptr_t end = (uintptr_t)__libc_stack_end;
    /* The arguments and environment above `end` may take a quarter. */
    return (struct span){
        end - (limit.rlim_cur < MAX_TRUSTED_SIZE ? limit.rlim_cur : MAX_TRUSTED_SIZE) / 4 * 3, end};
}

void thread_adopt(ucontext_t *context)
{
    if (!start_setting_up())
        return;
    self.serial = slots_next_serial();
    if (self.tid == (uint32_t)KERNEL(getpid))
        self.stack = first_thread_stack();
    /* Its destructors may be running already, so this round could be the last. */
    self.destructor_rounds = self.stack.end != 0 ? 0 : PTHREAD_DESTRUCTOR_ITERATIONS - 1;
    set_up(workspace_take(), context, false);
}

/* glibc puts the thread's descriptor in the top page or two of its stack. */
static struct span launched_stack(const struct thread_launch *launch)
{
    uintptr_t end = pthread_self();
    if (launch->given_stack.end != 0)
        return span_holds(launch->given_stack, end, 0)
                   ? (struct span){launch->given_stack.start, end}
                   : (struct span){0};
    return (struct span){end - launch->stack_size + (uintptr_t)2 * ARCH_PAGE_SIZE, end};
}

void thread_begin(struct workspace *workspace)
{
    const struct thread_launch *launch = &workspace->launch;
    /* A handler, or a sanitizer's start routine, may have run first and had the thread adopted. */
    bool was_adopted = !start_setting_up();
    self.sampling_signal = launch->sampling_signal;
    self.stack = launched_stack(launch);
    self.labels = launch->labels;
    self.destructor_rounds = 0;
    if (was_adopted) {
        signals_open_thread(launch->blocks_signal);
        timer_update(recording_now());
        workspace_give_back(workspace);
        return;
    }
    self.serial = launch->serial;
    self.routine = (uintptr_t)launch->routine;
    self.created_ns = launch->created_ns;
    set_up(workspace, NULL, launch->blocks_signal);
}

static void end_thread(void *value)
{
    /* Stay for as many rounds of the host's destructors as there can be. */
    if (++self.destructor_rounds < PTHREAD_DESTRUCTOR_ITERATIONS) {
        pthread_setspecific(end_key, value);
        return;
    }

    struct recording *recording = thread_recording();
    struct wire_slot *slot = self.slot;
    if (recording != NULL) {
        thread_check_name(recording);
        tracing_end_thread(recording);
    }
    self.phase = THREAD_ENDED;
    self.slot = &spare_slot;
    self_fence();
    if (recording != NULL)
        slot_give_back(recording, slot);
    timer_leave_behind();

    struct workspace *workspace = self.workspace;
    if (workspace != NULL && signals_withdraw_stack()) {
        self.workspace = NULL;
        self_fence();
        workspace_give_back(workspace);
    }
}

void threads_start(void)
{
    has_end_key = pthread_key_create(&end_key, end_thread) == 0;
    thread_adopt(NULL);
}

void thread_after_fork(void)
{
    identify();
    timer_forget_all();
    dispatch_set((struct dispatch){0});
    self.slot = &spare_slot;
    signals_after_fork();
    self.epoch = 0;
    self.routine = 0;
}
