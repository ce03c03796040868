/* builder.h: what the legacy readers share: stacks of addresses, and the text that follows them.
 * Private to them; not signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_LEGACY_BUILDER_H
#define SONDE_PROFILE_FORMATS_LEGACY_BUILDER_H

#include "base/map.h"
#include "profile/formats/readers.h"

/* Set `profile` and `reader`, and zero the rest. */
struct builder {
    struct profile *profile;
    struct text_reader *reader;
    struct map locations; /* By address: the index + 1. */
    VEC(uint32_t) stack;  /* Of the sample being read. */
};

/* Which frames pprof drops from a legacy profile, since the file cannot say. */
enum legacy_family { LEGACY_HEAP, LEGACY_JEMALLOC, LEGACY_CONTENTION, LEGACY_OTHER };

void builder_set_period(struct builder *builder, const char *type, const char *unit,
                        int64_t period);

void builder_push(struct builder *builder, uint64_t address);

/* Makes the stack from "@ 0x… 0x…", with `adjustment` added to each. False if more follows. */
bool builder_scan_stack(struct builder *builder, const char *text, int adjustment);

/* Adds a sample with the stack, and empties that. An `object_size` of 0 adds no label. */
void builder_add_sample(struct builder *builder, const int64_t *values, int64_t object_size);

/* Removes the frame above a sample's leaf. */
void builder_drop_second_frame(struct builder *builder, size_t sample);

/* Removes each second frame that is the leaf again, as a return address. */
void builder_drop_repeated_leaves(struct builder *builder);

/* Gives each line to `read_record`, up to the end or the next section. Lines that it refuses are
 * skipped, unless the text ends inside one, which is an error. */
bool builder_read_records(struct builder *builder, bool (*read_record)(void *context, char *line),
                          void *context);

/* Sets the drop_frames of `family`, and frees the builder. */
enum read_outcome builder_complete(struct builder *builder, enum legacy_family family,
                                   bool succeeded);

/* memory_map.c */

bool memory_map_starts_at(const char *line);

/* Reads the rest of the text as a memory map, and gives each location its mapping. If
 * `has_heading`, the map is what follows its heading, from the current line on. */
void memory_map_read(struct builder *builder, bool has_heading);

/* java.c */

/* Reads the lines from the current one on as names for the locations' ids. */
bool java_read_names(struct builder *builder);

/* Reads "AMOUNT COUNT @ IDS" records, each multiplied by the period, and their names. */
bool java_read_contentions(struct builder *builder);

#endif
