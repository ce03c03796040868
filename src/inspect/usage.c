#include "inspect/usage.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/proc.h"

enum { MOST_THREADS_CHECKED = 64 };

static struct resident_memory read_memory_of(pid_t tid)
{
    char text[160];
    if (tid == 0 || !proc_read_line(tid, "statm", text, sizeof text))
        return (struct resident_memory){0};
    char *at = text + strcspn(text, " ");
    int64_t resident = strtoll(at, &at, 10);
    int64_t shared = strtoll(at, NULL, 10);
    return (struct resident_memory){resident * getpagesize(), (resident - shared) * getpagesize()};
}

struct resident_memory usage_read_memory(pid_t pid, bool tries_others)
{
    struct resident_memory memory = read_memory_of(pid);
    return memory.bytes == 0 && tries_others ? read_memory_of(proc_other_thread(pid)) : memory;
}

/* The folder has a link for each thread, beside its own two. */
int64_t usage_count_threads(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    struct stat status;
    return proc_is_usable() && stat(path, &status) == 0 ? (int64_t)status.st_nlink - 2 : 0;
}

bool usage_has_ended(pid_t pid)
{
    if (kill(pid, 0) != 0 && errno == ESRCH)
        return true;
    struct buffer status = {0};
    bool is_zombie = proc_read_file(pid, "status", &status) &&
                     strstr(buffer_text(&status), "\nState:\tZ") != NULL &&
                     strstr(buffer_text(&status), "\nThreads:\t1\n") != NULL;
    buffer_free(&status);
    return is_zombie;
}

static bool lists_signal(const char *status, const char *field, int number)
{
    const char *line = strstr(status, field);
    return line != NULL && strtoull(line + strlen(field), NULL, 16) >> (number - 1) & 1;
}

bool usage_holds_signal(pid_t pid, int number)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *tasks = proc_is_usable() ? opendir(path) : NULL;
    if (tasks == NULL)
        return false;
    struct buffer status = {0};
    bool is_held = false;
    const struct dirent *task;
    for (int i = 0; i < MOST_THREADS_CHECKED && !is_held && (task = readdir(tasks)) != NULL; i++) {
        pid_t tid = (pid_t)strtol(task->d_name, NULL, 10);
        status.size = 0;
        is_held = tid > 0 && proc_read_file(tid, "status", &status) &&
                  lists_signal(buffer_text(&status), "\nSigPnd:", number) &&
                  lists_signal(buffer_text(&status), "\nSigBlk:", number);
    }
    buffer_free(&status);
    closedir(tasks);
    return is_held;
}
