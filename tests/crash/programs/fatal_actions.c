/* Prints the actions of the fatal signals as a program sees them, in itself and in its children. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

static void handler(int number)
{
    (void)number;
}

static const char *name_of(void (*action)(int))
{
    return action == SIG_DFL   ? "default"
           : action == SIG_IGN ? "ignored"
           : action == handler ? "own"
                               : "FOREIGN";
}

static void show(const char *when)
{
    for (int i = 0; i < 5; i++) {
        struct sigaction action;
        unsigned long raw[4];
        sigaction(numbers[i], NULL, &action);
        syscall(SYS_rt_sigaction, numbers[i], NULL, raw, 8);
        printf("%s %d: %s %x %d, %s %lx %lx\n", when, numbers[i], name_of(action.sa_handler),
               action.sa_flags, sigismember(&action.sa_mask, SIGINT),
               name_of((void (*)(int))raw[0]), raw[1], raw[3]);
    }
    fflush(stdout);
}

int main(int count, char **words)
{
    show(count > 1 ? words[1] : "start");
    if (count > 1)
        return 0;
    puts(name_of(signal(SIGSEGV, handler)));
    puts(name_of(signal(SIGSEGV, SIG_DFL)));
    puts(name_of(sysv_signal(SIGBUS, SIG_IGN)));
    puts(name_of(sigset(SIGILL, handler)));
    struct sigaction action = {.sa_handler = SIG_DFL, .sa_flags = SA_NODEFER}, previous;
    sigaddset(&action.sa_mask, SIGINT);
    sigaction(SIGFPE, &action, &previous);
    puts(name_of(previous.sa_handler));
    show("changed");
    raise(SIGBUS);
    raise(SIGILL);

    pid_t child = fork();
    if (child == 0) {
        show("forked");
        execl(words[0], words[0], "executed", NULL);
        _exit(2);
    }
    wait(NULL);
    posix_spawn(&child, words[0], NULL, NULL, (char *[]){words[0], "spawned", NULL}, environ);
    wait(NULL);
    return 0;
}
