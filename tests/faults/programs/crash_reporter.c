/* crash_reporter start|exec|plain: names its child as its tracer, as a crash reporter does, and
 * then starts Sonde or executes itself. Prints whether the child can attach. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GO = 9 };

static int let_child_attach(void)
{
    close(GO);
    return wait(NULL) < 0;
}

int main(int argc, char **argv)
{
    int ends[2];
    if (argc < 2)
        return let_child_attach();
    if (pipe(ends) != 0)
        return 1;
    pid_t child = fork();
    if (child == 0) {
        close(ends[1]);
        while (read(ends[0], &(char){0}, 1) > 0)
            continue;
        puts(ptrace(PTRACE_SEIZE, getppid(), 0, 0) == 0 ? "attached" : strerror(errno));
        return 0;
    }
    dup3(ends[1], GO, 0);
    close(ends[1]);
    if (strcmp(argv[1], "plain") != 0)
        prctl(PR_SET_PTRACER, child);
    int (*start)(const char *) = (int (*)(const char *))dlsym(RTLD_DEFAULT, "sonde_start");
    if (strcmp(argv[1], "start") == 0 && start("output=reported") != 0)
        return 1;
    if (strcmp(argv[1], "exec") == 0)
        execl("/proc/self/exe", argv[0], NULL);
    return let_child_attach();
}
