/* Unusual but valid states in which a sample may find a thread, and mistakes with timers and signal
 * stacks that a program gets away with bare. */
#include <link.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "agent/programs/measured.h"
#include "arch/arch.h"

#if defined(__x86_64__)
#include <asm/prctl.h>
#endif

static volatile sig_atomic_t received;

static __attribute__((no_stack_protector)) void count(int number)
{
    received += number != 0;
}

static inline __attribute__((always_inline)) long raw_call(long number, long a, long b)
{
    return arch_syscall(number, a, b, 0, 0, 0, 0);
}

static inline __attribute__((always_inline)) uintptr_t swap_thread_pointer(uintptr_t pointer)
{
    uintptr_t before = 0;
#if defined(__aarch64__)
    __asm__ volatile("mrs %0, tpidr_el0; msr tpidr_el0, %1"
                     : "=&r"(before)
                     : "r"(pointer)
                     : "memory");
#else
    raw_call(SYS_arch_prctl, ARCH_GET_FS, (long)&before);
    raw_call(SYS_arch_prctl, ARCH_SET_FS, (long)pointer);
#endif
    return before;
}

enum { KEYED_SIZE = 1 << 20 };

static char *map_under_key(void)
{
    int key = pkey_alloc(0, 0);
    if (key < 0)
        _exit(CANNOT_PLAY);
    char *stack = map_guarded(KEYED_SIZE);
    CHECK(pkey_mprotect(stack, KEYED_SIZE, PROT_READ | PROT_WRITE, key) == 0);
    return stack;
}

static void measure_work(void)
{
    measure(work);
}

static void fiber_under_key(void)
{
    static ucontext_t outer, inner;
    CHECK(getcontext(&inner) == 0);
    inner.uc_stack = (stack_t){.ss_sp = map_under_key(), .ss_size = KEYED_SIZE};
    inner.uc_link = &outer;
    makecontext(&inner, measure_work, 0);
    CHECK(swapcontext(&outer, &inner) == 0);
}

static void *compute(void *argument)
{
    earn_samples();
    return argument;
}

/* Any handler would kill that thread, so it has no samples. */
static void thread_under_key(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstack(&attributes, map_under_key(), KEYED_SIZE) == 0);
    CHECK(pthread_create(&thread, &attributes, compute, NULL) == 0);
    join_thread(thread);
    join_thread(start_thread(measure_in_thread, NULL));
}

static uintptr_t guest_pointer;

/* As a loader or an emulator runs its guest's code. */
static __attribute__((no_stack_protector)) void work_as_guest(void)
{
    uintptr_t own = swap_thread_pointer(guest_pointer);
    work();
    raw_call(SYS_kill, raw_call(SYS_getpid, 0, 0), SIGURG);
    CHECK(swap_thread_pointer(own) == guest_pointer);
}

static void other_thread_pointer(void)
{
    enum { SIZE = 1 << 20 };
    signal(SIGURG, count);
    measure(work_as_guest);
    char *storage = map_guarded(SIZE);
    guest_pointer = (uintptr_t)storage + SIZE / 2;
    *(uintptr_t *)guest_pointer = guest_pointer;
    measure(work_as_guest);
    *(uintptr_t *)guest_pointer = 0;
    for (size_t i = 0; i < SIZE; i++)
        CHECK(storage[i] == 0);
    CHECK(received == 2);
}

static void work_with_alignment_checks(void)
{
#if defined(__x86_64__)
    enum { ALIGNMENT_CHECK = 1 << 18 };
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | ALIGNMENT_CHECK);
    work();
    raw_call(SYS_kill, raw_call(SYS_getpid, 0, 0), SIGURG);
    uint64_t flags = __builtin_ia32_readeflags_u64();
    __builtin_ia32_writeeflags_u64(flags & ~ALIGNMENT_CHECK);
    CHECK(flags & ALIGNMENT_CHECK);
#else
    _exit(CANNOT_PLAY);
#endif
}

static void alignment_checks(void)
{
    measure(work_with_alignment_checks);
}

static volatile char selector;

static void on_dispatched(int number)
{
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    count(number);
}

static int find_libc(struct dl_phdr_info *object, size_t size, void *found)
{
    for (int i = 0; size != 0 && strstr(object->dlpi_name, "libc.so") && i < object->dlpi_phnum;
         i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            *(struct iovec *)found =
                (struct iovec){(void *)(object->dlpi_addr + segment->p_vaddr), segment->p_memsz};
    }
    return 0;
}

static void dispatch_all_but(struct iovec code, volatile char *switched_by)
{
    signal(SIGSYS, on_dispatched);
    if (prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, code.iov_base, code.iov_len,
              switched_by) != 0)
        _exit(CANNOT_PLAY);
}

static void dispatch_outside_libc(void)
{
    struct iovec libc = {0};
    dl_iterate_phdr(find_libc, &libc);
    dispatch_all_but(libc, &selector);
    selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    measure(work);
    for (int i = 0; i < 100; i++)
        mixed_work();
    CHECK(usleep(2000) == 0 && received == 0 && selector == SYSCALL_DISPATCH_FILTER_BLOCK);
    raw_call(SYS_getpid, 0, 0);
    CHECK(received == 1);

    dispatch_all_but(libc, NULL);
    measure(work);
    CHECK(received == 1);
}

/* No handler can return meanwhile, so that time has no samples. */
static void dispatch_everywhere(void)
{
    dispatch_all_but((struct iovec){0}, &selector);
    selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    earn_samples();
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    CHECK(received == 0 && prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_OFF, 0, 0, 0) == 0);
    measure(work);
}

static NOINLINE void *freed_in_time(void)
{
    void *block = malloc(100 << 20);
    keep(block);
    return block;
}

static NOINLINE void real_leak(void)
{
    static void *block;
    block = malloc(300 << 20);
    keep(block);
}

static void counter_banned_for_a_while(void)
{
    void *block = freed_in_time();
    CHECK(usleep(1000) == 0 && usleep(1000) == 0);
    if (syscall(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV, 0, 0, 0) != 0)
        _exit(CANNOT_PLAY);
    free(block);
    real_leak();
    CHECK(usleep(1000) == 0 && usleep(1000) == 0);
    earn_samples();
    CHECK(prctl(PR_SET_TSC, PR_TSC_ENABLE) == 0);
    measure(work);
}

static void timers_never_made(void)
{
    struct itimerspec times = {0};
    for (intptr_t id = 0; id < 8; id++) {
        CHECK(timer_settime((timer_t)id, 0, &times, NULL) == -1 && errno == EINVAL);
        CHECK(timer_gettime((timer_t)id, &times) == -1 && timer_getoverrun((timer_t)id) == -1);
        CHECK(timer_delete((timer_t)id) == -1 && errno == EINVAL);
        CHECK(syscall(SYS_timer_delete, id) == -1 && errno == EINVAL);
    }
    measure(work);
    timer_t timer;
    CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0 && timer_gettime(timer, &times) == 0);
    CHECK(timer_settime(timer, 0, &times, NULL) == 0 && timer_delete(timer) == 0);
}

enum { STACK_SIZE = 65536 };
static sem_t is_set, may_go_on;
static _Atomic bool is_given_up;

static void use_as_signal_stack(void *memory)
{
    CHECK(sigaltstack(&(stack_t){.ss_sp = memory, .ss_size = STACK_SIZE}, NULL) == 0);
    CHECK(sem_post(&is_set) == 0);
}

static void *compute_meanwhile(void *memory)
{
    use_as_signal_stack(memory);
    while (!is_given_up)
        spin(1000);
    return measure_in_thread(NULL);
}

static void *sleep_meanwhile(void *memory)
{
    use_as_signal_stack(memory);
    CHECK(sem_wait(&may_go_on) == 0);
    return measure_in_thread(NULL);
}

static void let_finish(pthread_t owner)
{
    is_given_up = true;
    CHECK(sem_post(&may_go_on) == 0);
    join_thread(owner);
}

static pthread_t start_owner(void *(*body)(void *), void *memory)
{
    is_given_up = false;
    CHECK(sem_init(&is_set, 0, 0) == 0 && sem_init(&may_go_on, 0, 0) == 0);
    pthread_t owner = start_thread(body, memory);
    CHECK(sem_wait(&is_set) == 0);
    return owner;
}

static void free_stack_of(void *(*body)(void *))
{
    char *block = malloc(STACK_SIZE);
    uintptr_t address = (uintptr_t)block;
    pthread_t owner = start_owner(body, block);
    free(block);
    block = malloc(STACK_SIZE);
    CHECK((uintptr_t)block == address);
    memset(block, 7, STACK_SIZE);
    let_finish(owner);
    for (size_t i = 0; i < STACK_SIZE; i++)
        CHECK(block[i] == 7);
    free(block);
}

static void stack_freed_by_another_thread(void)
{
    free_stack_of(compute_meanwhile);
    free_stack_of(sleep_meanwhile);
}

static void stack_unmapped_by_another_thread(void)
{
    for (int sleeps = 0; sleeps < 2; sleeps++) {
        char *pages = map_guarded(STACK_SIZE);
        pthread_t owner = start_owner(sleeps ? sleep_meanwhile : compute_meanwhile, pages);
        unmap_guarded(pages, STACK_SIZE);
        let_finish(owner);
    }
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"fiber_under_key", fiber_under_key},
        {"thread_under_key", thread_under_key},
        {"other_thread_pointer", other_thread_pointer},
        {"alignment_checks", alignment_checks},
        {"dispatch_outside_libc", dispatch_outside_libc},
        {"dispatch_everywhere", dispatch_everywhere},
        {"counter_banned_for_a_while", counter_banned_for_a_while},
        {"timers_never_made", timers_never_made},
        {"stack_freed_by_another_thread", stack_freed_by_another_thread},
        {"stack_unmapped_by_another_thread", stack_unmapped_by_another_thread},
    };
    return play_scene(scenes, COUNT(scenes), argv[argc - 1]);
}
