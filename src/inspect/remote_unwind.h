/* remote_unwind.h: walks the stack of another process's thread: a sleeper's in place, or a copy.
 * Any thread; not signal-safe. */
#ifndef SONDE_INSPECT_REMOTE_UNWIND_H
#define SONDE_INSPECT_REMOTE_UNWIND_H

#include <sys/types.h>

#include "arch/arch.h"
#include "symbols/common/module.h"
#include "unwind/generated/generated.h"
#include "wire/records.h"

/* A module as one process has loaded it. */
struct remote_module {
    struct symbol_module *symbols;
    uint32_t id; /* For its frames. */
    uint64_t bias;
    struct span range, text; /* At run time. */
};

/* A running thread at one moment. */
struct stack_copy {
    struct registers registers;
    const uint8_t *bytes; /* From the stack pointer up. */
    size_t size;
    const uint64_t *kernel_frames; /* Run-time addresses, leaf first, if it was in the kernel. */
    size_t kernel_count;
    const uint64_t *linked_frames; /* The pc, then the return addresses by frame pointers. */
    size_t linked_count;
    struct python_copy *python; /* Of the same moment, or NULL. */
    int64_t time_ns;            /* Or 0 if it was taken just now. */
};

struct remote_thread {
    pid_t tid;
    const struct stack_copy *copy; /* If not NULL, it stands for the stack and the registers. */
    uint64_t pc, sp, fp;
    uint64_t link; /* The link register, or 0. */
    bool has_fp;
    bool is_exact; /* The pc is within the instruction being executed, not an address to return to.
                    */
    /* False if no module holds the run-time address. */
    bool (*find_module)(void *context, uint64_t address, struct remote_module *module);
    void *context;
    struct generated_walk *generated; /* With its host set; or NULL. */
    struct remote_python *python;     /* Its process's, to get Python frames too; or NULL. */
    pid_t own_tid;                    /* For those: its id in its own namespace. */
};

struct remote_stack {
    /* WIRE_FRAMEs, leaf first, without the agent's own. The caller may append one. */
    uint64_t frames[WIRE_MAX_FRAMES + 1];
    size_t count;
    bool is_truncated;
    bool is_provisional; /* It passes through a module that is still being opened. */
    bool is_in_handler;  /* Of a signal. */
    bool has_unreadable_python;
    bool was_denied; /* The kernel refused to read the process's memory. */
};

/* Without a copy, the caller must then check that the thread has not moved meanwhile. */
void remote_unwind(const struct remote_thread *thread, struct remote_stack *stack);

#endif
