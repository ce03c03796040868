/* saver.h: writes the recording as it goes, so that killing the collector loses little.
 *
 * It saves every 20 seconds, and sooner each time the cgroup comes closer to its limit, since the
 * kernel may then kill both halves at once. A save that would itself reach the limit is left out.
 * It also has the history appended to, takes the dated snapshots, and keeps symbol tables within
 * what memory allows. Any thread; hold no other lock. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_SAVER_H
#define SONDE_COLLECTOR_OUTPUT_SAVER_H

#include "collector/output/leak_checks.h"
#include "collector/output/recorder.h"
#include "profile/thread_dump.h"
#include "settings/settings.h"

struct saver *saver_create(struct sources *sources, struct recorder *recorder, int64_t memory_limit,
                           thread_dump_printer *print_dump);

/* Claims the folder that `settings` ask for, if any. `program` names a default one, or is NULL. */
bool saver_add_output(struct saver *saver, const struct settings *settings, pid_t pid,
                      const char *program, struct error *err);

/* Whether the folder that `settings` name is written already. */
bool saver_has_output(struct saver *saver, const struct settings *settings, pid_t pid);

bool saver_start(struct saver *saver, struct error *err);

/* Writes the files of every output folder now. `at_end` is as in struct query; the first folder
 * then gives way to a temporary one if it cannot be written. Says what failed on stderr. */
bool saver_save(struct saver *saver, bool at_end);

/* Writes the path of the first output folder, as the user would type it; "" if there is none. */
void saver_folder(struct saver *saver, char *path, size_t size);

/* Waits for a save that is under way. */
void saver_stop(struct saver *saver);

/* The checks whose results it saves. */
struct leak_checks *saver_leak_checks(struct saver *saver);

void saver_destroy(struct saver *saver);

#endif
