/* leak_checks.h: the profiles `lost` and `kept`, each of which pauses the program.
 *
 * One process is checked at a time, on the caller's thread. Hold no lock. Any thread; not
 * signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_LEAK_CHECKS_H
#define SONDE_COLLECTOR_OUTPUT_LEAK_CHECKS_H

#include "collector/sources/sources.h"

struct leak_checks;

/* The caller owns both. */
struct leak_profiles {
    struct profile *lost, *kept;
};

struct leak_checks *leak_checks_create(struct sources *sources);
void leak_checks_destroy(struct leak_checks *checks);

/* Whether the setting `leaks` is on. */
bool leak_checks_are_on(struct leak_checks *checks);

/* Checks the live process `pid`, or with 0 each of them. False if none could be checked. */
bool leak_checks_now(struct leak_checks *checks, pid_t pid, struct leak_profiles *profiles,
                     struct error *err);

/* If the setting is on, makes the last check of that process, or with 0 of each live one that has
 * not had it. `exiting_tid` is the id, in its own namespace, of a thread that waits inside exit();
 * or 0. */
void leak_checks_at_end(struct leak_checks *checks, pid_t pid, uint32_t exiting_tid);

/* The sum of the last checks so far. False if the setting is off, or if there is none and the
 * recording is not `at_end`. */
bool leak_checks_so_far(struct leak_checks *checks, bool at_end, struct leak_profiles *profiles);

void leak_profiles_free(struct leak_profiles *profiles);

#endif
