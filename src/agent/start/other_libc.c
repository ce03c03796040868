#include "agent/start/other_libc.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/os/kernel_memory.h"
#include "agent/os/text.h"
#include "agent/start/connect.h"
#include "agent/start/environment.h"

#define OWN_EXECUTABLE "/proc/self/exe"

extern char **_dl_argv __attribute__((weak));
const char *gnu_get_libc_version(void) __attribute__((weak));
extern const char find_object[] __asm__("_dl_find_object") __attribute__((weak));

bool other_libc_is_in_use(void)
{
    return find_object == NULL;
}

static char **past_end(char **list)
{
    while (*list != NULL)
        list++;
    return list + 1;
}

/* The kernel's stack holds the count, the arguments, the environment and these, in that order. */
static uintptr_t auxiliary(char **environment, uintptr_t type)
{
    const ElfW(auxv_t) *entry = (const void *)past_end(environment);
    while (entry->a_type != AT_NULL && entry->a_type != type)
        entry++;
    return entry->a_un.a_val;
}

static char **program_arguments(char **environment)
{
    char **first = environment - 1;
    while ((uintptr_t)first[-1] != (uintptr_t)(environment - 1 - first))
        first--;
    return first;
}

/* Under `ld.so PROGRAM` the loader has taken its own out of the list. Their text is still there,
 * after the platform's name and some padding. */
static char **loader_arguments(char **environment)
{
    char *text = (char *)auxiliary(environment, AT_PLATFORM), *last = environment[-2];
    if (text == NULL || text > last)
        return NULL;
    for (text += strlen(text); *text == '\0'; text++)
        continue;
    char **arguments = kernel_map((size_t)(last - text + 2) * sizeof *arguments);
    for (char **end = arguments; end != NULL && text <= last; text += strlen(text) + 1)
        *end++ = text;
    return arguments;
}

static bool is_another_file(const char *path)
{
    struct stat own, other;
    return KERNEL(newfstatat, AT_FDCWD, OWN_EXECUTABLE, &own) == 0 &&
           (KERNEL(newfstatat, AT_FDCWD, path, &other) != 0 || own.st_dev != other.st_dev ||
            own.st_ino != other.st_ino);
}

/* The kernel has put a script's interpreter before its arguments, and will again. */
static char **script_arguments(const char *path, char **arguments)
{
    char start[3];
    if (kernel_read_file(path, start, sizeof start) == 0 || text_after(start, "#!") == NULL)
        return NULL;
    while (*arguments != NULL && strcmp(*arguments, path) != 0)
        arguments++;
    return *arguments != NULL ? arguments : NULL;
}

struct exec_command {
    const char *path;
    char **arguments;
};

static int execute(char *const *environment, void *context)
{
    const struct exec_command *command = context;
    return (int)arch_syscall(SYS_execve, (long)command->path, (long)command->arguments,
                             (long)environment, 0, 0, 0);
}

/* By the name that it was started with if possible, since that becomes the process's name. */
static void start_again(char **environment)
{
    bool is_by_loader = auxiliary(environment, AT_BASE) == 0;
    char **arguments = (is_by_loader ? loader_arguments : program_arguments)(environment);
    const char *path = (const char *)auxiliary(environment, AT_EXECFN);
    if (arguments == NULL || path == NULL)
        return;

    environment_inherit_sandbox(environment);
    struct wire_session session;
    if (environment_session(environment, &session))
        connect_report_refusal(&session,
                               gnu_get_libc_version ? WIRE_HELLO_OLD_GLIBC : WIRE_HELLO_MUSL,
                               is_by_loader ? program_arguments(environment)[0] : path,
                               gnu_get_libc_version ? gnu_get_libc_version() : "");

    struct exec_command command = {is_by_loader ? arguments[0] : path, arguments};
    char **of_script = is_by_loader ? NULL : script_arguments(path, arguments);
    if (of_script != NULL)
        command.arguments = of_script;
    else if (is_another_file(command.path))
        command.path = OWN_EXECUTABLE;
    environment_run_without_agent(environment, execute, &command);
}

void other_libc_leave(void)
{
    static const char refusal[] = "sonde: " OTHER_LIBC_REFUSAL "\n";
    bool is_glibc = &_dl_argv != NULL;
    if (!other_libc_is_in_use() || (is_glibc && environ != NULL))
        return;
    char **environment = is_glibc ? past_end(_dl_argv) : environ;
    bool is_on_stack = (uintptr_t)environment > (uintptr_t)__builtin_frame_address(0);
    if (is_on_stack && environment_preloads_agent(environment) &&
        auxiliary(environment, AT_SECURE) == 0)
        start_again(environment);
    KERNEL(write, STDERR_FILENO, refusal, sizeof refusal - 1);
    KERNEL(exit_group, 127);
}
