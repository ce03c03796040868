/* Ways of starting programs that must work under the agent as they do bare. */
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "agent/programs/scenes.h"

#define SELF "/proc/self/exe"

static char *to_leave[] = {"child", "leave", NULL};

static void leave(void)
{
    CHECK(getenv("SONDE_SESSION_CHANGES") == NULL && getenv("SONDE_SESSION_SANDBOX") == NULL);
    _exit(7);
}

#if defined(__x86_64__)
/* What a program built before glibc 2.15 calls. */
__typeof__(posix_spawn) old_posix_spawn;
__asm__(".symver old_posix_spawn, posix_spawn@GLIBC_2.2.5");
#endif

static void old_spawn_runs_a_bare_script(void)
{
#if defined(__x86_64__)
    int fd = open("script", O_WRONLY | O_CREAT, 0700);
    CHECK(write(fd, "exit 7\n", 7) == 7 && close(fd) == 0);
    pid_t child;
    CHECK(posix_spawn(&child, "./script", NULL, NULL, to_leave, environ) == ENOEXEC);
    CHECK(old_posix_spawn(&child, "./script", NULL, NULL, to_leave, environ) == 0);
    expect_exit(child, 7);
#else
    _exit(CANNOT_PLAY);
#endif
}

static char *many[4000];

static void *start_with_many(void *argument)
{
    pid_t child;
    CHECK(posix_spawn(&child, SELF, NULL, NULL, to_leave, many) == 0);
    expect_exit(child, 7);
    if ((child = vfork()) == 0) /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        _exit(execve(SELF, to_leave, many));
    expect_exit(child, 7);
    return argument;
}

static void large_environment_on_a_small_stack(void)
{
    for (size_t i = 0; i + 1 < COUNT(many); i++)
        CHECK(asprintf(&many[i], "V%zu=x", i) > 0);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_attr_setguardsize(&attributes, 65536) == 0);
    CHECK(pthread_create(&thread, &attributes, start_with_many, NULL) == 0);
    join_thread(thread);
}

/* As xargs does, it fills what the kernel allows: 128 KB, under this limit on the stack. */
static void longest_arguments(void)
{
    static char text[(128 << 10) - 100];
    memset(text, 'x', sizeof text - 1);
    CHECK(setrlimit(RLIMIT_STACK, &(struct rlimit){512 << 10, 512 << 10}) == 0);
    char *arguments[] = {text, "leave", NULL}, *nothing[] = {NULL};
    pid_t child;
    CHECK(posix_spawn(&child, SELF, NULL, NULL, arguments, nothing) == 0);
    expect_exit(child, 7);
    if ((child = fork()) == 0)
        _exit(execve(SELF, arguments, nothing));
    expect_exit(child, 7);
}

static void no_environment_is_refused(void)
{
    CHECK(fexecve(open(SELF, O_RDONLY), to_leave, NULL) == -1 && errno == EINVAL);
}

/* The test puts the agent where only root can read it. */
static void as_another_user(void)
{
    CHECK(setuid(65534) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(execl("/bin/sh", "sh", "-c", "exit 7", NULL));
    expect_exit(child, 7);
}

#define FORBID(call)                                                                               \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),                                               \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

static void shut_in(bool by_raw_call)
{
    static struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        FORBID(SYS_socket),
        FORBID(SYS_sigaltstack),
        FORBID(SYS_rt_sigaction),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    struct sock_fprog filter = {COUNT(steps), steps};
    CHECK((by_raw_call ? syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)
                       : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) == 0);
}

static void shut_in_without(unsigned call)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        FORBID(call),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {COUNT(steps), steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void pass_on(void)
{
    /* The agent has no handler here, so it must leave the signal to the program. */
    sigset_t urgent, pending;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    CHECK(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0 && raise(SIGURG) == 0);
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGURG));
    execv(SELF, to_leave);
}

/* As a service manager or bubblewrap does; the second starts its child with a raw clone. */
static void sandbox_then_exec(void)
{
    for (int way = 0; way < 3; way++) {
        pid_t child = way == 2 ? _Fork() : fork();
        if (child == 0) {
            shut_in(false);
            _exit(execle(SELF, "child", "pass_on", NULL, way == 1 ? (char *[]){NULL} : environ));
        }
        expect_exit(child, 7);
    }
}

/* glibc starts this shell by calls of its own, which pass no wrapper. */
static void sandbox_then_shell(void)
{
    shut_in_without(SYS_socket);
    CHECK(system("/bin/true && exit 7") == W_EXITCODE(7, 0)); /* NOLINT(cert-env33-c) */
    FILE *shell = popen("exit 7", "r");                       /* NOLINT(cert-env33-c) */
    CHECK(shell != NULL && pclose(shell) == W_EXITCODE(7, 0));
}

static void sandbox_then_work(void)
{
    shut_in_without(SYS_reboot);
    execl(SELF, "child", "work", NULL);
}

static void raw_sandbox_then_raw_exec(void)
{
    pid_t child = fork();
    if (child == 0) {
        shut_in(true);
        _exit((int)syscall(SYS_execve, SELF, to_leave, environ));
    }
    expect_exit(child, 7);
}

static long mapped_pages(void)
{
    char text[64] = {0};
    int fd = open("/proc/self/statm", O_RDONLY);
    CHECK(read(fd, text, sizeof text - 1) > 0 && close(fd) == 0);
    return strtol(text, NULL, 10);
}

static void *nothing(void *argument)
{
    return argument;
}

static void threads_in_a_sandbox(void)
{
    join_thread(start_thread(nothing, NULL));
    shut_in(false);
    long before = mapped_pages();
    for (int i = 0; i < 200; i++)
        join_thread(start_thread(nothing, NULL));
    CHECK(mapped_pages() - before < 1000);
}

static void bad_filter_is_refused(void)
{
    struct sock_fprog filter = {4, (struct sock_filter *)map_anonymous(4096, PROT_NONE)};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == -1 && errno == EFAULT);
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {
        {"leave", leave},
        {"pass_on", pass_on},
        {"old_spawn_runs_a_bare_script", old_spawn_runs_a_bare_script},
        {"large_environment_on_a_small_stack", large_environment_on_a_small_stack},
        {"longest_arguments", longest_arguments},
        {"no_environment_is_refused", no_environment_is_refused},
        {"as_another_user", as_another_user},
        {"sandbox_then_exec", sandbox_then_exec},
        {"raw_sandbox_then_raw_exec", raw_sandbox_then_raw_exec},
        {"sandbox_then_shell", sandbox_then_shell},
        {"sandbox_then_work", sandbox_then_work},
        {"work", earn_samples},
        {"threads_in_a_sandbox", threads_in_a_sandbox},
        {"bad_filter_is_refused", bad_filter_is_refused},
    };
    return play_scene(scenes, COUNT(scenes), argv[argc - 1]);
}
