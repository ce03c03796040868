#include "service/service.h"

#include <pthread.h>
#include <string.h>

#include "http/server.h"
#include "load/local.h"
#include "service/library.h"
#include "service/push/pusher.h"
#include "service/routes/routes.h"

/* What one set of settings asked for. sonde_start() can add more to those of the command line. */
struct endpoint {
    char *address, *push_url; /* As asked; or NULL. */
    struct http_listener *listener;
    struct http_server *server;
    struct pusher *pusher;
    bool is_quiet, is_local;
};

struct service {
    struct collector *collector;
    struct routes *routes;
    struct library_server *library;
    pthread_mutex_t lock; /* Of `endpoints`, while the library's requests are answered. */
    VEC(struct endpoint) endpoints;
};

static void endpoint_close(struct endpoint *endpoint)
{
    http_server_stop(endpoint->server);
    http_listener_close(endpoint->listener);
    pusher_finish(endpoint->pusher);
    free(endpoint->address);
    free(endpoint->push_url);
}

static bool is_same(const char *earlier, const char *asked)
{
    return earlier != NULL && asked != NULL && strcmp(earlier, asked) == 0;
}

/* Leaves out what is already served or pushed to, so that a program can stop and start again. */
static bool endpoint_prepare(struct endpoint *endpoint, const struct service *service,
                             const struct settings *settings, bool may_add, struct error *err)
{
    bool serves = settings->http != NULL;
    bool pushes = settings->push != NULL;
    VEC_EACH (earlier, &service->endpoints) {
        serves = serves && !is_same(earlier->address, settings->http);
        pushes = pushes && !is_same(earlier->push_url, settings->push);
    }
    *endpoint = (struct endpoint){
        .address = serves ? xstrdup(settings->http) : NULL,
        .push_url = pushes ? xstrdup(settings->push) : NULL,
        .is_quiet = settings->quiet,
    };
    if (!may_add && (serves || pushes))
        return collector_refuse(serves ? "http" : "push", err);
    if (pushes)
        endpoint->pusher = pusher_create(settings, err);
    if (pushes && endpoint->pusher == NULL)
        return false;
    if (serves)
        endpoint->listener = http_listen(settings->http, settings->http_token, err);
    return !serves || endpoint->listener != NULL;
}

static bool endpoint_start(struct endpoint *endpoint, const struct service *service,
                           struct error *err)
{
    if (endpoint->listener != NULL) {
        endpoint->server = http_server_start(
            endpoint->listener, endpoint->is_local ? routes_answer_by_pid : routes_answer,
            service->routes, err);
        if (endpoint->server == NULL)
            return false;
        http_server_hold_at_most(endpoint->server, service->collector->store->table_limit);
        if (!endpoint->is_quiet)
            say("serving %s%s", endpoint->listener->url,
                endpoint->listener->reach != HTTP_REACH_OWNER ? "/debug/pprof/" : "");
    }
    return endpoint->pusher == NULL || pusher_start(endpoint->pusher, service->collector, err);
}

static void keep_or_close(struct service *service, struct endpoint *endpoint, bool is_sound)
{
    if (is_sound && (endpoint->listener != NULL || endpoint->pusher != NULL))
        VEC_PUSH(&service->endpoints, *endpoint);
    else
        endpoint_close(endpoint);
}

/* The port comes first, so that a failure there leaves the recording as it was. */
static bool configure(void *context, const struct control_client *client,
                      const struct settings *asked, char session[WIRE_SESSION_TEXT_SIZE],
                      struct error *err)
{
    struct service *service = context;
    struct endpoint endpoint;
    pthread_mutex_lock(&service->lock);
    bool ok = endpoint_prepare(&endpoint, service, asked, client->has_full_rights, err) &&
              collector_configure(service->collector, client, asked, session, err) &&
              endpoint_start(&endpoint, service, err);
    keep_or_close(service, &endpoint, ok);
    pthread_mutex_unlock(&service->lock);
    return ok;
}

struct service *service_bind(const struct settings *settings, struct error *err)
{
    struct service *service = xmalloc(sizeof *service);
    *service = (struct service){.lock = PTHREAD_MUTEX_INITIALIZER};
    struct endpoint endpoint;
    bool ok = endpoint_prepare(&endpoint, service, settings, true, err);
    keep_or_close(service, &endpoint, ok);
    if (ok)
        return service;
    service_stop(service);
    return NULL;
}

/* Nobody asked for it, so the recording goes on without it. */
static void serve_locally(struct service *service)
{
    struct error err;
    struct endpoint endpoint = {.listener = local_listen(&err), .is_quiet = true, .is_local = true};
    bool ok = endpoint.listener != NULL && endpoint_start(&endpoint, service, &err);
    if (!ok)
        say("`sonde ps` and pid:N will not find this recording: %s", err.message);
    keep_or_close(service, &endpoint, ok);
}

bool service_start(struct service *service, struct collector *collector, struct error *err)
{
    service->collector = collector;
    service->routes = routes_create(collector);
    VEC_EACH (endpoint, &service->endpoints)
        if (!endpoint_start(endpoint, service, err))
            return false;
    serve_locally(service);
    service->library = library_server_start(collector, service->routes, configure, service);
    return true;
}

void service_stop(struct service *service)
{
    if (service == NULL)
        return;
    library_server_stop(service->library);
    VEC_EACH (endpoint, &service->endpoints)
        endpoint_close(endpoint);
    VEC_FREE(&service->endpoints);
    routes_destroy(service->routes);
    free(service);
}
