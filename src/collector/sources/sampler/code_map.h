/* code_map.h: the code that a process without an agent has mapped, and stacks through it.
 *
 * The map follows the records of samples, so it is right for a sample even if the process has moved
 * on. A file is opened when a stack first passes through it. Hold no lock but the sampler's; not
 * signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_SAMPLER_CODE_MAP_H
#define SONDE_COLLECTOR_SOURCES_SAMPLER_CODE_MAP_H

#include "base/proc.h"
#include "collector/store/process.h"
#include "inspect/remote_unwind.h"

struct code_range {
    struct proc_mapping mapping; /* It owns the path. */
    bool is_opened;
    struct remote_module module; /* Without `symbols` if it is no ELF file. */
};

/* Set `process` and `rights` in a zeroed one. */
struct code_map {
    struct process *process;
    struct rights rights;
    struct remote_python *python; /* Or NULL. */
    VEC(struct code_range) ranges;
};

/* Adds a mapping, in place of what lay at its addresses. */
void code_map_add(struct code_map *code, const struct proc_mapping *mapping);

/* Makes it what /proc says now. Returns whether that has a range which is new. */
bool code_map_read(struct code_map *code);

/* Gives an empty map the ranges of the process that it was forked from. */
void code_map_inherit(struct code_map *code, const struct code_map *parent);

/* The module of the mapped file with that path, or 0. */
uint32_t code_map_find_file(struct code_map *code, const char *path);

/* The dictionary's stack for a copy from thread `tid`. */
uint32_t code_map_unwind(struct code_map *code, pid_t tid, const struct stack_copy *copy);

void code_map_free(struct code_map *code);

#endif
