#include "ui/live.h"

#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#include "base/clock.h"
#include "profile/filter.h"
#include "profile/formats/read.h"
#include "profile/leak_summary.h"
#include "tables/kinds.h"
#include "ui/selection.h"
#include "ui/standalone.h"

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
    VEC_EACH (name, &viewer->live.other_names)
        json_string(json, NULL, *name);
    json_end_array(json);
    json_begin_array(json, "moment_profiles");
    KIND_EACH (kind)
        if (kind->flags & KIND_IS_MOMENT)
            json_string(json, NULL, kind->name);
    json_string(json, NULL, GO_THREADS);
    json_string(json, NULL, LEAKS_ROUTE);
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
        const char *text = buffer_text(&response.body);
        error_set(err, "%.*s", (int)strcspn(text, "\n"), text);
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

/* Drops the capture of the kind that was used longest ago, if there is no room for another. */
static void make_room(struct viewer *viewer, bool for_trace)
{
    struct loaded_profile **all = viewer->profiles.all.items;
    size_t held = 0;
    size_t oldest = 0;
    for (size_t i = 0; i < viewer->profiles.all.count; i++)
        if ((all[i]->trace != NULL) == for_trace &&
            (held++ == 0 || all[i]->last_use < all[oldest]->last_use))
            oldest = i;
    if (held >= (for_trace ? KEPT_TRACES : KEPT_PROFILES)) {
        selection_forget_all(viewer);
        loaded_profiles_drop(&viewer->profiles, oldest);
    }
}

static struct loaded_profile *add_capture(struct viewer *viewer, const char *name,
                                          int64_t window_ns)
{
    char clock[16];
    struct tm now;
    strftime(clock, sizeof clock, "%T", localtime_r(&(time_t){time(NULL)}, &now));
    char *label = window_ns > 0 ? xasprintf("%s to %s", text_duration(window_ns).text, clock)
                                : xasprintf("so far, at %s", clock);
    /* So that an old link names no capture of a later server. */
    uint32_t salt = 0;
    (void)!getrandom(&salt, sizeof salt, 0);
    char *tag = xasprintf("%u-%06x", ++viewer->capture_count, salt >> 8);
    struct loaded_profile *loaded =
        loaded_profiles_add(&viewer->profiles, LOADED_CAPTURE, name, tag, label);
    loaded->window_ns = window_ns;
    free(tag);
    free(label);
    return loaded;
}

/* A collector ends with its program, so it can give the page no later answer about this capture. */
static void put_last_picture(struct json *json, const struct profile *profile)
{
    struct view view;
    struct view_options options = view_options_default();
    if (view_open(&view, profile, &options, NULL, NULL)) {
        standalone_put_graph(json, "picture", &view, false);
        view_close(&view);
    }
}

/* Whether asking for it takes a window, even without `seconds`. */
static bool needs_window(const struct viewer *viewer, const char *name)
{
    return strcmp(name, "trace") == 0 ||
           (kind_find(name)->flags & (KIND_IS_ON_DEMAND | KIND_IS_MOMENT)) == KIND_IS_ON_DEMAND ||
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
    if (seconds == 0 && needs_window(call->viewer, name))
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
    int64_t asked_ns = seconds * NS_PER_S;
    int64_t lasted_ns = is_trace ? trace_info(trace)->duration_ns : profile->duration_ns;
    bool is_cut = lasted_ns > 0 && lasted_ns < asked_ns - asked_ns / 20;
    if (is_cut)
        warnings_add(
            &warnings,
            "This capture ended after %s of the %s that were asked for, as when the program ends.",
            text_duration(lasted_ns).text, text_duration(asked_ns).text);
    if (is_cut && !is_trace)
        put_last_picture(call->json, profile);
    struct loaded_profile *loaded = add_capture(call->viewer, name, is_cut ? lasted_ns : asked_ns);
    loaded->profile = profile;
    loaded->warnings = warnings;
    if (trace != NULL)
        loaded_give_trace(loaded, trace);
    json_string(call->json, "id", loaded->id);
    call_put_warnings(call, &loaded->warnings);
    loaded_profiles_put_json(&call->viewer->profiles, call->json);
    return true;
}
