/* hidden_pointers: keeps a block in each way that a search could miss, and loses one.
 * Each block comes from a function whose name begins with `in_` or `as_`. */
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#include "waiting.h"

#define SITE(name, size)                                                                           \
    static NOINLINE uintptr_t name(void)                                                           \
    {                                                                                              \
        uintptr_t block = (uintptr_t)clean_block(size);                                            \
        USE(block);                                                                                \
        return block;                                                                              \
    }

SITE(in_register, 1001)
SITE(in_vector_register, 1002)
SITE(in_thread_local, 1003)
SITE(in_thread_key, 1004)
SITE(in_parked_fiber, 1005)
SITE(in_frame_under_fiber, 1006)
SITE(in_arena, 1007)
SITE(in_shared_memory, 1008)
SITE(in_protected_page, 1009)
SITE(in_epoll, 1010)
SITE(in_timer, 1011)
SITE(in_pipe, 1012)
SITE(in_thread_result, 1013)
SITE(in_interior_pointer, 1014)
SITE(in_tagged_pointer, 1015)
SITE(in_boxed_nan, 1016)
SITE(as_unaligned, 1017)
SITE(as_complement, 1018)
SITE(as_shifted, 1019)
SITE(as_low_half, 1020)
SITE(as_mangled, 1021)
SITE(as_end_pointer, 1032)
SITE(as_distance, 1023)
SITE(as_xor_list, 48)
SITE(lose, 2000)

static volatile uintptr_t words[8];
static volatile uint32_t low_half;
static volatile struct __attribute__((packed, aligned(8))) {
    char before[3];
    uintptr_t pointer;
} packed;
static __thread volatile uintptr_t local;
static sem_t ready;
static jmp_buf jump;

static void *map(int flags)
{
    return mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
}

static void *hold_in_registers(void *unused)
{
    uintptr_t first = ~in_register(), second = ~in_vector_register();
    wipe_stack();
    static volatile int is_holding;
    words[7] = (uintptr_t)&is_holding;
    sem_post(&ready);
#if defined(__aarch64__)
    __asm__ volatile("mvn x10, %0; mvn %1, %1; fmov d7, %1; mov %0, 0; mov %1, 1; str %w1, %2;"
                     "1: mov x0, 0; mov x1, 0; mov x2, 0; mov x3, 0; mov x8, 73; svc 0; b 1b"
                     : "+r"(first), "+r"(second), "=m"(is_holding)
                     :
                     : "x10", "v7", "x0", "x1", "x2", "x3", "x8");
#else
    __asm__ volatile("not %0; not %1; mov %0, %%r10; movq %1, %%xmm7; xor %0, %0; xor %1, %1;"
                     "movl $1, %2; 1: mov $34, %%eax; syscall; jmp 1b"
                     : "+r"(first), "+r"(second), "=m"(is_holding)
                     :
                     : "r10", "xmm7", "rax", "rcx", "r11");
#endif
    return unused;
}

static void *hold_in_storage(void *unused)
{
    pthread_key_t key;
    local = in_thread_local();
    for (int i = 0; i < 40; i++)
        pthread_key_create(&key, NULL);
    pthread_setspecific(key, (void *)in_thread_key());
    wipe_stack();
    sem_post(&ready);
    while (local != 0)
        pause();
    return unused;
}

static void *return_block(void *unused)
{
    uintptr_t block = in_thread_result();
    USE(unused);
    sem_post(&ready);
    return (void *)block;
}

static void run_fiber(ucontext_t *fiber, ucontext_t *back, void *stack, size_t size,
                      void (*body)(void))
{
    getcontext(fiber);
    fiber->uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    fiber->uc_link = back;
    makecontext(fiber, body, 0);
    swapcontext(back, fiber);
}

static ucontext_t parked, parker, last, under_last;

static void park(void)
{
    volatile uintptr_t held = in_parked_fiber();
    swapcontext(&parked, &parker);
    USE(held);
}

/* Of the registers that setjmp saves, glibc mangles rbp; on arm64, the stack pointer and the link
 * register. */
static NOINLINE void mangle(void)
{
    uintptr_t block = as_mangled();
    jmp_buf *to = &jump;
#if defined(__aarch64__)
    /* It cannot return to a block, so the word is changed by the same rule. */
    uintptr_t sp;
    enum { SP_WORD = 13 };
    __asm__ volatile("mov %0, sp" : "=r"(sp));
    if (_setjmp(*to) == 0)
        ((volatile uintptr_t *)to)[SP_WORD] ^= sp ^ block;
#else
    __asm__ volatile("mov %%rsp, %%r12; sub $256, %%rsp; and $-16, %%rsp; mov %%rbp, %%r13;"
                     "mov %0, %%rbp; call _setjmp@PLT; mov %%r13, %%rbp; mov %%r12, %%rsp"
                     : "+c"(block), "+D"(to)
                     :
                     : "rax", "rdx", "rsi", "r8", "r9", "r10", "r11", "r12", "r13", "memory");
#endif
}

static NOINLINE void give_to_kernel(void)
{
    int ends[2];
    timer_t timer;
    uintptr_t block = in_pipe();
    if (pipe(ends) != 0 || write(ends[1], &block, sizeof block) != sizeof block)
        exit(2);
    epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[1],
              &(struct epoll_event){EPOLLIN, {.u64 = in_epoll()}});
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    event.sigev_value.sival_ptr = (void *)in_timer();
    timer_create(CLOCK_MONOTONIC, &event, &timer);
}

static NOINLINE void disguise(void)
{
    words[0] = in_interior_pointer() + 501;
    words[1] = in_tagged_pointer() | 0xabcd000000000005;
    words[2] = in_boxed_nan() | 0xfffb800000000000;
    words[3] = ~as_complement();
    words[4] = as_shifted() >> 3;
    words[5] = as_end_pointer() + 1032;
    words[6] = as_distance() - (uintptr_t)&words[6];
    low_half = (uint32_t)as_low_half();
    packed.pointer = as_unaligned();
    static volatile uintptr_t head;
    uintptr_t previous = 0, node = head = as_xor_list();
    for (int i = 0; i < 5; i++) {
        uintptr_t next = as_xor_list();
        *(uintptr_t *)node = previous ^ next;
        previous = node;
        node = next;
    }
    *(uintptr_t *)node = previous;
}

static NOINLINE void put_in_mappings(void)
{
    ((uintptr_t *)map(MAP_PRIVATE))[70000] = in_arena();
    uintptr_t *shared = map(MAP_SHARED), *protected = map(MAP_PRIVATE);
    shared[70000] = in_shared_memory();
    madvise(shared, 1 << 20, MADV_DONTNEED);
    protected[3] = in_protected_page();
    mprotect(protected, 1 << 20, PROT_NONE);
}

static void wait_in_fiber(void)
{
    await_line();
}

static NOINLINE void hold_under_fiber(char *stack, size_t size)
{
    volatile uintptr_t held = in_frame_under_fiber();
    wipe_stack();
    run_fiber(&last, &under_last, stack, size, wait_in_fiber);
    USE(held);
}

int main(void)
{
    pthread_t thread;
    char stack[128 << 10];
    USE(lose());
    sem_init(&ready, 0, 0);
    pthread_create(&thread, NULL, hold_in_registers, NULL);
    pthread_create(&thread, NULL, hold_in_storage, NULL);
    pthread_create(&thread, NULL, return_block, NULL);
    for (int i = 0; i < 3; i++)
        while (sem_wait(&ready) != 0)
            continue;
    while (!*(volatile int *)words[7])
        sched_yield();
    run_fiber(&parked, &parker, map(MAP_PRIVATE), 1 << 20, park);
    mangle();
    give_to_kernel();
    disguise();
    put_in_mappings();
    wipe_stack();
    hold_under_fiber(stack, sizeof stack);
    return 0;
}
