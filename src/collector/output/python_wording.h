/* python_wording.h: the sentences about Python. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_PYTHON_WORDING_H
#define SONDE_COLLECTOR_OUTPUT_PYTHON_WORDING_H

#include "base/buffer.h"
#include "collector/store/notes.h"

/* Appends what follows the program's name in a NOTE_PYTHON. */
void python_put_note(struct buffer *out, const struct note *note);

#endif
