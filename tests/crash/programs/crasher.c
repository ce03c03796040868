/* crasher WAY [PLACE]: crashes in that way, in a `thread`, a `child`, among `others`, or as
 * the first thread `exits`. */
#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static const char *way;
static volatile int zero, depth;
static int *volatile nowhere = (int *)8;
static void (*volatile no_function)(void);
static int pipe_ends[2];
static _Atomic pid_t sleepers[3];

static int is(const char *name)
{
    return strcmp(way, name) == 0;
}

static APART void innocent(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 30; clock() < end;)
        for (int i = 0; i < 100000; i++)
            depth++;
}

static APART void recurse(void)
{
    volatile char room[200] = {0};
    if (zero == 0)
        recurse();
    depth += room[0];
}

static void raise_again(int number)
{
    (void)!write(1, "handled\n", 8);
    signal(number, SIG_DFL);
    raise(number);
}

static void raise_only(int number)
{
    raise(number);
}

/* Leaves too little of the signal stack for another signal. */
static void abort_without_room(int number)
{
    stack_t stack;
    sigaltstack(NULL, &stack);
    volatile char used[(char *)&stack - (char *)stack.ss_sp - 1500];
    used[0] = (char)number;
    if (used[0] != 0)
        abort();
}

static void handle_on_small_stack(void)
{
    enum { PAGE = 4096, SIZE = 4 * PAGE };
    char *area =
        mmap(NULL, PAGE + SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(area, PAGE, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = area + PAGE, .ss_size = SIZE}, NULL);
    sigaction(SIGSEGV,
              &(struct sigaction){.sa_handler = abort_without_room, .sa_flags = SA_ONSTACK}, NULL);
}

static void filter_call(int call, unsigned action)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}) != 0)
        exit(2);
}

static void prepare(void)
{
    sigset_t all;
    sigfillset(&all);
    if (is("handled"))
        signal(SIGSEGV, raise_again);
    if (is("one-shot"))
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = raise_only, .sa_flags = SA_RESETHAND},
                  NULL);
    if (is("cramped"))
        handle_on_small_stack();
    if (is("blocked"))
        sigprocmask(SIG_BLOCK, &all, NULL);
    if (is("filter-kills"))
        filter_call(SYS_rt_tgsigqueueinfo, SECCOMP_RET_KILL_PROCESS);
    if (is("filter-refuses"))
        filter_call(SYS_rt_sigaction, SECCOMP_RET_ERRNO | EPERM);
    if (is("filter-allows"))
        filter_call(SYS_openat, SECCOMP_RET_KILL_PROCESS);
}

static APART void guilty(void)
{
    if (is("bus"))
        depth = *(int *)mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("empty", 0), 0);
    else if (is("ill"))
        __builtin_trap();
    else if (is("fpe"))
        depth = depth / zero;
    else if (is("abort") || is("filter-refuses"))
        abort();
    else if (is("assert"))
        assert(zero == 1);
    else if (is("overflow"))
        recurse();
    else if (is("jump"))
        no_function();
    else if (is("wait"))
        (void)!write(1, "ready\n", 6), pause();
    else
        *nowhere = 1;
    depth++;
}

static APART void *work(void *unused)
{
    innocent();
    prepare();
    guilty();
    depth++;
    return unused;
}

static APART void *in_read(void *unused)
{
    sleepers[0] = gettid();
    depth = (int)read(pipe_ends[0], &(char){0}, 1);
    return unused;
}

static APART void *in_stdio(void *unused)
{
    FILE *file = fdopen(pipe_ends[0], "r");
    sleepers[1] = gettid();
    depth = fgetc(file);
    return unused;
}

static APART void *in_pause(void *unused)
{
    sleepers[2] = gettid();
    depth = pause();
    return unused;
}

static int is_asleep(pid_t tid)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", tid);
    FILE *file = fopen(path, "r");
    if (file == NULL)
        return 0;
    int count = fscanf(file, "%*d %*s %c", &state);
    fclose(file);
    return count == 1 && state == 'S';
}

static void start_others(void)
{
    void *(*const routines[])(void *) = {in_read, in_stdio, in_pause};
    if (pipe(pipe_ends) != 0)
        exit(2);
    for (int i = 0; i < 3; i++) {
        pthread_create(&(pthread_t){0}, NULL, routines[i], NULL);
        while (!is_asleep(sleepers[i]))
            sched_yield();
    }
}

static APART void *crash_at_once(void *unused)
{
    sleepers[2] = gettid();
    guilty();
    return unused;
}

/* The many readers make the crash slow to record. The recording has begun once the thread that
 * crashed is reading where the others sleep. */
static void exit_during_crash(void)
{
    if (pipe(pipe_ends) != 0)
        exit(2);
    for (int i = 0; i < 1500; i++)
        pthread_create(&(pthread_t){0}, NULL, in_stdio, NULL);
    while (!is_asleep(sleepers[1]))
        usleep(1000);
    pthread_create(&(pthread_t){0}, NULL, crash_at_once, NULL);
    while (sleepers[2] == 0)
        usleep(100);
    for (unsigned long reads = 0; reads < 10; usleep(100)) {
        char path[64], line[256];
        snprintf(path, sizeof path, "/proc/self/task/%d/io", sleepers[2]);
        FILE *file = fopen(path, "r");
        if (file == NULL)
            _exit(2);
        while (fgets(line, sizeof line, file) != NULL)
            if (strncmp(line, "syscr:", 6) == 0)
                reads = strtoul(line + 6, NULL, 10);
        fclose(file);
    }
    _exit(0);
}

int main(int count, char **words)
{
    way = words[1];
    const char *place = count > 2 ? words[2] : "";
    if (strcmp(place, "child") == 0) {
        for (int i = 0, status; i < 3; i++) {
            if (fork() == 0)
                work(NULL);
            wait(&status);
            printf("signal %d\n", WTERMSIG(status));
            fflush(stdout);
        }
        return 0;
    }
    if (strcmp(place, "others") == 0)
        start_others();
    if (strcmp(place, "exits") == 0)
        exit_during_crash();
    pthread_t thread;
    if (strcmp(place, "thread") == 0 && pthread_create(&thread, NULL, work, NULL) == 0)
        pthread_join(thread, NULL);
    work(NULL);
    return depth == 0;
}
