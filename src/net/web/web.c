#include "net/web/web.h"

#include <string.h>

#include "net/web/assets.h"
#include "net/web/live.h"
#include "net/web/selection.h"

static const char security_policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

static const struct endpoint {
    const char *path, *method;
    bool (*answer)(const struct api_call *call);
} endpoints[] = {
    {"api/session", "GET", api_session},   {"api/capture", "POST", api_capture},
    {"api/flame", "GET", api_flame},       {"api/top", "GET", api_top},
    {"api/calls", "GET", api_calls},       {"api/compare", "GET", api_compare},
    {"api/source", "GET", api_source},     {"api/graph", "GET", api_graph},
    {"api/findings", "GET", api_findings}, {"api/threads", "GET", api_threads},
    {"api/trace", "GET", api_trace},       {"api/lanes", "GET", api_lanes},
    {"api/timeline", "GET", api_timeline}, {"api/slice", "GET", api_slice},
};

static void replace_text(char **field, const char *text)
{
    free(*field);
    *field = text ? xstrdup(text) : NULL;
}

struct web *web_create(const char *title)
{
    struct web *web = xcalloc(1, sizeof *web);
    web->title = xstrdup(title);
    pthread_mutex_init(&web->drawing, NULL);
    pthread_mutex_init(&web->lock, NULL);
    return web;
}

void web_destroy(struct web *web)
{
    if (web == NULL)
        return;
    selection_forget_all(web);
    shelf_free(&web->shelf);
    pthread_mutex_destroy(&web->drawing);
    pthread_mutex_destroy(&web->lock);
    warnings_free(&web->warnings);
    free(web->title);
    free(web->start);
    free(web->source_path);
    free(web->trim_path);
    free(web->dump_path);
    free(web);
}

static void give_profile(struct entry *entry, struct profile *profile, struct warnings *warnings)
{
    entry->profile = profile;
    entry->warnings = *warnings;
    *warnings = (struct warnings){0};
}

void web_add_profile(struct web *web, const char *name, struct profile *profile,
                     struct warnings *warnings)
{
    give_profile(shelf_add(&web->shelf, ENTRY_MAIN, name, NULL, NULL), profile, warnings);
}

void web_add_base(struct web *web, const char *name, const char *label, struct profile *profile,
                  struct warnings *warnings)
{
    give_profile(shelf_add(&web->shelf, ENTRY_BASE, name, "base", label), profile, warnings);
}

void web_add_base_file(struct web *web, const char *name, const char *label, const char *path)
{
    shelf_add(&web->shelf, ENTRY_BASE, name, label, label)->file = xstrdup(path);
}

void web_add_trace(struct web *web, struct trace *trace)
{
    entry_give_trace(shelf_add(&web->shelf, ENTRY_MAIN, "trace", NULL, NULL), trace);
}

void web_add_warning(struct web *web, const char *text)
{
    warnings_add(&web->warnings, "%s", text);
}

bool web_is_empty(const struct web *web)
{
    return web->shelf.entries.count == 0;
}

void web_set_recording(struct web *web, const char *dump_path)
{
    web->is_recording = true;
    replace_text(&web->dump_path, dump_path);
}

void web_set_live(struct web *web, http_handler *routes, void *context, bool is_sonde)
{
    web->live.routes = routes;
    web->live.context = context;
    web->live.is_sonde = is_sonde;
}

void web_set_source_paths(struct web *web, const char *source_path, const char *trim_path)
{
    replace_text(&web->source_path, source_path);
    replace_text(&web->trim_path, trim_path);
}

void web_set_start(struct web *web, const char *query)
{
    replace_text(&web->start, query);
}

bool api_session(const struct api_call *call)
{
    const struct web *web = call->web;
    struct json *json = call->json;
    const struct entry *trace = shelf_find(&web->shelf, "trace", NULL);
    json_string(json, "title", web->title);
    json_string(json, "start", web->start ? web->start : "");
    json_bool(json, "has_findings", web->is_recording || web->live.is_sonde);
    json_bool(json, "has_threads", web->dump_path != NULL || web->live.is_sonde);
    json_bool(json, "has_trace", (trace != NULL && trace->trace != NULL) || web->live.is_sonde);
    call_put_warnings(call, &web->warnings);
    shelf_put_json(&web->shelf, json);
    json_begin_array(json, "live_profiles");
    for (const char *const *name = live_profile_names(web); *name != NULL; name++)
        json_string(json, NULL, *name);
    json_end_array(json);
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

static void answer_endpoint(struct web *web, const struct endpoint *endpoint,
                            const struct http_request *request, struct http_response *response)
{
    struct json json = {.out = &response->body};
    struct api_call call = {web, request, response, &json};
    json_begin_object(&json, NULL);
    call_relock(&call);
    bool answered = endpoint->answer(&call);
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

static void route(struct web *web, const char *path, const struct http_request *request,
                  struct http_response *response)
{
    for (size_t i = 0; i < COUNT_OF(endpoints); i++) {
        if (strcmp(endpoints[i].path, path) == 0) {
            if (allow_method(endpoints[i].method, request, response))
                answer_endpoint(web, &endpoints[i], request, response);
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

void web_handle(struct web *web, const char *path, const struct http_request *request,
                struct http_response *response)
{
    route(web, path, request, response);
    http_add_header(response, "Content-Security-Policy", "%s", security_policy);
    http_add_header(response, "Cross-Origin-Resource-Policy", "same-origin");
    http_add_header(response, "Referrer-Policy", "no-referrer");
    /* The same port may serve another recording a moment later. Browsers ask for the icon at each
     * change of address, so that alone is kept. */
    http_add_header(response, "Cache-Control", "%s",
                    strcmp(path, "icon.svg") == 0 ? "max-age=86400" : "no-store");
}
