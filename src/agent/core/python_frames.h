/* python_frames.h: finds CPython in this process, and adds its frames to the stacks that pass
 * through it. Signal-safe. */
#ifndef SONDE_AGENT_CORE_PYTHON_FRAMES_H
#define SONDE_AGENT_CORE_PYTHON_FRAMES_H

#include "agent/core/thread_scratch.h"
#include "python/interpreter.h"

/* How many interpreters have been found. While it is 0, nothing else here need be called. */
HIDDEN_EXTERN _Atomic uint32_t python_count;

/* The _PyRuntime of the latest that is supported, or empty. It holds the GIL. */
HIDDEN_EXTERN struct span python_runtime;

/* Call when a recording first meets an object. */
void python_note_object(const struct recording *recording, const struct object *object);

enum { PYTHON_FRAMES_ROOM = 32768 };

/* Walks the stack of a struct stack_capture, with Python's frames, and sets its `is_walked`. Needs
 * that much of the caller's stack. */
void python_unwind_stack(void *argument);

/* The interpreter that this process began with or loaded first, if it is supported and has run
 * Python code; else NULL. */
const struct python_interpreter *python_first(void);

/* Where that one, if there is one, defines `name`; or 0. */
uintptr_t python_first_export(const char *name);

/* Tells the collector, once in each recording. */
void python_send_note(struct recording *recording, enum wire_python_note kind, uint32_t version);

#endif
