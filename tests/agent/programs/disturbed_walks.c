/* usage: disturbed_walks HOW [LIBRARY]  Disturbs the agent while it takes a stack.
 *
 * The agent calls _dl_find_object when a walk enters a library that dlopen loaded. Standing in
 * front of that function gives the very moment at which a signal does the most harm. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

enum { PAGE = 4096, STACK_SIZE = 1 << 16 };

static void (*volatile disturb)(void);
static int (*real_find)(void *, struct dl_find_object *);
static void *volatile kept, *volatile last_found;
static volatile int disturbances;

__attribute__((visibility("default"))) int _dl_find_object(void *address,
                                                           struct dl_find_object *result)
{
    if (real_find == NULL)
        real_find = dlsym(RTLD_NEXT, "_dl_find_object");
    int status = real_find(address, result);
    last_found = address;
    if (disturb != NULL)
        disturb();
    return status;
}

static NOINLINE void allocate(void)
{
    free(kept);
    kept = malloc(777);
}

/* Calls `function` from code without unwind tables, with `frame` as its frame pointer. */
void call_with_frame(const void *frame, void (*function)(void));
__asm__(".text\n"
        ".type call_with_frame, @function\n"
#if defined(__aarch64__)
        "call_with_frame: stp x29, x30, [sp, -16]!; mov x29, x0; blr x1\n"
        "ldp x29, x30, [sp], 16; ret\n"
#else
        "call_with_frame: push %rbp; mov %rdi, %rbp; call *%rsi; pop %rbp; ret\n"
#endif
        ".size call_with_frame, . - call_with_frame\n");

/* Calls `function` from code whose tables take `address` for its return address. */
void call_with_wrong_rules(const void *address, void (*function)(void));
__asm__(".text\n"
        ".type call_with_wrong_rules, @function\n"
#if defined(__aarch64__)
        "call_with_wrong_rules: .cfi_startproc; stp x0, x30, [sp, -16]!\n"
        ".cfi_def_cfa_offset 16; .cfi_offset x30, -16; blr x1; ldp x0, x30, [sp], 16; ret\n"
#else
        "call_with_wrong_rules: .cfi_startproc; push %rdi; call *%rsi; pop %rdi; ret\n"
#endif
        ".cfi_endproc\n"
        ".size call_with_wrong_rules, . - call_with_wrong_rules\n");

static sigjmp_buf outside;

static void jump_out(int number)
{
    siglongjmp(outside, number);
}

static void jump_within(int number)
{
    sigjmp_buf inside;
    if (sigsetjmp(inside, 0) == 0)
        siglongjmp(inside, number);
    free(kept = malloc(555));
    kept = NULL;
}

static void send_signal(void)
{
    disturb = NULL;
    disturbances++;
    raise(SIGUSR1);
}

static NOINLINE void read_zeros(void)
{
    static char bytes[1 << 20];
    int zero = open("/dev/zero", O_RDONLY);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
        if (read(zero, bytes, sizeof bytes) < 0)
            exit(1);
}

static NOINLINE void interrupt(void (*handler)(int), const char *path)
{
    void (*inside)(size_t) = dlsym(dlopen(path, RTLD_NOW), "allocate");
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    if (sigsetjmp(outside, 1) == 0) {
        disturb = send_signal;
        inside(777);
    }
    read_zeros();
}

static const char *library_path;
static char *volatile stale_address;

static void *load_and_unload(void *unused)
{
    for (;; disturbances = 1) {
        void *library = dlopen(library_path, RTLD_NOW);
        stale_address = (char *)dlsym(library, "allocate") + 9;
        dlclose(library);
    }
    return unused;
}

/* A frame pointer or a wrong table leads into a library that comes and goes. */
static NOINLINE void race_with_unloading(const char *path)
{
    pthread_t thread;
    library_path = path;
    pthread_create(&thread, NULL, load_and_unload, NULL);
    for (clock_t end = clock() + CLOCKS_PER_SEC; clock() < end || !disturbances;) {
        call_with_frame((const void *[]){NULL, stale_address}, allocate);
        call_with_wrong_rules(stale_address, allocate);
    }
}

static void *open_library;

static void unload_once_found(void)
{
    if (last_found != stale_address - 1)
        return;
    disturb = NULL;
    disturbances++;
    dlclose(open_library);
}

/* The library goes just after the loader has told the agent where it is. */
static NOINLINE void unload_during_walk(const char *path)
{
    open_library = dlopen(path, RTLD_NOW);
    void (*inside)(size_t) = dlsym(open_library, "allocate");
    inside(1);
    stale_address = (char *)inside + 1;
    disturb = unload_once_found;
    call_with_wrong_rules(stale_address, allocate);
}

/* Each depth is another stack, so that none can be taken from those that the thread has kept. */
static NOINLINE void descend(void (*inside)(size_t), int depth)
{
    inside(1);
    if (depth > 0)
        descend(inside, depth - 1);
    disturbances++;
}

static void call_library(const char *path)
{
    void (*inside)(size_t) = dlsym(dlopen(path, RTLD_NOW), "allocate");
    for (int round = 0; round < 10; round++) {
        descend(inside, 9);
        getppid();
    }
}

static char *fickle_page;

static void *map_and_unmap(void *unused)
{
    for (;; disturbances = 1) {
        mprotect(fickle_page, PAGE, PROT_READ);
        mprotect(fickle_page, PAGE, PROT_NONE);
    }
    return unused;
}

static void guess_at_page(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC; clock() < end || !disturbances;)
        call_with_frame(fickle_page, allocate);
}

/* The frame pointer leads just past the top of a stack whose bounds the agent does not know. */
static void race_with_unmapping(void)
{
    char *stack =
        mmap(NULL, STACK_SIZE + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    fickle_page = stack + STACK_SIZE;
    pthread_t thread;
    pthread_create(&thread, NULL, map_and_unmap, NULL);
    ucontext_t here, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    fiber.uc_link = &here;
    makecontext(&fiber, guess_at_page, 0);
    swapcontext(&here, &fiber);
}

int main(int argc, char **argv)
{
    if (strcmp(argv[1], "jump-out") == 0)
        interrupt(jump_out, argv[argc - 1]);
    else if (strcmp(argv[1], "jump-within") == 0)
        interrupt(jump_within, argv[argc - 1]);
    else if (strcmp(argv[1], "unload") == 0)
        race_with_unloading(argv[argc - 1]);
    else if (strcmp(argv[1], "unload-during-walk") == 0)
        unload_during_walk(argv[argc - 1]);
    else if (strcmp(argv[1], "call") == 0)
        call_library(argv[argc - 1]);
    else
        race_with_unmapping();
    printf("%d\n", disturbances);
    fflush(stdout);
    _exit(0);
}
