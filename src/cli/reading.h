/* reading.h: the options that say where a profile comes from, and loading it for a command.
 * Not signal-safe. */
#ifndef SONDE_CLI_READING_H
#define SONDE_CLI_READING_H

#include "cli/arguments.h"
#include "load/source.h"

/* Starts zeroed. */
struct reading {
    struct source_options source;
    int64_t seconds_ns, timeout_ns;
    const char *comment;
    text_list bases, diff_bases;
    bool normalize;
};

/* For a struct reading. */
extern const struct option_group reading_option_group;

/* Completes `source` from the options, with a progress bar if stderr is a terminal. Returns the
 * exit status, having printed any complaint. */
int reading_prepare(struct reading *reading, const struct arguments *args);

/* After reading_prepare: loads and merges `sources`, minus any bases. Prints the warnings, and
 * the error if it returns NULL. */
struct profile *reading_load(const struct reading *reading, struct source_list sources);

/* Both steps, on all the operands. `status` receives the exit status. */
struct profile *reading_load_operands(struct reading *reading, const struct arguments *args,
                                      int *status);

/* Whether a source, or else the options, which may be NULL, ask for a range. */
bool reading_has_range(const char *typed, const struct source_options *options);

/* Whether its profiles come from a history: it has a range, or a history is all that it has. */
bool reading_is_from_history(const char *typed, const struct source_options *options);

/* Fails if writing to `output`, which may be NULL, would replace one of the inputs. */
bool reading_spares(const struct reading *reading, const struct arguments *args, const char *output,
                    struct error *err);

/* A sample type that the profile lacks is bad usage. Returns the exit status, having said so. */
int reading_check_type(const struct profile *profile, const char *sample_index);

void reading_free(struct reading *reading);

#endif
