#include "service/routes/routes.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "collector/output/queries.h"
#include "collector/output/wording.h"
#include "load/local.h"
#include "profile/leak_summary.h"
#include "service/routes/route.h"
#include "ui/viewer.h"

#define VIEWS_PREFIX GO_PREFIX "ui/"
#define OWN_AGENT "sonde/"

struct routes {
    struct collector *collector;
    struct viewer *views;
    struct scrapes *scrapes;
};

/* clang-format off */
#define KIND_ROUTE(id, name, ...) {GO_PREFIX name, answer_profile, .profile = (name)},

const struct route_spec route_table[] = {
    {GO_PREFIX, .answer = answer_index},
    {GO_PREFIX "profile", answer_cpu_window, "cpu",
     .about = "Where CPU time goes in the next 30 seconds."},
    EACH_KIND(KIND_ROUTE)
    {GO_PREFIX "goroutine", answer_profile, "threads",
     .about = "The same as threads, under the name that Go's tools ask for."},
    {GO_PREFIX LEAKS_ROUTE, answer_leaks,
     .about = "Both lost and kept from one pause; debug=1 and format=json give sonde leaks' report."},
    {GO_PREFIX "trace", answer_trace,
     .about = "An execution trace of the next second, for sonde trace."},
    {GO_PREFIX "flight", answer_flight,
     .about = "The latest stretch of trace, if the setting flight keeps one."},
    {GO_PREFIX HISTORY_FILE_NAME, answer_history,
     .about = "The history so far, or from= and to= of it, for sonde history."},
    {GO_PREFIX "cmdline", answer_cmdline, .about = "The program's arguments, joined by NUL."},
    {GO_PREFIX "symbol", answer_symbol, .takes_post = true,
     .about = "Names for addresses, given as 0x…+0x… in the query or the body."},
    {LOCAL_PROCESSES_PATH, answer_processes, .about = "The live processes, a line for each."},
    {LEGACY_PREFIX "cmdline", .answer = answer_legacy_cmdline},
    {LEGACY_PREFIX "profile", answer_legacy_cpu, .profile = "cpu"},
    {LEGACY_PREFIX "heap", answer_legacy_heap, .profile = "heap"},
    {LEGACY_PREFIX "growth", answer_legacy_growth, .profile = "growth"},
    {LEGACY_PREFIX "contention", answer_legacy_contention, .profile = "mutex"},
    {LEGACY_PREFIX "symbol", answer_legacy_symbol, .takes_post = true},
    {0},
};
/* clang-format on */

static void answer_own_views(void *context, const struct http_request *request,
                             struct http_response *response)
{
    struct http_request own = *request;
    own.user_agent = OWN_AGENT;
    routes_answer(context, &own, response);
}

static const struct history *acquire_for_views(void *recorder, struct error *err)
{
    return recorder_acquire(recorder, err);
}

static void release_for_views(void *recorder)
{
    recorder_release(recorder);
}

struct routes *routes_create(struct collector *collector)
{
    struct routes *routes = xcalloc(1, sizeof *routes);
    routes->collector = collector;
    routes->scrapes = scrapes_create(collector);
    routes->views = viewer_create("Live profiles");
    viewer_set_live(routes->views, answer_own_views, routes, true);
    viewer_add_live_profile(routes->views, collector->store->event.name);
    if (collector->recorder != NULL)
        viewer_set_history(
            routes->views,
            (struct viewer_history){acquire_for_views, release_for_views, collector->recorder});
    return routes;
}

void routes_destroy(struct routes *routes)
{
    if (routes == NULL)
        return;
    viewer_destroy(routes->views);
    scrapes_destroy(routes->scrapes);
    free(routes);
}

/* Relative, so that they hold behind a proxy that adds a prefix. */
static bool redirect(const char *path, struct http_response *response)
{
    static const struct http_field moves[] = {
        {"/", "debug/pprof/"},      {"/debug/pprof", "pprof/"},         {GO_PREFIX "ui", "ui/"},
        {"/pprof", "debug/pprof/"}, {LEGACY_PREFIX, "../debug/pprof/"},
    };
    for (size_t i = 0; i < COUNT_OF(moves); i++) {
        if (strcmp(path, moves[i].name) == 0) {
            response->status = HTTP_FOUND;
            http_add_header(response, "Location", "%s", moves[i].value);
            return true;
        }
    }
    return false;
}

/* A route without an answer if there is none. */
static struct route_spec find_route(struct collector *collector, const char *path)
{
    for (const struct route_spec *route = route_table; route->path != NULL; route++)
        if (strcmp(route->path, path) == 0)
            return *route;
    struct route_spec found = {0};
    text_list names = {0};
    if (text_starts_with(path, GO_PREFIX))
        query_resource_names(collector->sources, &names);
    VEC_EACH (name, &names)
        if (strcmp(*name, path + strlen(GO_PREFIX)) == 0)
            found = (struct route_spec){path, answer_profile, .profile = *name};
    VEC_FREE(&names);
    return found;
}

static bool check_method(const struct route_spec *route, const char *method,
                         struct http_response *response)
{
    if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 ||
        (route->takes_post && strcmp(method, "POST") == 0))
        return true;
    const char *allowed = route->takes_post ? "GET, HEAD, POST" : "GET, HEAD";
    http_fail(response, HTTP_METHOD_NOT_ALLOWED, "this route takes %s", allowed);
    http_add_header(response, "Allow", "%s", allowed);
    return false;
}

static bool is_from(const struct http_request *request, const char *agent)
{
    return request->user_agent != NULL && text_starts_with(request->user_agent, agent);
}

static bool read_scraper(struct route_call *call)
{
    const struct http_request *request = call->request;
    int64_t is_pyroscope = is_from(request, "Alloy/") || is_from(request, "GrafanaAgent/");
    if (!http_integer(request, "pyroscope", 0, 1, &is_pyroscope, call->response))
        return false;
    call->scraper = is_pyroscope                  ? SCRAPER_PYROSCOPE
                    : is_from(request, OWN_AGENT) ? SCRAPER_NONE
                                                  : SCRAPER_ANY;
    return true;
}

static void answer_from_table(struct routes *routes, bool is_by_pid,
                              const struct http_request *request, struct http_response *response)
{
    struct route_spec route = find_route(routes->collector, request->path);
    struct route_call call = {
        routes->collector,     request, response, route.profile, .scrapes = routes->scrapes,
        .is_by_pid = is_by_pid};
    int64_t pid = 0;
    if (route.answer == NULL) {
        if (!redirect(request->path, response))
            http_fail(response, HTTP_NOT_FOUND, "Unknown profile; " GO_PREFIX " lists them");
    } else if (check_method(&route, request->method, response) &&
               http_integer(request, "pid", 1, INT_MAX, &pid, response) && read_scraper(&call)) {
        call.pid = (pid_t)pid;
        route.answer(&call);
    }
    http_add_header(response, "Cache-Control", "no-store");
}

static void answer(struct routes *routes, bool is_by_pid, const struct http_request *request,
                   struct http_response *response)
{
    if (text_starts_with(request->path, VIEWS_PREFIX))
        viewer_handle(routes->views, request->path + strlen(VIEWS_PREFIX), request, response);
    else
        answer_from_table(routes, is_by_pid, request, response);
    wording_log(routes->collector->store, "%s %.100s%s%.100s: %d, %zu bytes", request->method,
                request->path, *request->query != '\0' ? "?" : "", request->query, response->status,
                response->body.size);
}

void routes_answer(void *context, const struct http_request *request,
                   struct http_response *response)
{
    answer(context, false, request, response);
}

void routes_answer_by_pid(void *context, const struct http_request *request,
                          struct http_response *response)
{
    answer(context, true, request, response);
}

void routes_list(struct routes *routes, struct buffer *out)
{
    for (const struct route_spec *route = route_table; route->path != NULL; route++)
        buffer_put(out, route->path, strlen(route->path) + 1);
    buffer_put(out, VIEWS_PREFIX, sizeof VIEWS_PREFIX);
    text_list names = {0};
    query_resource_names(routes->collector->sources, &names);
    VEC_EACH (name, &names)
        buffer_printf(out, GO_PREFIX "%s%c", *name, '\0');
    VEC_FREE(&names);
}
