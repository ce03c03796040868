/* The tarball's bin/sonde: executes the real program under the loader that lies beside it. An ELF
 * file can name its loader only by a fixed path, and a script would need a shell. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <unistd.h>

#include "standalone/bare.h"
#include "standalone/loader_variables.h"

#define RUNTIME_FOLDER "../" SONDE_RUNTIME_FOLDER "/"

enum { MOST_LINKS = 40, STATUS_OWN_FAILURE = 125 };

static size_t length_of(const char *text)
{
    size_t length = 0;
    while (text[length] != '\0')
        length++;
    return length;
}

/* Follows `name` from the folder that `path` is in, as a symbolic link is followed. */
static bool follow(char path[PATH_MAX], const char *name)
{
    size_t kept = *name == '/' ? 0 : length_of(path), size = length_of(name) + 1;
    while (kept > 0 && path[kept - 1] != '/')
        kept--;
    if (kept + size > PATH_MAX)
        return false;
    for (size_t i = 0; i < size; i++)
        path[kept + i] = name[i];
    return true;
}

static bool read_link(const char *path, char target[PATH_MAX])
{
    long length = BARE_CALL(readlinkat, AT_FDCWD, path, target, PATH_MAX - 1);
    target[length > 0 ? length : 0] = '\0';
    return length > 0;
}

static const char *executed_path(char **environment)
{
    while (*environment++ != NULL)
        continue;
    for (const Elf64_auxv_t *entry = (void *)environment; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_EXECFN)
            return (const char *)entry->a_un.a_val;
    return "";
}

static bool find_self(char path[PATH_MAX], char **environment)
{
    if (read_link("/proc/self/exe", path))
        return true;
    static char target[PATH_MAX];
    bool fits = follow(path, executed_path(environment));
    for (int links = 0; fits && links < MOST_LINKS && read_link(path, target); links++)
        fits = follow(path, target);
    return fits;
}

static int fail(const char *path, long error)
{
    const char *cause = error == -ENOENT   ? ": it is missing; keep bin/ and lib/ side by side"
                        : error == -EACCES ? ": permission denied"
                        : error == -ENAMETOOLONG ? ": the path is too long"
                        : error == -E2BIG        ? ": the argument list is too long"
                        : error == -ENOMEM       ? ": out of memory"
                                                 : "; unpack the tarball again";
    const char *const parts[] = {"sonde: cannot run ", path, cause, "\n"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        BARE_CALL(write, STDERR_FILENO, parts[i], length_of(parts[i]));
    return STATUS_OWN_FAILURE;
}

int main(int count, char **arguments, char **environment)
{
    static char loader[PATH_MAX], program[PATH_MAX];
    if (!find_self(loader, environment) || !follow(loader, RUNTIME_FOLDER "ld.so") ||
        !follow(program, loader) || !follow(program, "sonde"))
        return fail(loader, -ENAMETOOLONG);
    if (count == 0)
        return STATUS_OWN_FAILURE;
    loader_variables_mark(environment, LOADER_SHOWN, LOADER_HIDDEN);
    /* The word before the arguments is their count, which has been read. */
    arguments[-1] = "sonde";
    arguments[0] = program;
    return fail(loader, BARE_CALL(execve, loader, arguments - 1, environment));
}
