#include "inspect/inject/load.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "wire/attach.h"
#include "wire/program.h"

enum { MOST_AGENT_BYTES = 64 << 20 };

struct loading {
    struct tracee *tracee;
    const struct image *image;
    uint64_t text; /* Room on the thread's stack for an argument. */
    long last_result;
};

static bool call(struct loading *loading, uint64_t function, uint64_t a, uint64_t b, uint64_t c)
{
    struct tracee_call call = {function,
                               {a, b, c},
                               tracee_frame_below(loading->text),
                               .locks = loading->image->loader_state,
                               .last_result = -1};
    bool has_ended = tracee_call(loading->tracee, &call);
    loading->last_result = call.last_result;
    return has_ended;
}

static bool put_text(const struct loading *loading, const char *text)
{
    return strlen(text) < PATH_MAX &&
           tracee_write(loading->tracee, loading->text, text, strlen(text) + 1);
}

static bool open_library(struct loading *loading, const char *path)
{
    char *marked = xasprintf(WIRE_ATTACH_PREFIX "%s", path + 1);
    bool has_ended =
        put_text(loading, marked) && call(loading, loading->image->dlopen, loading->text,
                                          RTLD_NOW | loading->image->dlopen_mode, 0);
    free(marked);
    return has_ended;
}

/* A failed dlopen leaves a message for the host to find. The second call frees it. */
static void clear_error(struct loading *loading)
{
    for (int i = 0; i < 2 && loading->image->dlerror != 0; i++)
        call(loading, loading->image->dlerror, 0, 0, 0);
}

static bool sees_same_file(pid_t tid, const char *path)
{
    char *theirs = xasprintf("/proc/%d/root%s", tid, path);
    struct stat own, other;
    bool is_same = stat(path, &own) == 0 && stat(theirs, &other) == 0 &&
                   own.st_dev == other.st_dev && own.st_ino == other.st_ino;
    free(theirs);
    return is_same;
}

/* The path leads to whatever the process has at that number by now, so only a file that can be
 * sealed and is empty is written. */
static bool fill_file(pid_t tid, long fd, const char *agent)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%ld", tid, fd);
    struct buffer bytes = {0};
    struct stat status;
    int own = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    bool is_filled = fcntl(own, F_GET_SEALS) >= 0 && fstat(own, &status) == 0 &&
                     status.st_size == 0 && file_read(agent, MOST_AGENT_BYTES, &bytes, NULL) &&
                     file_write_fd(own, bytes.data, bytes.size);
    buffer_free(&bytes);
    close(own);
    return is_filled;
}

static bool open_copy(struct loading *loading, const char *agent, pid_t own_pid)
{
    uint64_t syscall = loading->image->syscall;
    /* With the slash, its mapping has the agent's usual base name. */
    if (!put_text(loading, "/libsonde.so") ||
        !call(loading, syscall, SYS_memfd_create, loading->text, MFD_CLOEXEC) ||
        loading->last_result < 0)
        return true;
    long fd = loading->last_result;
    char path[64];
    /* Not "self": a debugger would open its own descriptor. */
    snprintf(path, sizeof path, "/proc/%d/fd/%ld", own_pid, fd);
    bool has_ended = !fill_file(loading->tracee->tid, fd, agent) || open_library(loading, path);
    call(loading, syscall, SYS_close, fd, 0);
    return has_ended;
}

static bool load_file(struct tracee *tracee, struct image *image, const char *agent, pid_t own_pid)
{
    struct registers registers;
    arch_from_ptrace(&tracee->registers, &registers);
    uint64_t text = (registers.value[ARCH_SP] - ARCH_RED_ZONE - PATH_MAX) & -16;
    struct loading loading = {tracee, image, text, 0};
    /* dladdr takes the loader's lock too, and can be abandoned without a trace. */
    if (!call(&loading, image->dladdr, 0, text, 0))
        return false;
    if (sees_same_file(tracee->tid, agent)) {
        if (!open_library(&loading, agent))
            return false;
        if (image_find_agent(image))
            return true;
        clear_error(&loading);
    }
    if (!open_copy(&loading, agent, own_pid))
        return false;
    if (!image_find_agent(image))
        clear_error(&loading);
    return true;
}

bool load_agent(struct tracee *tracee, struct image *image, const char *agent, pid_t own_pid)
{
    char *late = xasprintf("%.*s" WIRE_LATE_AGENT, (int)(strrchr(agent, '/') - agent), agent);
    bool has_ended = load_file(tracee, image, image->is_musl ? late : agent, own_pid);
    free(late);
    return has_ended;
}
