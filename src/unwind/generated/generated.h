/* generated.h: takes a walk across the frames of generated code, and names them.
 *
 * HotSpot and V8 export the layouts of their own structures, and other compilers list their code
 * for debuggers. All of that is only read, so no runtime has to be asked or changed. A name is read
 * once, given to the host with an id, and is that id in a stack from then on. Other generated code
 * keeps its address, for the collector to look up in perf maps and jitdump files.
 *
 * Nothing that is read is trusted. Signal-safe if the host's functions are.
 */
#ifndef SONDE_UNWIND_GENERATED_GENERATED_H
#define SONDE_UNWIND_GENERATED_GENERATED_H

#include "unwind/generated/layouts.h"
#include "unwind/unwind.h"

/* An id is a frame in no module, with this bit, which no address of a program has. */
#define GENERATED_ID_BIT (UINT64_C(1) << 47)

enum { GENERATED_MAX_TEXT = 320, GENERATED_MAX_CALLS = 32, GENERATED_WINDOW_SIZE = 256 };

/* UTF-8, ended by NUL. What does not fit is cut. */
struct generated_text {
    size_t length;
    char bytes[GENERATED_MAX_TEXT];
};

struct generated_function {
    struct generated_text name, file;
    int32_t start_line; /* Or 0. */
};

struct generated_call {
    uint64_t function; /* Its id. */
    int64_t line;
};

struct generated_walk;

struct generated_host {
    /* Called at a walk's first generated frame, to set the fields below. False leaves it alone. */
    bool (*begin)(struct generated_walk *walk);
    /* False unless all the bytes could be read. */
    bool (*copy)(struct generated_walk *walk, uintptr_t address, void *out, size_t size);
    bool (*knows)(struct generated_walk *walk, uint64_t id);
    void (*define_function)(struct generated_walk *walk, uint64_t id,
                            const struct generated_function *function);
    /* A place in code: the functions there, which are defined, innermost inlined one first. */
    void (*define_site)(struct generated_walk *walk, uint64_t id,
                        const struct generated_call *calls, size_t count);
    /* What __register_frame was given for this address, or 0. It may be NULL. */
    uintptr_t (*find_registered)(uintptr_t address);
    /* Whether V8 has been found. It maps a piece of its file again beside its own code, so this is
     * for a host whose modules are mappings. Others leave it NULL. */
    bool (*has_v8)(struct generated_walk *walk);
};

struct generated_walk {
    const struct generated_host *host;

    /* Set by the host's `begin`. */
    struct generated_runtimes *runtimes; /* One for each process, at first zeroed. */
    uintptr_t loader;                    /* Its struct r_debug. */
    int64_t now_ns;
    bool is_own;  /* It is this process, so what cannot vanish is read in place. */
    bool is_late; /* The thread has run on since its stack was copied. */

    /* Results. */
    bool has_addresses; /* Some frame may be an address in no module. */

    /* Private. */
    enum { GENERATED_UNBEGUN, GENERATED_BEGUN, GENERATED_REFUSED } phase;
    int copies_left;
    uintptr_t v8_caller_sp; /* Where the latest of V8's frames has led. */
    uintptr_t v8_script, v8_script_id;
    struct span in_place;
    struct memory memory;
    uint8_t window[GENERATED_WINDOW_SIZE];
};

/* For `cross` in a struct unwind, whose `cross_argument` is the walk. */
enum unwind_crossing generated_cross(struct unwind *unwind, uintptr_t address, bool in_module);

/* Call before each unwind_stack. */
static inline void generated_prepare(struct generated_walk *walk, const struct generated_host *host,
                                     struct unwind *unwind)
{
    walk->host = host;
    walk->phase = GENERATED_UNBEGUN;
    walk->has_addresses = false;
    unwind->cross = generated_cross;
    unwind->cross_argument = walk;
}

/* Whether HotSpot or V8 was found, but with a layout that is not known. */
static inline bool generated_is_unreadable(const struct generated_runtimes *runtimes)
{
    return runtimes->hotspot_state == RUNTIME_UNREADABLE ||
           runtimes->v8_state == RUNTIME_UNREADABLE;
}

#define GENERATED_GDB_DESCRIPTOR "__jit_debug_descriptor"

/* Adds such a variable that the loader's tables do not show. */
void generated_add_descriptor(struct generated_runtimes *runtimes, uintptr_t descriptor);

/* Tables for what __register_frame was given, or for an .eh_frame section. */
struct cfi_tables generated_tables(uintptr_t first_entry, struct memory *memory);

#endif
