/* interpreter.h: recognises CPython in a loaded object, and lists its threads.
 * Signal-safe if the reader is. */
#ifndef SONDE_PYTHON_INTERPRETER_H
#define SONDE_PYTHON_INTERPRETER_H

#include "python/exports.h"
#include "python/layouts.h"

#define PYTHON_EVALUATOR "_PyEval_EvalFrameDefault"

enum python_support {
    PYTHON_ABSENT,
    PYTHON_SUPPORTED,
    PYTHON_OTHER_VERSION, /* Too old or too new, or an alpha or beta release. */
    PYTHON_OTHER_BUILD,   /* Free-threaded, or with traced references. */
};

enum python_type { PYTHON_CODE, PYTHON_TEXT, PYTHON_BYTES, PYTHON_TYPE_COUNT };

/* Addresses are those at run time. */
struct python_interpreter {
    uint32_t version; /* As PY_VERSION_HEX; 0 if it is before 3.9. */
    const struct python_layout *layout;
    struct span extent, data; /* Of the object. */
    struct span runtime;      /* _PyRuntime. */
    struct span evaluator[2]; /* _PyEval_EvalFrameDefault, and the compiler's cold part of it. */
    uintptr_t finalizing;     /* A word that is not 0 while the interpreter shuts down. */
    uintptr_t first_interpreter;
    uint64_t next_interpreter, first_thread; /* Offsets in one. */
    /* Found by name as they are first met. A symbol's address will not do, since a program that
     * embeds Python may have its own copy of a type. */
    _Atomic uintptr_t types[PYTHON_TYPE_COUNT];
};

/* Fills `python` if the object is a supported CPython; of any other, only the version. */
enum python_support python_identify(struct python_interpreter *python,
                                    const struct python_exports *exports);

/* Whether `address` is in the function that runs bytecode. */
static inline bool python_is_evaluator(const struct python_interpreter *python, uintptr_t address)
{
    return span_holds(python->evaluator[0], address, 1) ||
           span_holds(python->evaluator[1], address, 1);
}

/* Calls `visit` with each thread state of each interpreter and its thread's pthread_t, until that
 * returns true. The lists may change meanwhile, so the reader must survive any address. */
void python_visit_threads(const struct python_interpreter *python,
                          const struct python_reader *reader,
                          bool (*visit)(void *context, uintptr_t state, uintptr_t handle),
                          void *context);

#endif
