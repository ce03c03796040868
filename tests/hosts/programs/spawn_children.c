/* Starts programs with fork, vfork, posix_spawn, system and popen while other threads
 * are busy, checks their status and output, and ends with no children left. */
#include "common.h"
#include <spawn.h>

static const char self[] = "/proc/self/exe";
static char *arguments[] = {"spawn_children", "child", NULL};

static pid_t with_fork(char **environment)
{
    pid_t child = fork();
    if (child == 0) {
        execve(self, arguments, environment);
        _exit(127);
    }
    return child;
}

static pid_t with_vfork(char **environment)
{
    pid_t child = vfork();
    if (child == 0) {
        execve(self, arguments, environment);
        _exit(127);
    }
    return child;
}

static pid_t with_posix_spawn(char **environment)
{
    pid_t child;
    CHECK(posix_spawn(&child, self, NULL, NULL, arguments, environment) == 0);
    return child;
}

static void with_shell(void)
{
    int status = system("exit 7"); /* NOLINT(cert-env33-c): the point. */
    CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 7);

    char output[64] = "";
    FILE *stream = popen("echo hello", "r"); /* NOLINT(cert-env33-c): the point. */
    CHECK(stream != NULL && fread(output, 1, sizeof output - 1, stream) == 6);
    CHECK(strcmp(output, "hello\n") == 0 && pclose(stream) == 0);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "child") == 0) {
        compute_for(0.03);
        return 7;
    }

    char *empty[] = {NULL};
    char **environments[] = {environ, empty};
    struct crew workers;
    crew_start(&workers, 2, mixed_work);
    FOR_SECONDS (1.2) {
        for (size_t i = 0; i < COUNT(environments); i++) {
            expect_exit(with_fork(environments[i]), 7);
            expect_exit(with_vfork(environments[i]), 7);
            expect_exit(with_posix_spawn(environments[i]), 7);
        }
        with_shell();
    }
    crew_stop(&workers);
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
    return report_ok();
}
