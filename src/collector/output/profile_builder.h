/* profile_builder.h: makes a profile out of the dictionary's stacks.
 *
 * Samples keep the order in which they were added, and equal ones are not merged. Hold no lock.
 * One thread for each builder; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_PROFILE_BUILDER_H
#define SONDE_COLLECTOR_OUTPUT_PROFILE_BUILDER_H

#include "collector/store/dictionary.h"
#include "collector/store/sample_table.h"
#include "profile/metadata.h"

/* Set the first two in a zeroed one. */
struct profile_builder {
    struct profile *profile; /* Add the sample types before any sample. */
    struct dictionary *dictionary;
    struct map biases; /* By module, where not the dictionary's. Fill it before any sample. */

    struct map locations, mappings, texts; /* The profile's indexes, plus 1, by dictionary id. */
    struct map_entry recent[1024];         /* Some of `locations`, by hash. */
    VEC(uint64_t) frames;                  /* By location. */
    VEC(struct profile_label) labels;      /* For the next sample. */
};

/* The module's mapping, added if it is new. Readers take the first for the executable. */
uint32_t builder_mapping(struct profile_builder *builder, uint32_t id);

/* Each gives the next sample a label. Empty text and the number 0 give none. */
void builder_label(struct profile_builder *builder, const char *key, const char *text);
void builder_label_number(struct profile_builder *builder, const char *key, int64_t number);

/* Gives it `thread`, `process`, `pid` and the program's own labels. */
void builder_label_origin(struct profile_builder *builder, const struct sample_key *key);

/* Adds a sample, with one value for each sample type. */
void builder_add_stack(struct profile_builder *builder, uint32_t stack, const int64_t *values);

/* Names every location, frees the builder and hands over the profile, whose hidden comments list
 * the files that lack symbols. */
struct profile *builder_finish(struct profile_builder *builder);

#endif
