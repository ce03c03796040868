/* crashes.h: the processes that have crashed. Not signal-safe. */
#ifndef SONDE_COLLECTOR_STORE_CRASHES_H
#define SONDE_COLLECTOR_STORE_CRASHES_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/map.h"
#include "wire/records.h"

struct process_crash {
    struct wire_crash record; /* Its signal is 0 if there was none. */
    pid_t pid;
    uint32_t tid;
    bool was_raised;                           /* The process sent the signal itself. */
    bool follows_child;                        /* A child of its had died of the same. */
    uint32_t stack, process_name, thread_name; /* The dictionary's ids. */
};

enum { MOST_CRASHES_KEPT = 16 };

/* Empty when zeroed. */
struct crash_list {
    struct process_crash kept[MOST_CRASHES_KEPT]; /* The first with each signal and stack. */
    size_t kept_count;
    int64_t count;
    /* 0 if the process told of its crash; else the signal, above its parent's name. */
    struct map by_pid;
    bool has_first; /* The process that the recording is about is among them. */
};

/* Counts the crash, and returns whether it is kept. */
bool crash_list_add(struct crash_list *list, const struct process_crash *crash);

/* Either may come first: a process tells of its crash, and its parent does. */
void crash_list_note_told(struct crash_list *list, pid_t pid);
void crash_list_note_child(struct crash_list *list, pid_t pid, int signal, uint32_t parent_name);

#endif
