/* Scenes that only make sense under the agent, and look at what it has set up. */
#include <dlfcn.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "agent/programs/scenes.h"
#include "arch/arch.h"
#include "wire/segment.h"

#if defined(__x86_64__)
static int count_lines(const char *path, const char *part, uintptr_t *first_number)
{
    char line[512];
    int count = 0;
    FILE *file = fopen(path, "r");
    if (file == NULL)
        _exit(CANNOT_PLAY);
    while (fgets(line, sizeof line, file) != NULL)
        if (strstr(line, part) != NULL && count++ == 0 && first_number != NULL)
            *first_number = strtoul(line, NULL, 16);
    CHECK(fclose(file) == 0);
    return count;
}

static int slots_of(pid_t tid)
{
    uintptr_t segment = 0;
    CHECK(count_lines("/proc/self/maps", "memfd:sonde", &segment) == 1);
    const struct wire_slot *slots = (const struct wire_slot *)(segment + WIRE_HEADER_SIZE);
    int count = 0;
    for (uint32_t i = 0; i < ((const struct wire_header *)segment)->slots_used; i++)
        count += slots[i].kind == WIRE_SLOT_THREAD && slots[i].tid == (uint32_t)tid;
    return count;
}

enum { TRAP_FLAG = 1 << 8 };
static long steps_left;
static bool ran_out_of_steps;

static void call_a_wrapper(void)
{
    nanosleep(&(struct timespec){0}, NULL);
}

static void on_step(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    /* A trap with every signal blocked would be fatal. */
    bool blocks_all = memcmp((void *)registers[REG_RIP], "\x0f\x05", 2) == 0 &&
                      registers[REG_RAX] == SYS_rt_sigprocmask && registers[REG_RDI] == SIG_SETMASK;
    ran_out_of_steps = --steps_left == 0;
    if (ran_out_of_steps || blocks_all)
        registers[REG_EFL] &= ~TRAP_FLAG;
    if (ran_out_of_steps)
        call_a_wrapper();
}

static void *step_through_first_wrapper(void *argument)
{
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    call_a_wrapper();
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~TRAP_FLAG);

    char own_timer[32];
    snprintf(own_timer, sizeof own_timer, "/tid.%d\n", gettid());
    CHECK(count_lines("/proc/self/timers", own_timer, NULL) == 1 && slots_of(gettid()) == 1);
    return argument;
}

/* Wherever a handler interrupts a thread's first wrapper, it ends with one timer and one slot. */
static void interrupted_adoption(void)
{
    __typeof__(pthread_create) *create = dlsym(dlopen("libc.so.6", RTLD_NOW), "pthread_create");
    struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    call_a_wrapper();
    long steps = 0;
    do {
        pthread_t thread;
        steps_left = steps += 3;
        CHECK(create(&thread, NULL, step_through_first_wrapper, NULL) == 0);
        join_thread(thread);
    } while (ran_out_of_steps && steps < 600);
    CHECK(steps > 100);
}
#else
/* No other processor lets a program step through itself. */
static void interrupted_adoption(void)
{
    _exit(CANNOT_PLAY);
}
#endif

static void on_fault(int number)
{
    _exit(number);
}

/* The stack that the agent lends to handlers ends in a page that cannot be written. */
static void guarded_signal_stack(void)
{
    stack_t lent = {0};
    CHECK(arch_syscall(SYS_sigaltstack, 0, (long)&lent, 0, 0, 0, 0) == 0 && lent.ss_size > 0);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGSEGV, on_fault);
        ((volatile char *)lent.ss_sp)[-1] = 1;
        _exit(0);
    }
    expect_exit(child, SIGSEGV);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"interrupted_adoption", interrupted_adoption},
        {"guarded_signal_stack", guarded_signal_stack},
    };
    return play_scene(scenes, COUNT(scenes), argv[argc - 1]);
}
