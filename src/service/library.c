#include "service/library.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "base/map.h"
#include "collector/output/queries.h"
#include "collector/output/traces.h"
#include "http/server.h"
#include "profile/formats/proto.h"
#include "wire/control.h"

enum { METHOD, PATH, QUERY, BODY };

struct library_server {
    struct collector *collector;
    struct routes *routes;
    library_configurer *configure;
    void *context;
    sem_t turns;
    pthread_mutex_t lock;
    struct map trace_windows; /* By the client's segment. Under `lock`. */
};

struct library_request {
    const struct control_client *client;
    uint32_t operation;
    struct buffer parts[WIRE_REQUEST_PARTS];
};

struct library_reply {
    int error; /* An errno value; `why` is then the body. */
    struct error why;
    uint32_t status;
    struct buffer headers, body;
};

static bool receive_all(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(fd, (char *)data + done, size - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

static bool send_all(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

static bool receive_request(struct library_request *request)
{
    struct wire_request header;
    if (!receive_all(request->client->fd, &header, sizeof header))
        return false;
    request->operation = header.operation;
    for (size_t i = 0; i < WIRE_REQUEST_PARTS; i++) {
        struct buffer *part = &request->parts[i];
        size_t size = header.sizes[i];
        if (size > WIRE_MAX_PART_SIZE ||
            !receive_all(request->client->fd, buffer_reserve(part, size), size))
            return false;
        part->size = size;
    }
    return true;
}

static void send_reply(int fd, struct library_reply *reply)
{
    if (reply->error != 0) {
        reply->body.size = 0;
        buffer_puts(&reply->body, reply->why.message);
    }
    struct wire_reply header = {.error = reply->error,
                                .status = reply->status,
                                .headers_size = reply->headers.size,
                                .body_size = reply->body.size};
    if (send_all(fd, &header, sizeof header) &&
        send_all(fd, reply->headers.data, reply->headers.size))
        send_all(fd, reply->body.data, reply->body.size);
}

static void put_header(struct buffer *headers, const char *name, const char *value)
{
    buffer_put(headers, name, strlen(name) + 1);
    buffer_put(headers, value, strlen(value) + 1);
}

static void answer_http(struct library_server *server, struct library_request *request,
                        struct library_reply *reply)
{
    struct buffer *target = &request->parts[PATH];
    const char *query = buffer_text(&request->parts[QUERY]);
    if (*query != '\0')
        buffer_printf(target, "?%s", query + (*query == '?'));
    struct http_request http;
    http_request_init(&http, buffer_text(&request->parts[METHOD]), buffer_text(target));
    http.client_fd = request->client->fd;
    http.turns = &server->turns;
    http.body = request->parts[BODY];
    request->parts[BODY] = (struct buffer){0};

    struct http_response response;
    http_response_init(&response);
    if (http_check_body_size(http.body.size, &response))
        routes_answer(server->routes, &http, &response);
    reply->status = response.status;
    put_header(&reply->headers, "Content-Type", response.content_type);
    VEC_EACH (header, &response.headers)
        put_header(&reply->headers, header->name, header->value);
    if (strcmp(http.method, "HEAD") != 0) {
        reply->body = response.body;
        response.body = (struct buffer){0};
    }
    http_response_free(&response);
    http_request_free(&http);
}

static void answer_profile(struct library_server *server, const char *name,
                           struct library_reply *reply)
{
    struct query query = {.name = name};
    struct profile *profile = query_profile(server->collector->sources, query, &reply->why);
    if (profile != NULL)
        proto_encode_gzip(profile, &reply->body);
    reply->error = profile != NULL ? 0 : EINVAL;
    profile_destroy(profile);
}

/* Puts `window`, which may be NULL, in the place of the client's, and returns that. */
static struct trace_capture *swap_window(struct library_server *server, uint64_t client,
                                         struct trace_capture *window)
{
    pthread_mutex_lock(&server->lock);
    struct map_entry *entry = map_insert(&server->trace_windows, client);
    struct trace_capture *earlier = entry->pointer;
    entry->pointer = window;
    if (window == NULL)
        map_remove(&server->trace_windows, client);
    pthread_mutex_unlock(&server->lock);
    return earlier;
}

static void replace_window(struct library_server *server, uint64_t client,
                           struct trace_capture *window)
{
    struct trace_capture *earlier = swap_window(server, client, window);
    if (earlier != NULL)
        tracing_window_close(server->collector->sources, earlier, NULL);
}

static void answer_trace(struct library_server *server, uint64_t client,
                         struct library_reply *reply)
{
    struct trace_capture *window = swap_window(server, client, NULL);
    if (window != NULL)
        tracing_window_close(server->collector->sources, window, &reply->body);
    else if (!tracing_so_far(server->collector->sources, &reply->body, &reply->why))
        reply->error = EINVAL;
}

static void answer_configure(struct library_server *server, struct library_request *request,
                             struct library_reply *reply)
{
    struct settings asked;
    char session[WIRE_SESSION_TEXT_SIZE];
    settings_init(&asked);
    errno = 0;
    if (settings_read_text(&asked, buffer_text(&request->parts[0]), &reply->why) &&
        settings_check(&asked, &reply->why) &&
        server->configure(server->context, request->client, &asked, session, &reply->why))
        buffer_puts(&reply->body, session);
    else
        reply->error = errno == EPERM ? EPERM : EINVAL;
    settings_free(&asked);
}

static void check_leaks(struct library_server *server, const struct library_request *request)
{
    uint32_t exiting_tid = 0;
    if (request->parts[0].size == sizeof exiting_tid)
        memcpy(&exiting_tid, request->parts[0].data, sizeof exiting_tid);
    if (request->client->pid > 0)
        leak_checks_at_end(saver_leak_checks(server->collector->saver), request->client->pid,
                           exiting_tid);
}

static void answer_request(struct library_server *server, struct library_request *request)
{
    struct library_reply reply = {0};
    uint64_t client = request->client->segment_id;
    switch (request->operation) {
    case WIRE_ASK_HTTP:
        answer_http(server, request, &reply);
        break;
    case WIRE_ASK_ROUTES:
        routes_list(server->routes, &reply.body);
        break;
    case WIRE_ASK_PROFILE:
        answer_profile(server, buffer_text(&request->parts[0]), &reply);
        break;
    case WIRE_ASK_TRACE_BEGIN:
        replace_window(server, client, tracing_window_open(server->collector->sources, client));
        break;
    case WIRE_ASK_TRACE:
        answer_trace(server, client, &reply);
        break;
    case WIRE_ASK_CONFIGURE:
        answer_configure(server, request, &reply);
        break;
    case WIRE_ASK_LEAKS:
        check_leaks(server, request);
        break;
    case WIRE_ASK_STOP:
        check_leaks(server, request);
        replace_window(server, client, NULL);
        collector_leave(server->collector, request->client);
        return;
    default:
        reply.error = ENOSYS;
        error_set(&reply.why, "this collector does not know request %u", request->operation);
    }
    send_reply(request->client->fd, &reply);
    buffer_free(&reply.headers);
    buffer_free(&reply.body);
}

static void on_client(void *context, const struct control_client *client)
{
    struct library_request request = {.client = client};
    if (receive_request(&request))
        answer_request(context, &request);
    for (size_t i = 0; i < WIRE_REQUEST_PARTS; i++)
        buffer_free(&request.parts[i]);
}

struct library_server *library_server_start(struct collector *collector, struct routes *routes,
                                            library_configurer *configure, void *context)
{
    struct library_server *server = xmalloc(sizeof *server);
    *server = (struct library_server){.collector = collector,
                                      .routes = routes,
                                      .configure = configure,
                                      .context = context,
                                      .lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&server->turns, 0, HTTP_TURNS);
    agent_requests_set_handler(&collector->sources->agents.control, on_client, server);
    return server;
}

void library_server_stop(struct library_server *server)
{
    if (server == NULL)
        return;
    agent_requests_set_handler(&server->collector->sources->agents.control, NULL, NULL);
    MAP_EACH (entry, &server->trace_windows)
        tracing_window_close(server->collector->sources, entry->pointer, NULL);
    map_free(&server->trace_windows);
    sem_destroy(&server->turns);
    free(server);
}
