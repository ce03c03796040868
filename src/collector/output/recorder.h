/* recorder.h: names the store's steps, and appends them to the history.
 *
 * The history is in the first output folder, or else in memory. Any thread; hold no lock but the
 * saver's. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_RECORDER_H
#define SONDE_COLLECTOR_OUTPUT_RECORDER_H

#include "collector/output/folder.h"
#include "collector/sources/sources.h"
#include "history/file/history_file.h"

/* `limit` is the setting `history`. With 0 the result is NULL, which the rest accept. Call it
 * before the sources start. */
struct recorder *recorder_create(struct sources *sources, int64_t limit);
void recorder_destroy(struct recorder *recorder);

/* When recorder_append should next be called, or INT64_MAX. */
int64_t recorder_due_ns(const struct recorder *recorder, int64_t last_ns);

/* Appends all that has happened. If the history has no folder yet, it moves to `home`, which may be
 * NULL. What cannot be written is tried again later. */
void recorder_append(struct recorder *recorder, const struct folder *home);

/* The same, but it makes sure that the folder has the history. If that is not to be its home, the
 * folder gets a copy, and only `at_end`, which is as in struct query. */
bool recorder_save(struct recorder *recorder, const struct folder *folder, bool is_home,
                   bool at_end, struct error *err);

/* The history up to now, which stays as it is until recorder_release; or NULL if it is off. */
const struct history *recorder_acquire(struct recorder *recorder, struct error *err);
void recorder_release(struct recorder *recorder);

#endif
