/* settings.h: what to record and where to send it.
 *
 * One table gives each setting its three spellings: `--heap-rate 1M`, SONDE_HEAP_RATE=1M and
 * sonde_start("heap-rate=1M"). Later sources win. Not signal-safe.
 */
#ifndef SONDE_SETTINGS_SETTINGS_H
#define SONDE_SETTINGS_SETTINGS_H

#include "base/arena.h"
#include "base/option.h"
#include "base/warnings.h"
#include "tables/events.h"
#include "wire/session.h"

/* Text is NULL, and a number 0, when off. */
struct settings {
    const char *output;
    bool force;
    int64_t every_ns, keep;
    int64_t history;               /* In bytes. */
    const char *http, *http_token; /* As typed: the token may be "none" or "@FILE". */
    union rates rates;
    unsigned chosen; /* Those that the user set. */
    const char *drop_frames;
    bool wall, trace, leaks;
    bool skips_runtimes;
    struct event_spec event; /* With the period that was asked for. */
    int64_t flight_ns;
    const char *push, *service;
    const char *push_auth; /* "USER:PASSWORD" or "@FILE". */
    const char *push_tenant, *push_ca;
    int64_t push_every_ns;
    text_list labels; /* Each is "key=value". */
    int64_t memory_limit;
    bool quiet, verbose;
    struct arena storage;
};

/* For the command line. Its target is a struct settings. */
extern const struct option_group settings_options;

/* Sets the defaults. */
void settings_init(struct settings *settings);
void settings_free(struct settings *settings);

/* Reads the SONDE_ variables of `environment`. A bad value or a misspelt name is an error. A
 * name like none of ours may be someone else's, and is only a warning. */
bool settings_read_environment(struct settings *settings, char *const *environment,
                               struct warnings *warnings, struct error *err);

/* Reads "name=value" words separated by white space; a flag needs no value. Quotes of either
 * kind hold spaces, and nothing else is special, so patterns keep their backslashes. */
bool settings_read_text(struct settings *settings, const char *text, struct error *err);

/* Finds settings that contradict or need each other. Call it once all sources are read. */
bool settings_check(const struct settings *settings, struct error *err);

/* Whether `output` is set, and not to "none". */
bool settings_name_a_folder(const struct settings *settings);

/* Puts the rates and `runtimes` into `session`. A rate that the user chose earlier
 * gives way only to another choice. */
void settings_apply(const struct settings *settings, struct wire_session *session);

/* Turns on the rates that wait for a reader, unless the user chose them. */
void settings_apply_reader(struct wire_session *session);

/* Removes every setting from this process's environment, so that none reaches a host. */
void settings_clear_environment(void);

/* Copies the settings' text out of `arguments`, then overwrites the credentials there, where
 * `ps` would show them. */
void settings_hide_credentials(struct settings *settings, char **arguments);

#endif
