/* process.h: one process image, and what its records have defined so far.
 *
 * An exec ends one image and starts another with the same pid. Every call needs the collector's
 * lock; none is signal-safe. Fields are for reading.
 */
#ifndef SONDE_COLLECTOR_INTAKE_PROCESS_H
#define SONDE_COLLECTOR_INTAKE_PROCESS_H

#include "base/memory.h"
#include "collector/intake/rights.h"
#include "collector/store/catalog.h"
#include "collector/store/tally.h"
#include "wire/session.h"

enum process_ending {
    PROCESS_RUNNING,
    PROCESS_EXITED,
    PROCESS_KILLED,   /* It ended without calling exit or exec. */
    PROCESS_REPLACED, /* By exec. */
    PROCESS_LEFT,     /* It stopped recording, or the collector did. */
};

/* An executable or a library, at its run-time addresses. */
struct process_object {
    uint32_t module;
    uint64_t bias, start, end;
    uint32_t serial; /* The agent's, or 0. */
};

typedef VEC(struct process_object) process_objects;

struct process {
    struct process *next; /* The next younger live process. */
    uint64_t id;          /* Its segment's. */
    uint64_t family;      /* The same for forks of one image, which share their addresses. */
    pid_t pid;            /* As the collector sees it... */
    pid_t own_pid;        /* ...and in its own namespace, like its records' thread ids. */
    struct rights rights;
    enum wire_greeting_kind began_by;
    enum process_ending ending;
    uint32_t executable_module;
    uint32_t name; /* A text id. */
    char *executable;
    struct buffer arguments; /* Each with its NUL. */
    int64_t start_ns, end_ns;
    struct wire_segment segment; /* The host can write to it at any time. */
    process_objects objects;     /* Those announced and not known to be unloaded, newest last. */
    process_objects unloaded;    /* Those whose addresses no other is known to have taken. */

    struct catalog *catalog;
    struct map modules;      /* By the agent's object index. */
    struct map stacks;       /* By the agent's id: the catalog's, below the second of last use. */
    struct map label_sets;   /* By the agent's id. */
    struct map thread_names; /* By thread id. */
    uint32_t second;         /* Of the current drain. */
    bool has_forgotten;      /* Stacks, at the memory limit. */
    uint32_t ended_threads[32], ended_thread_count; /* The latest, whose names are still kept. */
};

/* Each turns one of the agent's ids into the catalog's, and an unknown one into 0. */
uint32_t process_stack(struct process *process, uint64_t wire_stack);
uint32_t process_labels(const struct process *process, uint32_t wire_labels);

/* The text id of the thread's latest name in the records, else of the process's. */
uint32_t process_thread_name(const struct process *process, uint32_t tid);

/* A key with the stack, labels, names and pid filled in. */
struct tally_key process_key(struct process *process, uint32_t tid,
                             const struct wire_origin *origin);

/* A run-time address of code or data as a catalog frame; module 0 if no known object holds it. */
uint64_t process_locate(const struct process *process, uint64_t address);

/* Learns the objects that no stack has passed through, from /proc. Costs up to a millisecond. */
void process_scan_objects(struct process *process);

/* Takes in a record that defines an object, a stack, a label set or a thread's name, or that ends
 * a thread. Its size must suit its type. */
void process_define(struct process *process, const struct wire_record *record);

/* Adds to `kept` the stacks that were used since that second, and those in the slots. */
void process_mark_stacks(struct process *process, uint32_t since_second, struct map *kept);

/* Drops the stacks that are not keys of `kept`, and asks the agent to define stacks afresh. */
void process_keep_stacks(struct process *process, const struct map *kept);

/* Memory held by the definitions. */
size_t process_bytes(const struct process *process);

/* Frees the text and the definitions, but neither the segment nor the struct. */
void process_free(struct process *process);

#endif
