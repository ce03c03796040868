/* metadata.h: what a recording knows beside its samples. Any thread; hold no lock. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_METADATA_H
#define SONDE_COLLECTOR_OUTPUT_METADATA_H

#include "collector/sources/sources.h"

/* Fills zeroed `metadata`, which the caller frees. */
void query_metadata(struct sources *sources, struct metadata *metadata);

/* Adds the metadata as of the last sync to the profile `name`, and as visible comments those that
 * bear on its numbers. */
void query_annotate(struct sources *sources, struct profile *profile, const char *name);

#endif
