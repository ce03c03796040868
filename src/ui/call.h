/* call.h: a viewer's state, and one request to its JSON interface. Private to this folder.
 *
 * A handler runs with the viewer locked, and writes members into the answer's object. A function
 * here that returns false or NULL has made the response an error. Not signal-safe.
 */
#ifndef SONDE_UI_CALL_H
#define SONDE_UI_CALL_H

#include <pthread.h>

#include "ui/loaded.h"
#include "ui/viewer.h"

enum { VIEWER_KEPT_SELECTIONS = 4, VIEWER_KEPT_RANGES = 16 };

struct viewer {
    /* These do not change while serving. */
    char *title, *start, *source_path, *trim_path, *dump_path;
    struct warnings warnings;
    bool is_recording;
    viewer_disassembler *disassemble; /* Or NULL. */
    struct {
        http_handler *routes; /* NULL unless the viewer is live. */
        void *context;
        bool is_sonde;
        VEC(char *) other_names;
    } live;
    struct {
        bool exists;
        struct viewer_history access;
        struct stored_history *stored; /* These three are for a viewer that is not live. */
        int64_t loaded_to_ns;          /* Its end when the profiles were loaded. */
        struct source_options options;
    } history;

    pthread_mutex_t drawing; /* Held while Graphviz runs, and never together with `lock`. */

    pthread_mutex_t lock;
    struct loaded_profiles profiles;
    struct sample_selection *selections[VIEWER_KEPT_SELECTIONS]; /* The last used first. */
    struct ranged_profile *ranges[VIEWER_KEPT_RANGES];           /* Likewise. */
    unsigned capture_count;
};

struct api_call {
    struct viewer *viewer;
    const struct http_request *request;
    struct http_response *response;
    struct json *json;
};

/* A parameter, or NULL if it is absent or empty. */
const char *call_text(const struct api_call *call, const char *name);

/* A parameter that is not negative. `*value` holds the default. */
bool call_number(const struct api_call *call, const char *name, int64_t *value);

/* Whether a parameter is "1". */
bool call_flag(const struct api_call *call, const char *name);

/* Answers with the error. Returns false. */
bool call_fail(const struct api_call *call, const struct error *err);

/* Writes the member "warnings". */
void call_put_warnings(const struct api_call *call, const struct warnings *warnings);

/* Unlocks the viewer around slow work that touches none of its state. Loaded profiles and
 * selections may be gone afterwards. */
void call_unlock(const struct api_call *call);
void call_relock(const struct api_call *call);

/* web/api.d.ts describes what each handler answers. */
bool api_session(const struct api_call *call);
bool api_capture(const struct api_call *call);
bool api_flame(const struct api_call *call);
bool api_top(const struct api_call *call);
bool api_calls(const struct api_call *call);
bool api_compare(const struct api_call *call);
bool api_source(const struct api_call *call);
bool api_instructions(const struct api_call *call);
bool api_graph(const struct api_call *call);
bool api_findings(const struct api_call *call);
bool api_threads(const struct api_call *call);
bool api_memory(const struct api_call *call);
bool api_leaks(const struct api_call *call);
bool api_curves(const struct api_call *call);
bool api_range(const struct api_call *call);
bool api_heat(const struct api_call *call);
bool api_episodes(const struct api_call *call);
bool api_trace(const struct api_call *call);
bool api_lanes(const struct api_call *call);
bool api_timeline(const struct api_call *call);
bool api_slice(const struct api_call *call);

#endif
