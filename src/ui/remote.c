#include "ui/remote.h"

#include <string.h>

#include "base/text.h"
#include "load/source_live.h"
#include "ui/live.h"

#define ROUTES "/debug/pprof/"

static bool reader_waits(void *request)
{
    return http_wait(request, 0) == HTTP_WAIT_ELAPSED;
}

static void relay(void *context, const struct http_request *request, struct http_response *response)
{
    const struct remote *remote = context;
    struct source_options options = remote->options;
    options.keep_going = reader_waits;
    options.context = (void *)request;
    struct buffer route = {0};
    struct error err;
    const char *name = request->path + strlen(ROUTES);
    if (text_starts_with(name, LIVE_PAGES_API))
        buffer_puts(&route, name);
    else
        http_put_encoded(&route, name);
    if (*request->query != '\0')
        buffer_printf(&route, "?%s", request->query);
    if (!source_fetch_route(remote->source, buffer_text(&route), &options, &response->body, &err))
        http_fail(response, HTTP_UNAVAILABLE, "%s", err.message);
    buffer_free(&route);
}

static bool serves(const struct remote *remote, const char *route)
{
    struct buffer body = {0};
    bool served = source_fetch_route(remote->source, route, &remote->options, &body, NULL);
    buffer_free(&body);
    return served;
}

/* A collector's index links each of its profiles to the pages. */
static void add_listed_profiles(const struct remote *remote, struct viewer *viewer)
{
    static const char link[] = "href=\"ui/?profile=";
    struct buffer index = {0};
    if (source_fetch_route(remote->source, "", &remote->options, &index, NULL)) {
        for (const char *at = buffer_text(&index); (at = strstr(at, link)) != NULL;) {
            at += strlen(link);
            char *name = xstrndup(at, strcspn(at, "\""));
            viewer_add_live_profile(viewer, name);
            free(name);
        }
    }
    buffer_free(&index);
}

/* `typed` is what a reading command would fetch. */
static void put_start(struct buffer *start, const struct http_request *typed)
{
    const char *name = typed->path + strlen(ROUTES);
    const char *seconds = http_parameter(typed, "seconds");
    buffer_puts(start, strcmp(name, "trace") == 0 ? "&view=trace&trace=" : "&profile=");
    http_put_encoded(start, strcmp(name, "profile") == 0 ? "cpu" : name);
    if (seconds != NULL) {
        buffer_puts(start, "&seconds=");
        http_put_encoded(start, seconds);
    }
}

bool remote_attach(struct remote *remote, struct viewer *viewer, struct buffer *start)
{
    if (!source_is_live(remote->source))
        return false;
    const struct source_options *options = &remote->options;
    char *url =
        source_complete_url(source_is_process(remote->source) ? ":1" : remote->source, options);
    const char *routes = strstr(url, ROUTES);
    bool is_sonde = routes != NULL && serves(remote, "processes");
    bool is_live = is_sonde || (routes != NULL && serves(remote, "cmdline"));
    const char *typed_routes = strstr(remote->source, ROUTES);
    bool names_profile = options->profile_name != NULL || options->seconds > 0 ||
                         (typed_routes != NULL && strcspn(typed_routes + strlen(ROUTES), "?") > 0);
    if (is_live)
        viewer_set_live(viewer, relay, remote, is_sonde);
    if (is_sonde)
        add_listed_profiles(remote, viewer);
    if (is_sonde && serves(remote, LIVE_PAGES_API "range"))
        viewer_set_history(viewer, (struct viewer_history){0});
    if (is_live && names_profile) {
        struct http_request typed;
        http_request_init(&typed, "GET", routes);
        put_start(start, &typed);
        http_request_free(&typed);
    }
    free(url);
    return is_live;
}
