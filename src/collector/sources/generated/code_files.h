/* code_files.h: follows the perf maps and jitdump files of one process as they grow.
 *
 * Anyone can put a file in /tmp, so one is read only if it can be the process's own. A fork also
 * has what its parent had listed by then. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_SOURCES_GENERATED_CODE_FILES_H
#define SONDE_COLLECTOR_SOURCES_GENERATED_CODE_FILES_H

#include "collector/store/process.h"
#include "wire/generated.h"

/* When a stack was taken. A size is -1 if it is not known, and the time of the fork 0. */
struct code_moment {
    int64_t time_ns;
    struct wire_code_moment files;
};

/* Opens nothing. The process must outlive the result. */
struct code_files *code_files_create(const struct process *process);
void code_files_destroy(struct code_files *files);

/* Reads what is new, and returns whether there was any. One thread at a time, with no other lock.
 */
bool code_files_refresh(struct code_files *files);

/* The dictionary's frame for what was at `address`, or 0. Any thread; it waits for no file. */
uint64_t code_files_find(struct code_files *files, uint64_t address, struct code_moment moment);

/* The dictionary's frame for a function, whose name may be mangled. Any thread. */
uint64_t code_files_frame(struct dictionary *dictionary, struct symbol_frame function);

#endif
