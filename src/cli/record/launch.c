#include "cli/record/launch.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "inspect/program.h"
#include "settings/settings.h"

#define AGENT_NAME "libsonde.so"
#define PRELOAD_SEPARATORS " :"
#define ASAN_ALLOWS_PRELOAD "verify_asan_link_order=0"

/* 0, or why the file cannot be executed. */
static int check_executable(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    return S_ISDIR(status.st_mode) ? EISDIR : access(path, X_OK) == 0 ? 0 : errno;
}

/* As a shell does. Returns 0, or an errno value. */
static int find_command(const char *name, char **found)
{
    if (strchr(name, '/') != NULL)
        return check_executable(*found = xstrdup(name));
    char *folders = xstrdup(getenv("PATH") ? getenv("PATH") : "/usr/local/bin:/usr/bin:/bin");
    char *rest = folders;
    int result = ENOENT;
    for (const char *folder; result != 0 && (folder = strsep(&rest, ":")) != NULL;) {
        free(*found);
        *found = xasprintf("%s/%s", *folder != '\0' ? folder : ".", name);
        int cause = check_executable(*found);
        if (cause == 0 || (cause == EACCES && access(*found, F_OK) == 0))
            result = cause;
    }
    free(folders);
    return result;
}

static int refuse_command(const char *name, int cause)
{
    if (cause == ENOENT && strchr(name, '/') == NULL)
        say("%s: command not found%s", name,
            check_executable(name) == 0 ? "; for the one in this folder, put ./ before it" : "");
    else
        say("cannot run %s: %s", name, strerror(cause));
    return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
}

char *launch_find_agent(struct error *err)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (program == NULL)
        program = realpath((const char *)getauxval(AT_EXECFN), NULL);
    if (program == NULL) {
        error_set_errno(err, "cannot tell where sonde is installed");
        return NULL;
    }
    *strrchr(program, '/') = '\0';
    /* The standalone tarball's program is not in bin/, but with its libraries. */
    bool is_standalone = fnmatch("*/" SONDE_RUNTIME_FOLDER, program, 0) == 0;
    char *expected = xasprintf("%s/%s/lib/" AGENT_NAME, program, is_standalone ? "../../.." : "..");
    char *agent = access(expected, R_OK) == 0 ? realpath(expected, NULL) : NULL;
    if (agent == NULL)
        error_set(err, "cannot read the agent at %s: %s; keep bin/ and lib/ side by side", expected,
                  strerror(errno));
    free(expected);
    free(program);
    return agent;
}

/* The link must be out of other users' reach, since programs will load what it names. It stays,
 * for daemons and for the next run. */
static char *link_agent_in(const char *place, const char *agent)
{
    char *folder =
        xasprintf("%s/sonde-%d-%016" PRIx64, place, geteuid(), hash_bytes(agent, strlen(agent)));
    char *link = xasprintf("%s/" AGENT_NAME, folder);
    struct stat status;
    mkdir(folder, 0755);
    bool is_ours = lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) &&
                   status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
    char *target =
        is_ours && (symlink(agent, link) == 0 || errno == EEXIST) ? realpath(link, NULL) : NULL;
    if (target == NULL || strcmp(target, agent) != 0) {
        free(link);
        link = NULL;
    }
    free(target);
    free(folder);
    return link;
}

/* LD_PRELOAD has no quoting, so a path with a space or a colon needs another name. */
static char *name_for_preload(const char *agent, struct error *err)
{
    const char *const places[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    char *name = strpbrk(agent, PRELOAD_SEPARATORS "$") == NULL ? xstrdup(agent) : NULL;
    for (size_t i = 0; name == NULL && i < COUNT_OF(places); i++)
        if (places[i] && *places[i] == '/' && strpbrk(places[i], PRELOAD_SEPARATORS "$") == NULL)
            name = link_agent_in(places[i], agent);
    if (name == NULL)
        error_set(err,
                  "LD_PRELOAD cannot hold %s, and no temporary folder can hold a link to it; move "
                  "Sonde to a path without spaces or colons",
                  agent);
    return name;
}

int launch_prepare(struct launch_plan *launch, char **arguments)
{
    *launch = (struct launch_plan){.arguments = arguments, .launcher = getpid()};
    int cause = find_command(arguments[0], &launch->executable);
    if (cause != 0)
        return refuse_command(arguments[0], cause);
    struct error err;
    char *agent = launch_find_agent(&err);
    launch->agent = agent ? name_for_preload(agent, &err) : NULL;
    free(agent);
    if (launch->agent != NULL)
        return 0;
    say("%s", err.message);
    return STATUS_OWN_FAILURE;
}

/* Ours goes first, so that it sees the calls meant for a preloaded allocator. */
static void preload(const char *agent)
{
    struct buffer list = {0};
    buffer_puts(&list, agent);
    const char *given = getenv("LD_PRELOAD");
    /* Kept to the letter if possible, for a program that is to have it back. */
    bool is_kept = given != NULL && strstr(given, AGENT_NAME) == NULL;
    if (is_kept)
        buffer_printf(&list, ":%s", given);
    char *earlier = xstrdup(given != NULL && !is_kept ? given : "");
    char *rest = earlier;
    for (const char *library; (library = strsep(&rest, PRELOAD_SEPARATORS)) != NULL;)
        if (*library != '\0' && strncmp(basename(library), AGENT_NAME, strlen(AGENT_NAME)) != 0)
            buffer_printf(&list, ":%s", library);
    setenv("LD_PRELOAD", buffer_text(&list), 1);
    buffer_free(&list);
    free(earlier);
}

/* AddressSanitizer refuses to start behind a preloaded library, unless told. */
static void calm_sanitizer(void)
{
    const char *options = getenv("ASAN_OPTIONS");
    char *joined =
        xasprintf(ASAN_ALLOWS_PRELOAD "%s%s", options ? ":" : "", options ? options : "");
    setenv("ASAN_OPTIONS", joined, 1);
    free(joined);
}

/* systemd addresses sockets and the watchdog to the process that it started. */
static void readdress(const char *variable, pid_t launcher)
{
    char pid[16];
    snprintf(pid, sizeof pid, "%d", getpid());
    if (getenv(variable) != NULL && strtol(getenv(variable), NULL, 10) == launcher)
        setenv(variable, pid, 1);
}

int launch_execute(const struct launch_plan *launch, const char *session)
{
    settings_clear_environment();
    if (!program_refuses_agent(launch->executable)) {
        setenv(WIRE_SESSION_VARIABLE, session, 1);
        preload(launch->agent);
        calm_sanitizer();
    }
    /* As the agent does; a program that it cannot enter is read from outside. */
    struct wire_session parsed;
    if (wire_session_parse(session, &parsed))
        prctl(PR_SET_PTRACER, (unsigned long)parsed.listener);
    readdress("LISTEN_PID", launch->launcher);
    readdress("WATCHDOG_PID", launch->launcher);
    execvp(launch->executable, launch->arguments);
    if (errno != ENOENT)
        return refuse_command(launch->executable, errno);
    say("cannot run %s: its interpreter or loader was not found", launch->executable);
    return STATUS_NOT_FOUND;
}

void launch_free(struct launch_plan *launch)
{
    free(launch->executable);
    free(launch->agent);
}
