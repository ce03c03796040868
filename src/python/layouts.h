/* layouts.h: where each version of CPython keeps what a stack needs, in a build with a GIL.
 *
 * tests/python/test_layouts.py checks every number against that version's headers. To add a
 * version, add its row and run that test, whose print_layout.c.in prints the numbers. Signal-safe.
 */
#ifndef SONDE_PYTHON_LAYOUTS_H
#define SONDE_PYTHON_LAYOUTS_H

#include <stdint.h>

enum { PYTHON_OLDEST = 9, PYTHON_NEWEST = 15 };

/* The same in all versions. */
enum {
    PYTHON_OBJECT_TYPE = 8,
    PYTHON_OBJECT_SIZE = 16,
    PYTHON_TYPE_NAME = 24,
    PYTHON_BYTES_DATA = 32,
    PYTHON_TEXT_STATE = 32, /* A byte, with the next three in it. */
    PYTHON_TEXT_KIND_UNIT = 4,
    PYTHON_TEXT_IS_COMPACT = 32,
    PYTHON_TEXT_IS_ASCII = 64,
    PYTHON_OWNED_BY_GENERATOR = 1,
    PYTHON_FREE_THREADED = 16, /* In _PyRuntime, from 3.13. */
};

/* Offsets in bytes. What a version lacks is 0. */
struct python_layout {
    uint8_t minor;
    /* In _PyRuntime and in an interpreter. From 3.13 these four move between patch releases, and
     * the number is the place in _PyRuntime that holds the offset. */
    uint8_t finalizing, first_interpreter, next_interpreter, first_thread;
    /* In a thread state. In 3.11 and 3.12 `top_frame` leads to a record on the C stack... */
    uint8_t next_thread, thread_id, top_frame;
    uint8_t cframe_top, cframe_previous; /* ...which has these. */
    /* In a frame. From 3.12, an owner of `entry_owner` or more marks one on the C stack. */
    uint8_t previous, code, position, owner, entry_owner;
    /* In a code object. The name is the qualified one from 3.11. */
    uint8_t first_line, file, name, lines, first_traceable, bytecode;
    /* Where a compact string's characters start. */
    uint8_t ascii_text, other_text;
};

/* That of Python 3.`minor`, or NULL. */
const struct python_layout *python_layout_of(unsigned minor);

#endif
