/* route.h: the table of routes, and what their answers share. Private to this folder.
 * Any thread; not signal-safe. */
#ifndef SONDE_SERVICE_ROUTES_ROUTE_H
#define SONDE_SERVICE_ROUTES_ROUTE_H

#include "collector/collector.h"
#include "collector/output/queries.h"
#include "history/read/range.h"
#include "http/message.h"
#include "service/routes/scrapes.h"
#include "tables/kinds.h"

#define GO_PREFIX "/debug/pprof/"
#define LEGACY_PREFIX "/pprof/"

enum { DEFAULT_WINDOW_SECONDS = 30, MAX_WINDOW_SECONDS = 3600 };

/* One request, with the parameters that all routes have. */
struct route_call {
    struct collector *collector;
    const struct http_request *request;
    struct http_response *response;
    const char *profile; /* The route's, or NULL. */
    pid_t pid;           /* From ?pid=, or 0. */
    struct scrapes *scrapes;
    enum scraper scraper;
    bool is_by_pid; /* It came from this machine, by pid:N. */
};

struct route_spec {
    const char *path;
    void (*answer)(const struct route_call *call);
    const char *profile;
    const char
        *about; /* For the index, which lists the routes under GO_PREFIX. NULL: the kind's. */
    bool takes_post;
};

/* Ends with an entry that has no path. */
extern const struct route_spec route_table[];

/* capture.c. Each function that fails has put the reason in the response. */

struct capture_options {
    int64_t seconds;        /* The window's length; 0 is all of the recording so far. */
    bool one_address_space; /* For a legacy body, which cannot hold negative values either. */
    enum scraper scraper;
};

/* The call's profile, or NULL. It comes with a turn, so that a crowd of readers holds few. */
struct profile *capture_profile(const struct route_call *call, struct capture_options capture);

/* Destroys that profile and ends the turn. Accepts NULL. */
void capture_release(const struct route_call *call, struct profile *profile);

/* Sets `*seconds` from the parameter, if it is there. */
bool capture_seconds(const struct route_call *call, int64_t *seconds);

/* Waits out a window, or less if serving ends. False if the client has left. */
bool capture_wait(const struct route_call *call, int64_t nanoseconds);

/* The process in ?pid=, or else the first. It lives in `list`, which the caller frees. */
const struct listed_process *capture_process(const struct route_call *call,
                                             struct process_listing *list);

/* Whether ?pid= is absent or names a live process. */
bool capture_check_pid(const struct route_call *call);

/* If the profile is switched off, appends `prefix` and a sentence that names the setting. */
bool capture_explain_off(struct collector *collector, const char *profile, const char *prefix,
                         struct buffer *out);

/* Fails the call, because its text has passed the store's `table_limit`. `remedy` is another way to
 * ask. */
void capture_refuse_size(const struct route_call *call, const char *remedy);

/* Marks the body as a binary file to be saved under this name. */
void capture_attach(const struct route_call *call, const char *name, const char *suffix);

/* history.c */

/* From ?from= and ?to=. */
struct range_text capture_range_text(const struct route_call *call);

/* For a route that cannot answer for a range. False if one was asked for. */
bool capture_refuse_range(const struct route_call *call, const char *why);

/* As capture_profile, for that range. */
struct profile *capture_range(const struct route_call *call);

void answer_history(const struct route_call *call);

/* go.c */
void answer_profile(const struct route_call *call);
void answer_cpu_window(const struct route_call *call);
void answer_trace(const struct route_call *call);
void answer_flight(const struct route_call *call);
void answer_cmdline(const struct route_call *call);
void answer_processes(const struct route_call *call);

/* resident.c */
void answer_resident_json(const struct route_call *call);

/* leaks.c */
void answer_leaks(const struct route_call *call);

/* legacy.c */
void answer_legacy_cmdline(const struct route_call *call);
void answer_legacy_cpu(const struct route_call *call);
void answer_legacy_heap(const struct route_call *call);
void answer_legacy_growth(const struct route_call *call);
void answer_legacy_contention(const struct route_call *call);

/* symbol.c */
void answer_symbol(const struct route_call *call);
void answer_legacy_symbol(const struct route_call *call);

/* index.c */
void answer_index(const struct route_call *call);

#endif
