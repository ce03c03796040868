/* Leaks, holds a lock and burns CPU time, with threads and blocks from before the attach. It prints
 * "NAME NUMBER" for what it knows of that. */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "inject/programs/common.h"
#include "support/mutex_sleeper.h"

enum { BLOCKS = 200, BLOCK_SIZE = 1000, TURNS = 20 };

static void *older[BLOCKS], *leaked[BLOCKS];
static sem_t go[3], done;
static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;

static KEPT void burn(const char *name, int64_t ns)
{
    int64_t begin = now(CLOCK_THREAD_CPUTIME_ID);
    while (now(CLOCK_THREAD_CPUTIME_ID) - begin < ns)
        for (int i = 0; i < 500000; i++)
            __asm__ volatile("");
    if (name != NULL)
        printf("%s %ld\n", name, now(CLOCK_THREAD_CPUTIME_ID) - begin);
}

#define BURNER(name, ms)                                                                           \
    static KEPT void name(void)                                                                    \
    {                                                                                              \
        burn(#name, (ms)*MS);                                                                      \
        __asm__ volatile("");                                                                      \
    }
BURNER(larger, 300)
BURNER(all_blocked, 100)
BURNER(in_child, 100)
BURNER(after_exec, 100)

static KEPT void leak(void)
{
    for (int i = 0; i < BLOCKS; i++)
        leaked[i] = malloc(BLOCK_SIZE);
    __asm__ volatile("" : : "r"(leaked) : "memory");
}

static KEPT void tidy(void)
{
    for (int i = 0; i < BLOCKS; i++) {
        free(older[i]);
        free(older[i] = malloc(BLOCK_SIZE));
        older[i] = NULL;
    }
}

static void *burn_blocked(void *unused)
{
    for (;; sem_post(&done)) {
        sem_wait(&go[0]);
        all_blocked();
    }
    return unused;
}

static KEPT void hold_guard(void)
{
    pthread_mutex_lock(&guard);
    sem_post(&go[2]);
    while (!mutex_has_sleeper(&guard))
        usleep(100);
    usleep(2000);
    pthread_mutex_unlock(&guard);
    __asm__ volatile("");
}

static void *hold(void *unused)
{
    for (;;) {
        sem_wait(&go[1]);
        hold_guard();
    }
    return unused;
}

static KEPT void *await_guard(void *unused)
{
    for (;; sem_post(&done)) {
        sem_wait(&go[2]);
        pthread_mutex_lock(&guard);
        pthread_mutex_unlock(&guard);
    }
    return unused;
}

static void spread(void)
{
    void *plugin = dlopen("./entered_plugin.so", RTLD_LAZY);
    ((void (*)(void))dlsym(plugin, "leak_in_plugin"))();
    if (fork() == 0) {
        in_child();
        execl("./entered", "entered", "after_exec", NULL);
    }
    wait(NULL);
}

static void on_signal(int number)
{
    (void)number;
}

/* All that attaching changes for a while. */
static void print_state(void)
{
    stack_t stack;
    sigaltstack(NULL, &stack);
    printf("state %p %zu %p %p", stack.ss_sp, stack.ss_size, (void *)free,
           dlsym(RTLD_DEFAULT, "read"));
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, NULL, &action);
        printf(" %p:%lx", (void *)action.sa_handler, *(unsigned long *)(void *)&action.sa_mask);
    }
    printf(" %d\n", dlerror() == NULL);
}

static void install_filter(int call)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) != 0)
        abort();
}

static void act(const char *word)
{
    if (strcmp(word, "shares") == 0) {
        sem_post(&go[0]);
        larger();
        sem_wait(&done);
    } else if (strcmp(word, "leak") == 0) {
        tidy();
        leak();
    } else if (strcmp(word, "contend") == 0) {
        for (int i = 0; i < TURNS; i++, sem_wait(&done))
            sem_post(&go[1]);
    } else if (strcmp(word, "spread") == 0) {
        spread();
    } else if (strcmp(word, "system") == 0) {
        system("./entered for_ever"); /* NOLINT(cert-env33-c) */
    } else if (strcmp(word, "state") == 0) {
        print_state();
    } else if (strcmp(word, "child") == 0 && fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (;;)
            pause();
    } else if (strncmp(word, "forbid ", strlen("forbid ")) == 0) {
        install_filter(strstr(word, "mmap")     ? SYS_mmap
                       : strstr(word, "getpid") ? SYS_getpid
                                                : SYS_getrusage);
    }
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        do
            after_exec();
        while (strcmp(argv[1], "for_ever") == 0);
        return 0;
    }
    for (int i = 0; i < BLOCKS; i++)
        older[i] = malloc(BLOCK_SIZE);
    static char small[8192];
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    sigaltstack(&(stack_t){.ss_sp = small, .ss_size = sizeof small}, NULL);
    sigaction(SIGUSR1, &action, NULL);
    start(hold);
    start(await_guard);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    start(burn_blocked);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return obey(act);
}
