/* frame.h: reads the function, file and line of one Python frame.
 *
 * Each object's type is checked before it is followed. Signal-safe if the readers are.
 */
#ifndef SONDE_PYTHON_FRAME_H
#define SONDE_PYTHON_FRAME_H

#include "python/interpreter.h"
#include "python/lines.h"

enum { PYTHON_NAME_SIZE = 256, PYTHON_FILE_SIZE = 1024 };

/* A frame's own fields. */
struct python_link {
    uintptr_t previous, code;
    uint64_t position;
    uint8_t owner;
};

struct python_frame {
    int32_t line, first_line;
    uint32_t name_length, file_length;
    bool is_qualified;                                   /* The name is, from 3.11. */
    char name[PYTHON_NAME_SIZE], file[PYTHON_FILE_SIZE]; /* UTF-8, cut to fit. */
};

/* Set the first three, and zero the next three. It lasts for one stack. */
struct python_frame_reader {
    struct python_interpreter *python;
    const struct python_reader *reader;  /* For what a sound frame leads to. */
    const struct python_reader *careful; /* For the rest; it must survive any address. */
    uintptr_t name, file;                /* The strings that `frame` holds. */
    struct generated_memo *lines; /* For python_recall_line, if `reader` reads in place; or NULL. */
    struct python_frame frame;
};

/* False if the frame at `address` cannot be read. */
bool python_read_link(const struct python_frame_reader *frames, uintptr_t address,
                      struct python_link *link);

enum python_frame_state {
    PYTHON_FRAME_NAMED,
    PYTHON_FRAME_HIDDEN, /* Python's own tracebacks leave it out too: it has not begun to run. */
    PYTHON_FRAME_BROKEN,
};

/* Fills `frames->frame`, if it returns PYTHON_FRAME_NAMED. */
enum python_frame_state python_name_frame(struct python_frame_reader *frames,
                                          const struct python_link *link);

#endif
