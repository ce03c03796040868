/* Starts itself with environments of its own making, and with SIGURG blocked and ignored. Each
 * child must find exactly what it was given. */
#include "common.h"
#include <spawn.h>

static char *only_one[] = {"ONLY=one", NULL};
static char *own_options[] = {"ASAN_OPTIONS=verbosity=0", "LD_PRELOAD=libm.so.6", NULL};

static int check_child(char **expected, char **environment)
{
    for (; *expected != NULL; expected++, environment++)
        CHECK(*environment != NULL && getenv(strtok(strdupa(*expected), "=")) != NULL &&
              strcmp(getenv(strtok(strdupa(*expected), "=")), strchr(*expected, '=') + 1) == 0);
    CHECK(*environment == NULL);

    sigset_t mask;
    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGURG));
    CHECK(signal(SIGURG, SIG_DFL) == SIG_IGN);
    compute_for(0.1);
    return 7;
}

int main(int argc, char **argv, char **environment)
{
    if (argc > 1)
        return check_child(argv[1][0] == '1' ? only_one : own_options, environment);

    sigset_t urgent;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    CHECK(sigprocmask(SIG_BLOCK, &urgent, NULL) == 0 && signal(SIGURG, SIG_IGN) == SIG_DFL);
    FOR_SECONDS (1.1) {
        pid_t child;
        CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, (char *[]){"child", "1", NULL},
                          only_one) == 0);
        expect_exit(child, 7);
        if ((child = fork()) == 0)
            _exit(execle("/proc/self/exe", "child", "2", NULL, own_options));
        expect_exit(child, 7);
        CHECK(execl("/no/such/program", "none", NULL) == -1 && errno == ENOENT);
        compute_for(0.1);
    }
    return report_ok();
}
