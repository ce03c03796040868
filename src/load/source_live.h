/* source_live.h: the sources that are fetched: URLs and processes. Not signal-safe.
 * Errors and warnings do not name the source. */
#ifndef SONDE_LOAD_SOURCE_LIVE_H
#define SONDE_LOAD_SOURCE_LIVE_H

#include "load/source.h"

bool source_is_process(const char *name);

/* The one process of a tree that a source asks for, as a child's pid:N or with ?pid=; else 0. A
 * history holds the whole tree. */
int source_only_pid(const char *typed);

/* Fetches "pid:N" from its collector. */
struct profile *source_fetch_process(const char *name, const struct source_options *options,
                                     struct warnings *warnings, struct error *err);

/* The steps of the options' range, of a process or a server. */
struct history *source_fetch_history(const char *name, const struct source_options *options,
                                     struct warnings *warnings, struct error *err);

/* The full URL for what the user typed, with its path, `seconds` and range. Release with free(). */
char *source_complete_url(const char *name, const struct source_options *options);

/* A full URL with its last part and its query, but for pid=, replaced by `route`. Release with
 * free(). */
char *source_sibling_url(const char *url, const char *route);

struct profile *source_fetch_url(const char *url, const struct source_options *options,
                                 struct warnings *warnings, struct error *err);

/* Asks the server of `url` to name the locations that have no name, but for those in the
 * mapping `except`. A failure is a warning. */
void source_ask_for_names(struct profile *profile, const char *url, uint32_t except,
                          const struct source_options *options, struct warnings *warnings);

/* Writes a new file in pprof's folder for fetched profiles, and says where. */
void source_save_copy(const struct profile *profile, struct warnings *warnings);

#endif
