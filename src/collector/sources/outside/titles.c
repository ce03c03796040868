#include "collector/sources/outside/titles.h"

#include <limits.h>
#include <string.h>

#include "base/proc.h"
#include "base/thread.h"

enum { LONGEST_TITLE = 100, MOST_TITLES = 16384 };

struct title {
    uint64_t process_id;
    bool may_be_inherited; /* A fork has its parent's until it sets its own. */
    char text[];
};

struct title_reading {
    struct job job;
    struct titles *titles;
};

static uint64_t key_of(pid_t pid, uint32_t name)
{
    return (uint64_t)pid << 32 | name;
}

/* A client's port, as in "10.0.0.1(53124)", would make each connection a kind of its own. */
static void tidy(char *text)
{
    char *end = text;
    for (const char *at = text; *at != '\0'; at++) {
        size_t digits = *at == '(' ? strspn(at + 1, "0123456789") : 0;
        if (digits > 0 && at[digits + 1] == ')')
            at += digits + 1;
        else
            *end++ = *at;
    }
    if (end - text > LONGEST_TITLE)
        for (end = text + LONGEST_TITLE; end > text && (*end & 0xC0) == 0x80;)
            end--;
    while (end > text && end[-1] == ' ')
        end--;
    *end = '\0';
}

/* A title is one string in place of all the arguments. Padding and the environment may follow. */
static bool read_title(const struct process *process, struct buffer *line)
{
    if (!proc_read_file(process->pid, "cmdline", line) || process->arguments.size == 0 ||
        strcmp(buffer_text(line), process->arguments.data) == 0)
        return false;
    size_t rest = strlen(line->data) + 1;
    if (rest < line->size && line->data[rest] != '\0' && strchr(line->data, ' ') == NULL)
        return false;
    tidy(line->data);
    return line->data[0] != '\0';
}

/* After an exec, the arguments are another program's. */
static bool is_same_program(const struct process *process)
{
    char path[PATH_MAX];
    size_t length = strlen(process->executable);
    return proc_read_link(process->pid, "exe", path, sizeof path) &&
           strncmp(path, process->executable, length) == 0 &&
           (path[length] == '\0' || strcmp(path + length, " (deleted)") == 0);
}

static size_t shared_words_length(const char *a, const char *b)
{
    size_t length = 0;
    for (size_t i = 0;; i++) {
        if ((a[i] == ' ' || a[i] == '\0') && (b[i] == ' ' || b[i] == '\0'))
            length = i;
        if (a[i] != b[i] || a[i] == '\0')
            return length;
    }
}

void titles_clear(struct titles *titles)
{
    MAP_EACH (entry, &titles->by_process)
        free(entry->pointer);
    map_free(&titles->by_process);
}

static void learn(struct titles *titles, const struct process *process, const char *text)
{
    LOCK_UNTIL_RETURN(&titles->lock);
    if (titles->by_process.count >= MOST_TITLES)
        titles_clear(titles);
    struct map_entry *entry = map_insert(&titles->by_process, key_of(process->pid, process->name));
    struct title *old = entry->pointer;
    if (old != NULL) {
        size_t shared = shared_words_length(old->text, text);
        if (strcmp(old->text, text) == 0)
            return;
        /* Processes that had the same pid share their samples, and so their title. */
        if (!old->may_be_inherited || old->process_id != process->id ||
            memchr(text, ' ', shared) != NULL) {
            old->text[shared] = '\0';
            old->may_be_inherited = false;
            return;
        }
    }
    struct title *title = entry->pointer = xmalloc(sizeof *title + strlen(text) + 1);
    title->process_id = process->id;
    title->may_be_inherited = old == NULL && process->began_by == WIRE_HELLO_FORK;
    memcpy(title->text, text, strlen(text) + 1);
    free(old);
}

static bool run_reading(struct job *job)
{
    struct titles *titles = ((struct title_reading *)job)->titles;
    struct buffer line = {0};
    VEC_EACH (process, &titles->wanted) {
        line.size = 0;
        if (read_title(*process, &line) && is_same_program(*process))
            learn(titles, *process, line.data);
        process_release(*process);
    }
    VEC_FREE(&titles->wanted);
    buffer_free(&line);
    return false;
}

static void finish_reading(struct job *job)
{
    ((struct title_reading *)job)->titles->is_reading = false;
}

void titles_want(struct titles *titles, struct process *process)
{
    if (!titles->is_reading)
        VEC_PUSH(&titles->wanted, process_hold(process));
}

void titles_submit(struct titles *titles, struct jobs *jobs)
{
    if (titles->is_reading || titles->wanted.count == 0)
        return;
    struct title_reading *reading = xmalloc(sizeof *reading);
    *reading = (struct title_reading){{.run = run_reading, .finish = finish_reading}, titles};
    titles->is_reading = true;
    jobs_submit(jobs, &reading->job);
}

char *titles_find(struct titles *titles, pid_t pid, uint32_t name)
{
    LOCK_UNTIL_RETURN(&titles->lock);
    const struct title *title = map_pointer(&titles->by_process, key_of(pid, name));
    return title != NULL && title->text[0] != '\0' ? xstrdup(title->text) : NULL;
}
