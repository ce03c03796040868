/* wording.h: the sentences for what the sources have noted. Any thread; not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_WORDING_H
#define SONDE_COLLECTOR_OUTPUT_WORDING_H

#include "base/warnings.h"
#include "collector/store/store.h"
#include "inspect/inject/inject.h"

/* Why a process's memory may not be read, and the cure. */
extern const char wording_memory_denied[];

/* Adds the note's sentence, unless the list has it. */
void wording_add_note(struct warnings *sentences, const struct note *note);

/* Says it on stderr. */
void wording_print_note(struct note *note);

/* Adds a sentence for each of the first few accounts. */
void wording_add_shortfalls(struct warnings *sentences, struct dictionary *dictionary,
                            const cpu_accounts *accounts);

/* Keeps a sentence of the caller's as a NOTE_WARNING or a NOTE_BLIND_SPOT. */
void wording_note(struct store *store, enum note_kind kind, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Prints a line if `verbose` is set. */
void wording_log(const struct store *store, const char *format, ...) PRINTF_LIKE(2, 3);

/* Why a running process was given no agent, and any cure, as a clause. */
const char *wording_not_entered(enum inject_result cause);

#endif
