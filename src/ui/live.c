#include "ui/live.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "profile/filter.h"
#include "profile/formats/read.h"
#include "profile/metadata.h"
#include "tables/kinds.h"
#include "ui/selection.h"

#define GO_THREADS "goroutine"

enum { KEPT_PROFILES = 12, KEPT_TRACES = 2 };

void live_put_kinds(const struct viewer *viewer, struct json *json)
{
    json_begin_array(json, "live_profiles");
    KIND_EACH (kind) {
        if (viewer->live.routes == NULL)
            break;
        if (viewer->live.is_sonde || (kind->flags & KIND_IS_IN_GO))
            json_string(json, NULL, kind->name);
        else if (kind->id == KIND_THREADS)
            json_string(json, NULL, GO_THREADS);
    }
    json_end_array(json);
    json_begin_array(json, "moment_profiles");
    KIND_EACH (kind)
        if (kind->flags & KIND_IS_MOMENT)
            json_string(json, NULL, kind->name);
    json_string(json, NULL, GO_THREADS);
    json_end_array(json);
}

bool live_get(const struct api_call *call, const char *route, struct buffer *body,
              struct error *err)
{
    char *target = xasprintf("/debug/pprof/%s", route);
    struct http_request request;
    struct http_response response;
    http_request_init(&request, "GET", target);
    http_response_init(&response);
    /* A reader who leaves or cancels frees the window. */
    request.client_fd = call->request->client_fd;
    request.stop_fd = call->request->stop_fd;
    request.turns = call->request->turns;
    call_unlock(call);
    call->viewer->live.routes(call->viewer->live.context, &request, &response);
    call_relock(call);
    bool answered = response.status == HTTP_OK;
    if (answered) {
        *body = response.body;
        response.body = (struct buffer){0};
    } else {
        error_set(err, "%s", buffer_text(&response.body));
    }
    http_response_free(&response);
    http_request_free(&request);
    free(target);
    return answered;
}

static bool get_window(const struct api_call *call, const char *name, int64_t seconds,
                       struct buffer *body, struct error *err)
{
    struct buffer route = {0};
    http_put_encoded(&route, seconds > 0 && strcmp(name, "cpu") == 0 ? "profile" : name);
    if (seconds > 0)
        buffer_printf(&route, "?seconds=%" PRId64, seconds);
    bool answered = live_get(call, buffer_text(&route), body, err);
    buffer_free(&route);
    return answered;
}

/* Frees the body. */
static struct profile *read_answer(bool answered, struct buffer *body, struct warnings *warnings,
                                   struct error *err)
{
    struct profile *profile = answered ? profile_read(body->data, body->size, warnings, err) : NULL;
    if (profile != NULL)
        profile_apply_drop_frames(profile, warnings);
    buffer_free(body);
    return profile;
}

struct profile *live_range(const struct api_call *call, const char *name, struct range_text range,
                           struct warnings *warnings, struct error *err)
{
    struct buffer route = {0};
    struct buffer body = {0};
    http_put_encoded(&route, name);
    buffer_puts(&route, "?from=");
    http_put_encoded(&route, *range.from != '\0' ? range.from : "0s");
    buffer_puts(&route, "&to=");
    http_put_encoded(&route, range.to);
    struct profile *profile =
        read_answer(live_get(call, buffer_text(&route), &body, err), &body, warnings, err);
    struct metadata metadata = {0};
    if (profile != NULL)
        metadata_read(&metadata, profile);
    VEC_EACH (note, &metadata.range_notes.lines)
        warnings_add_once(warnings, "%s", *note);
    metadata_free(&metadata);
    buffer_free(&route);
    return profile;
}

struct profile *live_profile(const struct api_call *call, const char *name, int64_t seconds,
                             struct warnings *warnings, struct error *err)
{
    struct buffer body = {0};
    return read_answer(get_window(call, name, seconds, &body, err), &body, warnings, err);
}

static struct trace *live_trace(const struct api_call *call, int64_t seconds, struct error *err)
{
    struct buffer body = {0};
    struct trace *trace = NULL;
    if (get_window(call, "trace", seconds, &body, err))
        trace = trace_open_memory(body.data, body.size, "the captured trace", err);
    buffer_free(&body);
    return trace;
}

/* Drops the oldest capture of the kind, if there is no room for another. */
static void make_room(struct viewer *viewer, bool for_trace)
{
    size_t held = 0;
    for (size_t i = viewer->profiles.all.count; i-- > 0;) {
        if ((viewer->profiles.all.items[i]->trace != NULL) == for_trace &&
            ++held == (for_trace ? KEPT_TRACES : KEPT_PROFILES)) {
            selection_forget_all(viewer);
            loaded_profiles_drop(&viewer->profiles, i);
        }
    }
}

static struct loaded_profile *add_capture(struct viewer *viewer, const char *name, int64_t seconds)
{
    char tag[16];
    char clock[16];
    struct tm now;
    snprintf(tag, sizeof tag, "%u", ++viewer->capture_count);
    strftime(clock, sizeof clock, "%T", localtime_r(&(time_t){time(NULL)}, &now));
    char *label =
        seconds > 0 ? xasprintf("%" PRId64 " s to %s", seconds, clock) : xasprintf("at %s", clock);
    struct loaded_profile *loaded =
        loaded_profiles_add(&viewer->profiles, LOADED_CAPTURE, name, tag, label);
    free(label);
    return loaded;
}

bool live_needs_window(const struct viewer *viewer, const char *name)
{
    return strcmp(name, "trace") == 0 || (kind_find(name)->flags & KIND_IS_ON_DEMAND) ||
           strcmp(name, "profile") == 0 || (strcmp(name, "cpu") == 0 && !viewer->live.is_sonde);
}

bool api_capture(const struct api_call *call)
{
    const char *name = call_text(call, "name");
    int64_t seconds = 0;
    if (call->viewer->live.routes == NULL)
        return http_fail(call->response, HTTP_BAD_REQUEST, "No running program is being viewed.");
    if (name == NULL || *name == '.')
        return http_fail(call->response, HTTP_BAD_REQUEST, "Name the profile to capture.");
    if (!http_integer(call->request, "seconds", 0, INT32_MAX, &seconds, call->response))
        return false;
    if (seconds == 0 && live_needs_window(call->viewer, name))
        return true;

    struct error err;
    struct warnings warnings = {0};
    bool is_trace = strcmp(name, "trace") == 0;
    struct trace *trace = is_trace ? live_trace(call, seconds, &err) : NULL;
    struct profile *profile = is_trace ? NULL : live_profile(call, name, seconds, &warnings, &err);
    if (trace == NULL && profile == NULL) {
        warnings_free(&warnings);
        return call_fail(call, &err);
    }
    make_room(call->viewer, is_trace);
    struct loaded_profile *loaded = add_capture(call->viewer, name, seconds);
    loaded->profile = profile;
    loaded->warnings = warnings;
    if (trace != NULL)
        loaded_give_trace(loaded, trace);
    json_string(call->json, "id", loaded->id);
    return true;
}
