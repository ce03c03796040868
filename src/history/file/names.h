/* names.h: the numbered text, frames, stacks, labels and series that a history's values refer to.
 *
 * Each record is kept as the file has it (docs/history-format.md). It refers only to earlier
 * records, and record 0 of each table is empty and means "none".
 * One writer at a time; not signal-safe.
 */
#ifndef SONDE_HISTORY_FILE_NAMES_H
#define SONDE_HISTORY_FILE_NAMES_H

#include "base/intern.h"
#include "base/varint.h"

enum name_table {
    NAMES_TEXT,
    NAMES_MAPPING,
    NAMES_FUNCTION,
    NAMES_LOCATION,
    NAMES_STACK,
    NAMES_LABELS,
    NAMES_KIND,
    NAMES_SERIES,
    NAMES_TABLES
};

/* The fields of each record. In some, a group of fields then repeats. */
enum {
    MAPPING_START,
    MAPPING_LIMIT,
    MAPPING_OFFSET,
    MAPPING_FILE,
    MAPPING_BUILD_ID,
    MAPPING_FLAGS,
    MAPPING_CODE_START, /* Plus 1. */
    MAPPING_ADVICE,
    MAPPING_FIELDS
};
enum { FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_LINE, FUNCTION_FIELDS };
enum { LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_RUNTIME, LOCATION_FIELDS };
enum { LINE_FUNCTION, LINE_NUMBER, LINE_COLUMN, LINE_FIELDS };
enum { STACK_CALLERS, STACK_LOCATION, STACK_FIELDS };
enum { LABEL_KEY, LABEL_TEXT, LABEL_NUMBER, LABEL_UNIT, LABEL_FIELDS };
enum { KIND_FIELD_NAME, KIND_FIELDS };
enum { TYPE_NAME, TYPE_IS_LEVEL, TYPE_FIELDS };
enum { SERIES_KIND, SERIES_STACK, SERIES_LABELS, SERIES_FIELDS };

enum { NAMES_MAX_FIELDS = 1024, NAMES_MAX_DEPTH = 4096, NAMES_MAX_KINDS = 1024 };
enum { HISTORY_MAX_TYPES = 4 };

struct name_record {
    size_t count;
    uint64_t fields[NAMES_MAX_FIELDS];
};

/* A kind of profile. */
struct history_kind {
    const char *name;
    size_t type_count;
    const char *types[HISTORY_MAX_TYPES];
    bool is_level[HISTORY_MAX_TYPES]; /* The values are changes of an amount, as of the live heap.
                                       */
};

/* One stack with one set of labels, in one kind. */
struct history_series {
    uint32_t kind, stack, labels;
    uint32_t units[HISTORY_MAX_TYPES]; /* What one sample weighs. Values are stored as multiples. */
};

struct history_names {
    struct intern tables[NAMES_TABLES];
    size_t record_bytes;
    VEC(uint16_t) depths; /* By stack. */
    VEC(struct history_kind) kinds;
    VEC(struct history_series) series;
};

void names_init(struct history_names *names);
void names_free(struct history_names *names);

/* Each returns the record's number, and adds it if it is new. */
uint32_t names_add_text(struct history_names *names, const char *text);
uint32_t names_add(struct history_names *names, enum name_table table, const uint64_t *fields,
                   size_t count);
uint32_t names_add_kind(struct history_names *names, const struct history_kind *kind);

/* The same for a record of no more than SERIES_FIELDS + HISTORY_MAX_TYPES fields, but it is not
 * added: 0 if it is absent. */
uint32_t names_find(const struct history_names *names, enum name_table table,
                    const uint64_t *fields, size_t count);

/* The number of the kind with that name, or 0. */
uint32_t names_find_kind(const struct history_names *names, const char *name);

const char *names_text(const struct history_names *names, uint64_t text);
void names_get(const struct history_names *names, enum name_table table, uint64_t id,
               struct name_record *record);

/* Returns the stack of the callers, and sets the leaf. `stack` is not 0. */
uint32_t names_pop(const struct history_names *names, uint32_t stack, uint32_t *location);

/* The table that a field refers to, or NAMES_TABLES for a plain number. */
enum name_table names_field_table(enum name_table table, size_t field);

/* About the memory that they take. */
size_t names_bytes(const struct history_names *names);

/* Appends the body of a chunk with the records past `written`, if any, and advances that. */
void names_encode(const struct history_names *names, size_t written[NAMES_TABLES],
                  struct buffer *body);

/* Adds the records of such a body. False if one is malformed or repeated. */
bool names_decode(struct history_names *names, struct varint_reader body);

#endif
