#include "ui/viewer.h"

#include <string.h>

#include "tables/kinds.h"
#include "ui/assets.h"
#include "ui/live.h"
#include "ui/ranges.h"
#include "ui/selection.h"
#include "ui/stored_history.h"

static const char security_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

static const struct api_route {
    const char *path, *method;
    bool (*answer)(const struct api_call *call);
} api_routes[] = {
    {"api/session", "GET", api_session},
    {"api/capture", "POST", api_capture},
    {"api/flame", "GET", api_flame},
    {"api/top", "GET", api_top},
    {"api/calls", "GET", api_calls},
    {"api/compare", "GET", api_compare},
    {"api/source", "GET", api_source},
    {"api/graph", "GET", api_graph},
    {"api/findings", "GET", api_findings},
    {"api/threads", "GET", api_threads},
    {"api/trace", "GET", api_trace},
    {"api/lanes", "GET", api_lanes},
    {"api/timeline", "GET", api_timeline},
    {"api/slice", "GET", api_slice},
    {"api/curves", "GET", api_curves},
    {"api/range", "GET", api_range},
    {"api/heat", "GET", api_heat},
    {"api/episodes", "GET", api_episodes},
    {"api/instructions", "GET", api_instructions},
    {"api/memory", "GET", api_memory},
    {"api/leaks", "GET", api_leaks},
};

static void replace_text(char **field, const char *text)
{
    free(*field);
    *field = text ? xstrdup(text) : NULL;
}

struct viewer *viewer_create(const char *title)
{
    struct viewer *viewer = xcalloc(1, sizeof *viewer);
    viewer->title = xstrdup(title);
    pthread_mutex_init(&viewer->drawing, NULL);
    pthread_mutex_init(&viewer->lock, NULL);
    return viewer;
}

void viewer_destroy(struct viewer *viewer)
{
    if (viewer == NULL)
        return;
    selection_forget_all(viewer);
    ranges_forget_all(viewer);
    stored_history_destroy(viewer->history.stored);
    VEC_EACH (name, &viewer->live.other_names)
        free(*name);
    VEC_FREE(&viewer->live.other_names);
    loaded_profiles_free(&viewer->profiles);
    pthread_mutex_destroy(&viewer->drawing);
    pthread_mutex_destroy(&viewer->lock);
    warnings_free(&viewer->warnings);
    free(viewer->title);
    free(viewer->start);
    free(viewer->source_path);
    free(viewer->trim_path);
    free(viewer->dump_path);
    free(viewer);
}

static void give_profile(struct loaded_profile *loaded, struct profile *profile,
                         struct warnings *warnings)
{
    loaded->profile = profile;
    loaded->warnings = *warnings;
    *warnings = (struct warnings){0};
}

void viewer_add_profile(struct viewer *viewer, const char *name, struct profile *profile,
                        struct warnings *warnings)
{
    give_profile(loaded_profiles_add(&viewer->profiles, LOADED_MAIN, name, NULL, NULL), profile,
                 warnings);
}

void viewer_add_base(struct viewer *viewer, const char *name, const char *label,
                     struct profile *profile, struct warnings *warnings)
{
    give_profile(loaded_profiles_add(&viewer->profiles, LOADED_BASE, name, "base", label), profile,
                 warnings);
}

void viewer_add_base_file(struct viewer *viewer, const char *name, const char *label,
                          const char *path)
{
    loaded_profiles_add(&viewer->profiles, LOADED_BASE, name, label, label)->file = xstrdup(path);
}

void viewer_add_trace(struct viewer *viewer, struct trace *trace)
{
    loaded_give_trace(loaded_profiles_add(&viewer->profiles, LOADED_MAIN, "trace", NULL, NULL),
                      trace);
}

void viewer_add_warning(struct viewer *viewer, const char *text)
{
    warnings_add(&viewer->warnings, "%s", text);
}

bool viewer_is_empty(const struct viewer *viewer)
{
    return viewer->profiles.all.count == 0;
}

void viewer_set_recording(struct viewer *viewer, const char *dump_path)
{
    viewer->is_recording = true;
    replace_text(&viewer->dump_path, dump_path);
}

void viewer_set_live(struct viewer *viewer, http_handler *routes, void *context, bool is_sonde)
{
    viewer->live.routes = routes;
    viewer->live.context = context;
    viewer->live.is_sonde = is_sonde;
}

void viewer_add_live_profile(struct viewer *viewer, const char *name)
{
    if (name != NULL && !kind_name_is_taken(name))
        VEC_PUSH(&viewer->live.other_names, xstrdup(name));
}

void viewer_set_history(struct viewer *viewer, struct viewer_history access)
{
    viewer->history.exists = true;
    viewer->history.access = access;
}

void viewer_set_stored_history(struct viewer *viewer, struct history *history, const char *source,
                               const struct source_options *options)
{
    viewer->history.loaded_to_ns = history_whole_range(history).to_ns;
    viewer->history.stored = stored_history_create(history, source);
    viewer_set_history(viewer, stored_history_access(viewer->history.stored));
    viewer->history.options = *options;
    viewer->history.options.progress = NULL;
}

void viewer_set_title(struct viewer *viewer, const char *title)
{
    replace_text(&viewer->title, title);
}

void viewer_set_source_paths(struct viewer *viewer, const char *source_path, const char *trim_path)
{
    replace_text(&viewer->source_path, source_path);
    replace_text(&viewer->trim_path, trim_path);
}

void viewer_set_disassembler(struct viewer *viewer, viewer_disassembler *disassemble)
{
    viewer->disassemble = disassemble;
}

void viewer_set_start(struct viewer *viewer, const char *query)
{
    replace_text(&viewer->start, query);
}

bool api_session(const struct api_call *call)
{
    const struct viewer *viewer = call->viewer;
    struct json *json = call->json;
    const struct loaded_profile *trace = loaded_profiles_find(&viewer->profiles, "trace", NULL);
    json_string(json, "title", viewer->title);
    json_string(json, "start", viewer->start ? viewer->start : "");
    json_bool(json, "has_findings", viewer->is_recording || viewer->live.is_sonde);
    json_bool(json, "has_threads", viewer->dump_path != NULL || viewer->live.is_sonde);
    json_bool(json, "has_trace", (trace != NULL && trace->trace != NULL) || viewer->live.is_sonde);
    json_bool(json, "has_history", viewer->history.exists);
    json_bool(json, "has_instructions", viewer->disassemble != NULL);
    json_int(json, "loaded_to", viewer->history.loaded_to_ns);
    call_put_warnings(call, &viewer->warnings);
    loaded_profiles_put_json(&viewer->profiles, json);
    live_put_kinds(viewer, json);
    return true;
}

static bool allow_method(const char *allowed, const struct http_request *request,
                         struct http_response *response)
{
    if (strcmp(strcmp(request->method, "HEAD") == 0 ? "GET" : request->method, allowed) == 0)
        return true;
    http_fail(response, HTTP_METHOD_NOT_ALLOWED, "%s takes only %s", request->path, allowed);
    http_add_header(response, "Allow", "%s", allowed);
    return false;
}

static void answer_api_route(struct viewer *viewer, const struct api_route *api_route,
                             const struct http_request *request, struct http_response *response)
{
    struct json json = {.out = &response->body};
    struct api_call call = {viewer, request, response, &json};
    json_begin_object(&json, NULL);
    call_relock(&call);
    bool answered = api_route->answer(&call);
    call_unlock(&call);
    if (answered) {
        json_end_object(&json);
        response->content_type = HTTP_JSON;
    }
}

static const char *content_type_of(const char *name)
{
    const char *extension = strrchr(name, '.');
    if (strcmp(extension, ".js") == 0)
        return "text/javascript; charset=utf-8";
    if (strcmp(extension, ".css") == 0)
        return "text/css; charset=utf-8";
    return strcmp(extension, ".svg") == 0 ? "image/svg+xml" : HTTP_HTML;
}

static void route(struct viewer *viewer, const char *path, const struct http_request *request,
                  struct http_response *response)
{
    for (size_t i = 0; i < COUNT_OF(api_routes); i++) {
        if (strcmp(api_routes[i].path, path) == 0) {
            if (allow_method(api_routes[i].method, request, response))
                answer_api_route(viewer, &api_routes[i], request, response);
            return;
        }
    }
    const struct web_asset *asset = web_assets;
    while (asset->name != NULL && strcmp(asset->name, *path ? path : "index.html") != 0)
        asset++;
    if (asset->name == NULL) {
        http_fail(response, HTTP_NOT_FOUND, "There is no page %s", request->path);
    } else if (allow_method("GET", request, response)) {
        response->content_type = content_type_of(asset->name);
        buffer_puts(&response->body, asset->text);
    }
}

void viewer_handle(struct viewer *viewer, const char *path, const struct http_request *request,
                   struct http_response *response)
{
    route(viewer, path, request, response);
    http_add_header(response, "Content-Security-Policy", "%s", security_policy);
    http_add_header(response, "Cross-Origin-Resource-Policy", "same-origin");
    http_add_header(response, "Referrer-Policy", "no-referrer");
    /* The same port may serve another recording a moment later. Browsers ask for the icon at each
     * change of address, so that alone is kept. */
    http_add_header(response, "Cache-Control", "%s",
                    strcmp(path, "icon.svg") == 0 ? "max-age=86400" : "no-store");
}
