/* builder.h: makes a profile out of the catalog's stacks.
 *
 * Samples keep the order in which they were added, and equal ones are not merged. Hold no lock.
 * One thread for each builder; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_BUILDER_H
#define SONDE_COLLECTOR_OUTPUT_BUILDER_H

#include "collector/store/catalog.h"
#include "collector/store/tally.h"
#include "profile/facts.h"

struct builder {
    struct profile *profile; /* Add the sample types before any sample. */
    struct catalog *catalog;
    struct map biases; /* By module, where not the catalog's. Fill it before any sample. */

    struct map locations, mappings, texts; /* The profile's indexes, plus 1, by catalog id. */
    struct map_entry recent[1024];         /* Some of `locations`, by hash. */
    VEC(uint64_t) frames;                  /* By location. */
    VEC(struct profile_label) labels;      /* For the next sample. */
};

void builder_init(struct builder *builder, struct catalog *catalog);

/* Makes this module the first mapping, which readers take for the executable. Call it first. */
void builder_set_executable(struct builder *builder, uint32_t module);

/* Each gives the next sample a label. Empty text and the number 0 give none. */
void builder_label(struct builder *builder, const char *key, const char *text);
void builder_label_number(struct builder *builder, const char *key, int64_t number,
                          const char *unit);

/* Gives it `thread`, `process`, `pid` and the program's own labels. */
void builder_label_origin(struct builder *builder, const struct tally_key *key);

/* Each adds a sample, with one value for each sample type. */
void builder_add_stack(struct builder *builder, uint32_t stack, const int64_t *values);
void builder_add_frames(struct builder *builder, const uint64_t *frames, size_t count,
                        const int64_t *values);

/* Names every location, frees the builder and hands over the profile, whose hidden comments list
 * the files that lack symbols. */
struct profile *builder_finish(struct builder *builder);

#endif
