/* program.h: tells from a file's first bytes whether the agent can be given to its loader. Both
 * halves start programs, and must agree. Signal-safe. */
#ifndef SONDE_WIRE_PROGRAM_H
#define SONDE_WIRE_PROGRAM_H

#include <stddef.h>

enum {
    WIRE_PROGRAM_START_SIZE = 1024,
    WIRE_MAX_INTERPRETERS = 5, /* The kernel follows no longer a chain of scripts. */
};

/* The build of the agent that musl's dlopen takes, from the folder of the usual one. */
#define WIRE_LATE_AGENT "/sonde/libsonde.so"

enum wire_program {
    WIRE_PROGRAM_USUAL, /* Or it cannot be told. */
    WIRE_PROGRAM_SCRIPT,
    WIRE_PROGRAM_FOREIGN, /* For another processor or word size. */
};

/* Further kinds of hello (session.h), with no segment: why `executable` runs without the agent.
 */
enum wire_refusal {
    WIRE_HELLO_FOREIGN = 18,
    WIRE_HELLO_UNREADABLE, /* The agent's file is, under that root or for that user. */
};

/* `start` has `size` bytes of the file, and room for one more. For a script, `*interpreter` is
 * left pointing at a path in it. */
enum wire_program wire_program_kind(char *start, size_t size, const char **interpreter);

#endif
