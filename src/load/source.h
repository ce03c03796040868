/* source.h: turns what the user named into one profile, ready for reports. Not signal-safe.
 *
 * A source is a file, "-", a recording folder, a URL (or HOST:PORT), or "pid:N". One that
 * has a history may end in "@FROM..TO" (source_history.h). Sources are merged, symbolized and
 * demangled, and the profile's drop_frames is applied. If the first of several is an ELF file, it
 * is the BINARY. The caller owns the result; NULL means bad input.
 */
#ifndef SONDE_LOAD_SOURCE_H
#define SONDE_LOAD_SOURCE_H

#include "base/warnings.h"
#include "history/read/range.h"
#include "http/fetch.h"
#include "profile/merge.h"

/* For the error about a folder without profiles. */
#define SOURCE_UNSAVED_ADVICE                                                                      \
    "if one has just begun there, read its program as pid:N (see `sonde ps`)"

#define SOURCE_BAD_RANGE "'%.60s' is not a range such as 10s..20s, -5m.. or 14:03..14:05"

/* All optional. */
struct source_options {
    const char *profile_name; /* --profile: picks from a folder or a process; "cpu" by default. */
    const char *binary;       /* Replaces the first mapping's file. */
    const char *symbolize;    /* -symbolize: none, local, remote, force, demangle=…, with ':'. */
    int seconds, timeout;     /* -seconds and -timeout, for URLs and processes. */
    struct range_text range;  /* --from and --to, for a source without a range of its own. */
    struct fetch_tls tls;     /* -tls_ca, -tls_cert, -tls_key. */
    bool save_copy;           /* Keep what was fetched from a URL in $PPROF_TMPDIR or ~/pprof. */
    /* Called now and then while loading; `fraction` is of the step that `doing` describes. */
    void (*progress)(void *context, const char *doing, double fraction);
    file_check *check_start;           /* For source_fetch_route: see fetch_request. */
    bool (*keep_going)(void *context); /* On any thread. False abandons a fetch. */
    void *context;
};

struct source_list {
    const char *const *names;
    size_t count;
};

/* Finds a bad `symbolize`, which is a usage error, before anything is loaded. */
bool source_options_check(const struct source_options *options, struct error *err);

struct profile *source_load(struct source_list sources, const struct source_options *options,
                            struct warnings *warnings, struct error *err);

struct source_comparison {
    struct source_list bases;
    enum subtraction kind;
    bool normalize;
};

/* `sources` minus the bases: -base, -diff_base and -normalize. */
struct profile *source_load_compared(struct source_list sources,
                                     const struct source_comparison *comparison,
                                     const struct source_options *options,
                                     struct warnings *warnings, struct error *err);

/* What source_load does last, for a profile that was read in another way: names its frames and
 * applies drop_frames. The options have passed source_options_check. */
void source_name_profile(struct profile *profile, const struct source_options *options,
                         struct warnings *warnings);

/* Whether `path` is an ELF file. */
bool source_is_binary(const char *path);

/* Whether `name` is fetched (a URL or a process) rather than read. It may have a range. */
bool source_is_live(const char *name);

/* The source as it may appear in messages. Release with free(). */
char *source_shown_name(const char *name);

/* Appends the body of another route of a live source's server, such as "threads?format=json".
 * A status other than 200 is an error. */
bool source_fetch_route(const char *name, const char *route, const struct source_options *options,
                        struct buffer *body, struct error *err);

#endif
