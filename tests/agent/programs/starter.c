/* starter WAY PROGRAM: runs PROGRAM with two arguments in that way, and ends with its status.
 * A way may start with "jailed-", to make the current folder the root first, or with "cleared-",
 * to empty the environment. */
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

extern __typeof__(posix_spawn) weak_pidfd_spawn __asm__("pidfd_spawn") __attribute__((weak));

#ifndef STATIC
#include "arch/arch.h"

extern __typeof__(posix_spawn) old_spawn;
__asm__(".symver old_spawn, posix_spawn@" ARCH_GLIBC_FIRST);
#endif

static const char *way;

static bool is(const char *name)
{
    return strcmp(way, name) == 0;
}

static bool take(const char *prefix)
{
    bool is_there = strncmp(way, prefix, strlen(prefix)) == 0;
    way += is_there ? strlen(prefix) : 0;
    return is_there;
}

static int child_status(void)
{
    int status;
    return wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 99;
}

static void by_exec(const char *path, const char *folder, char **arguments)
{
    const char *name = arguments[0];
    if (is("execve"))
        execve(path, arguments, environ);
    if (is("execv"))
        execv(path, arguments);
    if (is("execvp"))
        execvp(name, arguments);
    if (is("execvpe"))
        execvpe(name, arguments, environ);
    if (is("execl"))
        execl(path, name, arguments[1], arguments[2], NULL);
    if (is("execle"))
        execle(path, name, arguments[1], arguments[2], NULL, environ);
    if (is("execlp"))
        execlp(name, name, arguments[1], arguments[2], NULL);
    if (is("fexecve"))
        fexecve(open(path, O_PATH | O_CLOEXEC), arguments, environ);
    if (is("execveat"))
        execveat(open(folder, O_PATH), name, arguments, environ, 0);
    if (is("syscall"))
        syscall(SYS_execve, path, arguments, environ);
    if (is("raw_execveat"))
        syscall(SYS_execveat, AT_FDCWD, path, arguments, environ, 0);
}

static bool by_spawn(const char *path, const char *folder, char **arguments)
{
    pid_t child;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addclose(&actions, 99);
    posix_spawn_file_actions_addchdir_np(&actions, folder);
    if (is("posix_spawn"))
        return posix_spawn(&child, path, NULL, NULL, arguments, environ) == 0;
    if (is("posix_spawnp"))
        return posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ) == 0;
    if (is("spawn_elsewhere"))
        return posix_spawn(&child, arguments[0], &actions, NULL, arguments, environ) == 0;
    if (is("pidfd_spawn"))
        return weak_pidfd_spawn(&child, path, NULL, NULL, arguments, environ) == 0;
#ifndef STATIC
    if (is("old_spawn"))
        return old_spawn(&child, path, NULL, NULL, arguments, environ) == 0;
    if (is("pidfd_spawnp")) {
        __typeof__(posix_spawn) *spawn = dlsym(RTLD_DEFAULT, "pidfd_spawnp");
        return spawn(&child, arguments[0], NULL, NULL, arguments, environ) == 0;
    }
#endif
    if (is("vfork") && vfork() == 0) { /* NOLINT(*vfork) */
        execv(path, arguments);
        _exit(98);
    }
    return is("vfork");
}

static int by_shell(const char *path)
{
    char command[4200];
    snprintf(command, sizeof command, is("wordexp") ? "\"$(%s; :)\"" : "%s 'a b' ''", path);
#ifndef STATIC
    wordexp_t words;
    if (is("wordexp") && wordexp(command, &words, WRDE_SHOWERR) == 0)
        return puts(words.we_wordv[0]) > 0 ? 7 : 97;
#endif
    /* NOLINTBEGIN(cert-env33-c) */
    if (is("system"))
        return WEXITSTATUS(system(command));
    return is("popen") ? WEXITSTATUS(pclose(popen(command, "w"))) : 97;
    /* NOLINTEND(cert-env33-c) */
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 96;
    way = argv[1];
    if (take("jailed-") && chroot(".") != 0)
        return 95;
    static char *kept[2], folder[4096];
    if (take("cleared-")) {
        kept[0] = getenv("PATH") - strlen("PATH=");
        environ = kept;
    }
    char *path = argv[2], *name = strrchr(path, '/') + 1;
    snprintf(folder, sizeof folder, "%.*s", (int)(name - path), path);
    char *arguments[] = {name, "a b", "", NULL};
    by_exec(path, folder, arguments);
    return by_spawn(path, folder, arguments) ? child_status() : by_shell(path);
}
