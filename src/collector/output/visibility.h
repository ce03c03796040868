/* visibility.h: finds out what the agent cannot see, and words it for the facts. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_VISIBILITY_H
#define SONDE_COLLECTOR_OUTPUT_VISIBILITY_H

#include <sys/types.h>

#include "base/buffer.h"
#include "base/map.h"
#include "base/warnings.h"
#include "collector/store/catalog.h"

struct collector;
struct feed;
struct wire_greeting;

/* Why the agent cannot be preloaded into the program at `path`, which is called `name`: a
 * sentence that the caller frees. NULL if nothing stands in the way. Any thread. */
char *visibility_obstacle(struct catalog *catalog, const char *path, const char *name);

/* Whether the loader of the program at `path` must not be given the agent. */
bool visibility_refuses_agent(const char *path);

/* Notes a greeting that says why a program runs without the agent, and ignores any other. Needs
 * the collector's lock. */
void visibility_note_refusal(struct collector *collector, pid_t pid,
                             const struct wire_greeting *greeting);

/* For a process whose exec has not led to a greeting yet. Returns true, having noted why, if none
 * will come. This and the next need the collector's lock. */
bool visibility_explain_exec(struct collector *collector, struct feed *feed);

/* Notes what the flags of a process's header say. */
void visibility_note_process(struct collector *collector, struct feed *feed);

/* Adds a sentence for each of the ledger's `executables` whose allocator is out of reach. Reads
 * symbol tables: hold no lock. */
void visibility_explain_allocators(struct catalog *catalog, const struct map *executables,
                                   struct warnings *unseen);

/* Arguments, each with its NUL, as a command for a shell. Profiles get shared, so what looks like
 * a password is masked. The caller frees the result. */
char *visibility_command_line(const struct buffer *arguments);

#endif
