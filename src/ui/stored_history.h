/* stored_history.h: the history of a folder or a file, which is opened again when it has changed.
 * Thread-safe; not signal-safe. */
#ifndef SONDE_UI_STORED_HISTORY_H
#define SONDE_UI_STORED_HISTORY_H

#include "ui/viewer.h"

struct stored_history;

/* Takes over `history`, which was opened from `source`. */
struct stored_history *stored_history_create(struct history *history, const char *source);

/* Accepts NULL. */
void stored_history_destroy(struct stored_history *stored);

struct viewer_history stored_history_access(struct stored_history *stored);

#endif
