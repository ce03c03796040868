#include "inspect/task.h"

#include <dirent.h>
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/arch.h"
#include "base/memory.h"
#include "base/proc.h"

static bool read_text(struct task task, const char *name, char *text, size_t size)
{
    char path[48];
    snprintf(path, sizeof path, "task/%d/%s", task.tid, name);
    return proc_read_line(task.pid, path, text, size);
}

/* The last of the ids on the line "NSpid:", or 0. A list of groups of any length comes first. */
pid_t task_own_id(struct task task)
{
    char path[48];
    snprintf(path, sizeof path, "task/%d/status", task.tid);
    struct buffer text = {0};
    const char *line =
        proc_read_file(task.pid, path, &text) ? strstr(buffer_text(&text), "\nNSpid:") : NULL;
    const char *last = line ? memrchr(line, '\t', 1 + strcspn(line + 1, "\n")) : NULL;
    pid_t id = last ? (pid_t)strtol(last, NULL, 10) : 0;
    buffer_free(&text);
    return id;
}

bool task_list(pid_t pid, bool has_own_namespace, struct map *tids)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *folder = proc_is_usable() ? opendir(path) : NULL;
    if (folder == NULL)
        return false;
    for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        pid_t own = tid > 0 && has_own_namespace ? task_own_id((struct task){pid, tid}) : tid;
        if (own != 0)
            map_insert(tids, own)->value = tid;
    }
    closedir(folder);
    return tids->count > 0;
}

pid_t task_find(pid_t pid, bool has_own_namespace, uint32_t own_tid)
{
    if (!has_own_namespace)
        return (pid_t)own_tid;
    struct map tids = {0};
    task_list(pid, true, &tids);
    const struct map_entry *found = map_find(&tids, own_tid);
    pid_t tid = found ? (pid_t)found->value : 0;
    map_free(&tids);
    return tid;
}

bool task_read_status(struct task task, struct task_status *status)
{
    char text[128]; /* "TID (NAME) STATE", where the name may hold anything. */
    if (!read_text(task, "stat", text, sizeof text))
        return false;
    const char *open = strchr(text, '(');
    const char *close = strrchr(text, ')');
    if (open == NULL || close == NULL || close[1] != ' ')
        return false;
    snprintf(status->name, sizeof status->name, "%.*s", (int)(close - open - 1), open + 1);
    status->state = close[2];
    return true;
}

/* After a stop, a call with a timeout goes on under one number. Only these three do, and their
 * arguments are still there. */
static long resumed_call(const uint64_t *arguments)
{
    enum { MOST_SMALL = 4096 };
    int operation = (int)arguments[1], command = operation & FUTEX_CMD_MASK;
    if (arguments[0] < MOST_SMALL && arguments[2] >= MOST_SMALL)
        return SYS_clock_nanosleep;
    if (arguments[1] >= MOST_SMALL || operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET)
        return SYS_restart_syscall; /* It could be more than one of them. */
    bool is_futex = (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) && operation < 512;
    return is_futex ? SYS_futex : SYS_ppoll;
}

bool task_read_call(struct task task, struct task_call *call)
{
    char text[256]; /* "running", "-1 SP PC" or "NUMBER ARGUMENT… SP PC" */
    if (!read_text(task, "syscall", text, sizeof text))
        return false;
    char *at;
    *call = (struct task_call){.number = strtol(text, &at, 10)};
    if (at == text) {
        errno = EAGAIN;
        return false;
    }
    for (size_t i = 0; call->number >= 0 && i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = strtoull(at, &at, 16);
    call->sp = strtoull(at, &at, 16);
    call->pc = strtoull(at, &at, 16);
    if (call->number == SYS_restart_syscall)
        call->number = resumed_call(call->arguments);
    return true;
}

struct task_times task_read_times(struct task task)
{
    char text[80];
    char *at = text;
    struct task_times times = {0};
    if (read_text(task, "schedstat", text, sizeof text)) {
        times.cpu_ns = strtoll(at, &at, 10);
        times.delay_ns = strtoll(at, &at, 10);
        times.turns = strtoll(at, &at, 10);
    }
    return times;
}

bool task_exists(pid_t pid, bool has_own_namespace, uint32_t own_tid)
{
    struct task task = {pid, task_find(pid, has_own_namespace, own_tid)};
    if (task.tid == 0)
        return task_own_id((struct task){pid, pid}) == 0; /* Without /proc, assume so. */
    if (tgkill(pid, task.tid, 0) != 0 && errno == ESRCH)
        return false;
    struct task_status status;
    return !task_read_status(task, &status) || status.state != 'Z';
}

enum wire_reason task_call_reason(const struct task_call *call)
{
    switch (arch_generic_syscall(call->number)) {
    case SYS_futex:
        return WIRE_ON_FUTEX;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
        return WIRE_ON_SLEEP;
    case SYS_semop:
    case SYS_semtimedop:
        return WIRE_ON_SEM;
    case SYS_accept:
    case SYS_accept4:
        return WIRE_ON_ACCEPT;
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_epoll_pwait:
    case SYS_io_getevents:
    case SYS_io_uring_enter:
        return WIRE_ON_POLL;
    case SYS_wait4:
    case SYS_waitid:
        return WIRE_ON_CHILD;
    case SYS_rt_sigsuspend:
    case SYS_rt_sigtimedwait:
        return WIRE_ON_SIGNAL;
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendfile:
    case SYS_connect:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_flock:
        return WIRE_ON_IO;
    default:
        return WIRE_NOT_WAITING;
    }
}
