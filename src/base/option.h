/* option.h: tables that describe the fields of a struct, so that they can be set by name.
 *
 * The command line, the shell and URLs share these tables. In a name, '_' and '-' are the same.
 * Not signal-safe.
 */
#ifndef SONDE_BASE_OPTION_H
#define SONDE_BASE_OPTION_H

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/memory.h"

typedef VEC(const char *) text_list;

/* The type of the field. Text is never copied: it must outlive the struct. */
enum option_kind {
    OPTION_FLAG,     /* bool */
    OPTION_TEXT,     /* const char *; "" is stored as NULL */
    OPTION_LIST,     /* text_list, one item for each use; the owner frees it with VEC_FREE */
    OPTION_INTEGER,  /* int64_t */
    OPTION_NUMBER,   /* double, finite and not negative */
    OPTION_DURATION, /* int64_t nanoseconds, from "1.5s", "20ms", "2m"; a bare number is seconds */
    OPTION_CHOICE,   /* int or an enum: an index into `choices` */
    OPTION_CALL,     /* Whatever `set` does. A flag if there is no `value_name`. */
};

struct option_spec {
    const char *name;
    enum option_kind kind;
    size_t offset;              /* Of the field in the struct. */
    const char *value_name;     /* "FILE", as help shows it; NULL for a flag. */
    const char *help;           /* One line. NULL hides the option from help. */
    const char *alias;          /* Another name, such as "o". */
    const char *const *choices; /* Ends with NULL. */
    /* Receives the whole struct. A flag's value is "true" or "false". */
    bool (*set)(void *target, const struct option_spec *spec, const char *value, struct error *err);
};

struct option_group {
    const char *title;
    const struct option_spec *specs; /* Ends with an entry that has no name. */
};

/* OPTION("output", TEXT, struct job, output, "FILE", "Write here", .alias = "o") */
#define OPTION(name_, kind_, type, field, value_name_, ...)                                        \
    {                                                                                              \
        .name = (name_), .kind = OPTION_##kind_, .offset = offsetof(type, field),                  \
        .value_name = (value_name_), .help = __VA_ARGS__                                           \
    }

/* Loops over the options of a group. */
#define OPTION_EACH(spec, group)                                                                   \
    for (const struct option_spec *(spec) = (group)->specs; (spec)->name != NULL; (spec)++)

/* The option with that name or alias, or NULL. */
const struct option_spec *option_find(const struct option_group *group, const char *name);

/* Stores `value` in `target`, which is left alone on failure. NULL turns a flag on. */
bool option_set(const struct option_spec *spec, void *target, const char *value, struct error *err);

/* Reads a value as OPTION_DURATION does. */
bool option_parse_duration(const char *value, int64_t *out, struct error *err);

/* Appends the field's value as option_set reads it. Nothing for a list or a call. */
void option_put_value(struct buffer *out, const struct option_spec *spec, const void *target);

/* Appends those of `names` that `typed` may be a misspelling of, each after `prefix` and
 * separated by commas. If there is none, appends them all and returns false. */
bool option_put_suggestions(struct buffer *out, const char *typed, const text_list *names,
                            const char *prefix);

/* Fails with "unknown KIND 'TYPED'" and the names that may have been meant. */
bool option_fail_unknown(struct error *err, const char *kind, const char *typed,
                         const text_list *names, const char *prefix);

#endif
