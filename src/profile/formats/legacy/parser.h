/* parser.h: what the legacy readers share: stacks of addresses, and the text that follows them.
 * Private to them; not signal-safe. */
#ifndef SONDE_PROFILE_FORMATS_LEGACY_PARSER_H
#define SONDE_PROFILE_FORMATS_LEGACY_PARSER_H

#include "base/map.h"
#include "profile/formats/readers.h"

/* Set `profile` and `reader`, and zero the rest. */
struct legacy_parser {
    struct profile *profile;
    struct text_reader *reader;
    struct map locations; /* By address: the index + 1. */
    VEC(uint32_t) stack;  /* Of the sample being read. */
};

/* Which frames pprof drops from a legacy profile, since the file cannot say. */
enum legacy_family { LEGACY_HEAP, LEGACY_JEMALLOC, LEGACY_CONTENTION, LEGACY_OTHER };

void legacy_set_period(struct legacy_parser *parser, const char *type, const char *unit,
                       int64_t period);

void legacy_push(struct legacy_parser *parser, uint64_t address);

/* Makes the stack from "@ 0x… 0x…", with `adjustment` added to each. False if more follows. */
bool legacy_scan_stack(struct legacy_parser *parser, const char *text, int adjustment);

/* Adds a sample with the stack, and empties that. An `object_size` of 0 adds no label. */
void legacy_add_sample(struct legacy_parser *parser, const int64_t *values, int64_t object_size);

/* Removes the frame above a sample's leaf. */
void legacy_drop_second_frame(struct legacy_parser *parser, size_t sample);

/* Removes each second frame that is the leaf again, as a return address. */
void legacy_drop_repeated_leaves(struct legacy_parser *parser);

/* Gives each line to `read_record`, up to the end or the next section. Lines that it refuses are
 * skipped, unless the text ends inside one, which is an error. */
bool legacy_read_records(struct legacy_parser *parser,
                         bool (*read_record)(void *context, char *line), void *context);

/* Sets the drop_frames of `family`, and frees the parser. */
enum read_outcome legacy_complete(struct legacy_parser *parser, enum legacy_family family,
                                  bool succeeded);

/* memory_map.c */

bool memory_map_starts_at(const char *line);

/* Reads the rest of the text as a memory map, and gives each location its mapping. If
 * `has_heading`, the map is what follows its heading, from the current line on. */
void memory_map_read(struct legacy_parser *parser, bool has_heading);

/* java.c */

/* Reads the lines from the current one on as names for the locations' ids. */
bool java_read_names(struct legacy_parser *parser);

/* Reads "AMOUNT COUNT @ IDS" records, each multiplied by the period, and their names. */
bool java_read_contentions(struct legacy_parser *parser);

#endif
