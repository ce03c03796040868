/* python_fold.h: takes the interpreter's own frames out of the stacks that have Python frames.
 *
 * A stack without any, as of the interpreter's start or of a version that cannot be read, keeps
 * them all. Thread-safe; not signal-safe.
 */
#ifndef SONDE_PROFILE_PYTHON_FOLD_H
#define SONDE_PROFILE_PYTHON_FOLD_H

#include "profile/profile.h"

/* Whether a native function in the file at `path` is CPython's. In a program that has CPython
 * linked in, only its name can tell. */
bool python_owns_function(const char *path, const char *name);

bool profile_has_python(const struct profile *profile);

/* The path of a program that is not Python, in which the evaluator has run; or NULL. */
const char *python_find_host(const struct profile *profile);

/* In place. Values stay. */
void profile_fold_interpreter(struct profile *profile);

#endif
