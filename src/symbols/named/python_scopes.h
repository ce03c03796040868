/* python_scopes.h: qualified names for Python 3.9 and 3.10, whose code knows only its plain name.
 * They come from the classes and functions around it in the source. Not signal-safe. */
#ifndef SONDE_SYMBOLS_NAMED_PYTHON_SCOPES_H
#define SONDE_SYMBOLS_NAMED_PYTHON_SCOPES_H

#include "symbols/common/module.h"

/* Appends what goes before the name of the code that starts at `first_line`, such as "Cache." or
 * "main.<locals>.". Nothing if the source has no such code there. */
void python_put_scope(const char *source, size_t size, const char *name, int32_t first_line,
                      struct buffer *out);

/* The same from the frame's file. A process names that, so it is read only if it is a regular file
 * that anyone may read, or that of an ordinary user who runs this program. */
void python_put_scope_of(const struct symbol_frame *frame, struct buffer *out);

#endif
