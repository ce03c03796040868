/* viewer.h: the browser interface: its pages, and the JSON that they ask for.
 *
 * It knows no transport. Every address in the pages is relative, so `sonde web` serves it at the
 * root and a collector under /debug/pprof/ui/. Fill a viewer first; then any number of threads may
 * call viewer_handle. Not signal-safe.
 */
#ifndef SONDE_UI_VIEWER_H
#define SONDE_UI_VIEWER_H

#include "base/warnings.h"
#include "http/message.h"
#include "load/source.h"
#include "profile/profile.h"
#include "report/view.h"
#include "trace/file/trace.h"

struct viewer;

/* An empty viewer. `title` names the source. All text given to a viewer is copied. */
struct viewer *viewer_create(const char *title);

/* No request may be under way. Accepts NULL. */
void viewer_destroy(struct viewer *viewer);

void viewer_set_title(struct viewer *viewer, const char *title);

/* Adds a profile, which the viewer then owns, and moves its warnings into the viewer. */
void viewer_add_profile(struct viewer *viewer, const char *name, struct profile *profile,
                        struct warnings *warnings);

/* The same for a profile that the one called `name` can be compared with. The pages know it as
 * "NAME@base". */
void viewer_add_base(struct viewer *viewer, const char *name, const char *label,
                     struct profile *profile, struct warnings *warnings);

/* A base in a file, which is read when it is first chosen. */
void viewer_add_base_file(struct viewer *viewer, const char *name, const char *label,
                          const char *path);

/* Adds a trace, which the viewer then owns. */
void viewer_add_trace(struct viewer *viewer, struct trace *trace);

/* Adds a sentence that every view shows. */
void viewer_add_warning(struct viewer *viewer, const char *text);

/* Whether it has neither a profile nor a trace. */
bool viewer_is_empty(const struct viewer *viewer);

/* Says that the profiles are one recording, which has findings. `dump_path` names its thread
 * dump in JSON, or is NULL. */
void viewer_set_recording(struct viewer *viewer, const char *dump_path);

/* Makes the viewer capture from a running program. `routes` answers requests under
 * /debug/pprof/: all of Sonde's if `is_sonde`, else those of a Go program. */
void viewer_set_live(struct viewer *viewer, http_handler *routes, void *context, bool is_sonde);

/* Lets a live viewer offer a profile that is no row of tables/kinds.h, such as an event's. Ignores
 * the name of one that is, and NULL. */
void viewer_add_live_profile(struct viewer *viewer, const char *name);

/* How a viewer reads a live program's history, which stays as it is between the two calls. Zeroed,
 * it means that the pages of the collector behind `routes` are asked. */
struct viewer_history {
    const struct history *(*acquire)(void *context, struct error *err);
    void (*release)(void *context);
    void *context;
};

/* Gives a live viewer curves and ranges. */
void viewer_set_history(struct viewer *viewer, struct viewer_history access);

/* The same for a folder or a file, which may still be growing. The viewer owns `history`, which
 * came from `source`, and names the frames of ranges with those options, whose text must outlive
 * it. */
void viewer_set_stored_history(struct viewer *viewer, struct history *history, const char *source,
                               const struct source_options *options);

/* Allows source files to be read, under these folders only. Each list may be NULL. */
void viewer_set_source_paths(struct viewer *viewer, const char *source_path, const char *trim_path);

/* Appends what `sonde disasm --format json` gives for the functions, and warns of what it lacks. */
typedef void viewer_disassembler(struct buffer *out, const struct view *view,
                                 struct pattern *functions, struct warnings *warnings);

/* Allows the machine code of sampled functions to be shown. */
void viewer_set_disassembler(struct viewer *viewer, viewer_disassembler *disassemble);

/* The query that the pages take when they are opened without one. */
void viewer_set_start(struct viewer *viewer, const char *query);

/* Answers the request for `path`, the part after the viewer's own prefix and its last slash. */
void viewer_handle(struct viewer *viewer, const char *path, const struct http_request *request,
                   struct http_response *response);

#endif
