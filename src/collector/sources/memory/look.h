/* look.h: one look at the resident memory of some processes, which divides all of it into rows.
 *
 * A page that several have counts in the first. It reads /proc, so hold no lock of the store's.
 * One thread for each look; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_MEMORY_LOOK_H
#define SONDE_COLLECTOR_SOURCES_MEMORY_LOOK_H

#include "collector/store/store.h"
#include "inspect/resident/regions.h"

enum agent_presence { AGENT_ABSENT, AGENT_CAME_LATE, AGENT_FROM_START };

/* A process, and what its agent has recorded. */
struct look_subject {
    pid_t pid;
    uint32_t name; /* A text id. */
    enum agent_presence agent;
    bool sees_heap; /* Any block may have been sampled. */
    heap_block_list blocks;
    mapped_ranges mappings;
    /* Fills in those four, or is NULL. It is called once the pages are listed, so that a process
     * that grows has no page whose mapping is not recorded yet. False if it has ended. */
    bool (*describe)(struct look_subject *subject, struct store *store, struct process *process);
    struct store *store;
    struct process *process;
};

/* A row of `parts` has the text of its detail in `state`, and these in `reason`. Its amount is
 * bytes. Where its stack's blocks pin those, its count is the bytes of the blocks. */
#define LOOK_REASON(part, allocator) ((part) | (allocator) << 8)
#define LOOK_PART(reason) ((enum memory_part)((reason)&0xff))
#define LOOK_ALLOCATOR(reason) ((enum malloc_id)((reason) >> 8))
#define LOOK_NO_STACK UINT32_MAX

struct memory_look {
    int references;
    int64_t time_ns, resident_bytes, processes;
    bool is_at_exit; /* The first process was waiting to exit. */
    struct sample_table parts;
    struct sample_table mappings; /* A row's count is its mapped bytes; its amount, the resident. */
};

/* What looks share. Set the first three in a zeroed one. */
struct look_context {
    struct dictionary *dictionary;
    struct map *allocator_sites; /* The places whose mappings were seen to be an allocator's. */
    int64_t work;                /* For each process: see struct process_pages. */
    bool has_several;            /* Set it if more than one process will be added. */
    struct map seen_pages, seen_mappings;
};

/* Has one reference. */
struct memory_look *look_create(void);

/* Accepts NULL. */
void look_release(struct memory_look *look);

/* False, with nothing added, if the process has ended. */
bool look_add(struct memory_look *look, struct look_context *context, struct look_subject *subject);

void look_context_free(struct look_context *context);

#endif
