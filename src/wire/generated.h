/* generated.h: the record WIRE_GENERATED, about code that a runtime has made.
 *
 * The agent names some of that code itself. A frame of object 0 is then an id that a record has
 * defined (unwind/generated/generated.h). Any other is an address, whose meaning may change, so a
 * stack with one is defined again after each new moment.
 */
#ifndef SONDE_WIRE_GENERATED_H
#define SONDE_WIRE_GENERATED_H

#include <stdint.h>

enum wire_generated_kind {
    WIRE_CODE_FUNCTION,   /* `data` is its name, NUL, its file, NUL. */
    WIRE_CODE_SITE,       /* `data` has a function's id and a line, for each inlined call. */
    WIRE_CODE_MOMENT,     /* `data` is a wire_code_moment, for the stacks that follow. */
    WIRE_CODE_UNREADABLE, /* A runtime has a layout that is not known. */
};

struct wire_generated {
    int64_t time_ns;
    uint64_t id;
    uint32_t kind;
    int32_t line; /* A function's first. */
    uint64_t data[];
};

/* A perf map has no times, so its size says which lines had been written. */
struct wire_code_moment {
    int64_t map_size;
    int64_t fork_ns, parent_map_size; /* At the fork that began this process; or 0 and -1. */
};

#endif
