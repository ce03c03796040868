#include "net/service.h"

#include <pthread.h>
#include <string.h>

#include "net/control.h"
#include "net/http/server.h"
#include "net/local.h"
#include "net/push/pusher.h"
#include "net/routes/routes.h"

/* What one set of settings asked for. sonde_start() can add more to those of the command line. */
struct offer {
    char *address, *push_url; /* As asked; or NULL. */
    struct http_listener *listener;
    struct http_server *server;
    struct pusher *pusher;
    bool is_quiet;
};

struct service {
    struct collector *collector;
    struct routes *routes;
    struct control *control;
    pthread_mutex_t lock; /* Of `offers`, while the library's requests are answered. */
    VEC(struct offer) offers;
};

static void offer_withdraw(struct offer *offer)
{
    http_server_stop(offer->server);
    http_listener_close(offer->listener);
    pusher_finish(offer->pusher);
    free(offer->address);
    free(offer->push_url);
}

static bool is_same(const char *earlier, const char *asked)
{
    return earlier != NULL && asked != NULL && strcmp(earlier, asked) == 0;
}

/* Leaves out what is already on offer, so that a program can stop and start again. */
static bool offer_prepare(struct offer *offer, const struct service *service,
                          const struct settings *settings, bool may_add, struct error *err)
{
    bool serves = settings->http != NULL;
    bool pushes = settings->push != NULL;
    VEC_EACH (earlier, &service->offers) {
        serves = serves && !is_same(earlier->address, settings->http);
        pushes = pushes && !is_same(earlier->push_url, settings->push);
    }
    *offer = (struct offer){
        .address = serves ? xstrdup(settings->http) : NULL,
        .push_url = pushes ? xstrdup(settings->push) : NULL,
        .is_quiet = settings->quiet,
    };
    if (!may_add && (serves || pushes))
        return collector_refuse(serves ? "http" : "push", err);
    if (pushes)
        offer->pusher = pusher_create(settings, err);
    if (pushes && offer->pusher == NULL)
        return false;
    if (serves)
        offer->listener = http_listen(settings->http, settings->http_token, err);
    return !serves || offer->listener != NULL;
}

static bool offer_start(struct offer *offer, const struct service *service, struct error *err)
{
    if (offer->listener != NULL) {
        offer->server = http_server_start(offer->listener, routes_answer, service->routes, err);
        if (offer->server == NULL)
            return false;
        http_server_hold_at_most(offer->server, service->collector->store->table_limit);
        if (!offer->is_quiet)
            say("serving %s%s", offer->listener->url,
                offer->listener->reach != HTTP_REACH_OWNER ? "/debug/pprof/" : "");
    }
    return offer->pusher == NULL || pusher_start(offer->pusher, service->collector, err);
}

static void keep_or_withdraw(struct service *service, struct offer *offer, bool is_sound)
{
    if (is_sound && (offer->listener != NULL || offer->pusher != NULL))
        VEC_PUSH(&service->offers, *offer);
    else
        offer_withdraw(offer);
}

/* The port comes first, so that a failure there leaves the recording as it was. */
static bool configure(void *context, const struct control_client *asker,
                      const struct settings *asked, char session[WIRE_SESSION_TEXT_SIZE],
                      struct error *err)
{
    struct service *service = context;
    struct offer offer;
    pthread_mutex_lock(&service->lock);
    bool ok = offer_prepare(&offer, service, asked, asker->has_full_rights, err) &&
              collector_configure(service->collector, asker, asked, session, err) &&
              offer_start(&offer, service, err);
    keep_or_withdraw(service, &offer, ok);
    pthread_mutex_unlock(&service->lock);
    return ok;
}

struct service *service_bind(const struct settings *settings, struct error *err)
{
    struct service *service = xmalloc(sizeof *service);
    *service = (struct service){.lock = PTHREAD_MUTEX_INITIALIZER};
    struct offer offer;
    bool ok = offer_prepare(&offer, service, settings, true, err);
    keep_or_withdraw(service, &offer, ok);
    if (ok)
        return service;
    service_stop(service);
    return NULL;
}

/* Nobody asked for it, so the recording goes on without it. */
static void offer_locally(struct service *service)
{
    struct error err;
    struct offer offer = {.listener = local_listen(&err), .is_quiet = true};
    bool ok = offer.listener != NULL && offer_start(&offer, service, &err);
    if (!ok)
        say("`sonde ps` and pid:N will not find this recording: %s", err.message);
    keep_or_withdraw(service, &offer, ok);
}

bool service_start(struct service *service, struct collector *collector, struct error *err)
{
    service->collector = collector;
    service->routes = routes_create(collector);
    VEC_EACH (offer, &service->offers)
        if (!offer_start(offer, service, err))
            return false;
    offer_locally(service);
    service->control = control_start(collector, service->routes, configure, service);
    return true;
}

void service_stop(struct service *service)
{
    if (service == NULL)
        return;
    control_stop(service->control);
    VEC_EACH (offer, &service->offers)
        offer_withdraw(offer);
    VEC_FREE(&service->offers);
    routes_destroy(service->routes);
    free(service);
}
