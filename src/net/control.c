#include "net/control.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#include "base/map.h"
#include "collector/output/queries.h"
#include "collector/output/traces.h"
#include "net/http/server.h"
#include "profile/formats/proto.h"
#include "wire/control.h"

enum { METHOD, PATH, QUERY, BODY };

struct control {
    struct collector *collector;
    struct routes *routes;
    control_configurer *configure;
    void *context;
    sem_t turns;
    pthread_mutex_t lock;
    struct map trace_windows; /* By the asker's segment. Under `lock`. */
};

struct question {
    const struct control_client *asker;
    uint32_t operation;
    struct buffer parts[WIRE_REQUEST_PARTS];
};

struct answer {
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

static bool receive_question(struct question *question)
{
    struct wire_request request;
    if (!receive_all(question->asker->fd, &request, sizeof request))
        return false;
    question->operation = request.operation;
    for (size_t i = 0; i < WIRE_REQUEST_PARTS; i++) {
        struct buffer *part = &question->parts[i];
        size_t size = request.sizes[i];
        if (size > WIRE_MAX_PART_SIZE ||
            !receive_all(question->asker->fd, buffer_reserve(part, size), size))
            return false;
        part->size = size;
    }
    return true;
}

static void send_answer(int fd, struct answer *answer)
{
    if (answer->error != 0) {
        answer->body.size = 0;
        buffer_puts(&answer->body, answer->why.message);
    }
    struct wire_reply reply = {.error = answer->error,
                               .status = answer->status,
                               .headers_size = answer->headers.size,
                               .body_size = answer->body.size};
    if (send_all(fd, &reply, sizeof reply) &&
        send_all(fd, answer->headers.data, answer->headers.size))
        send_all(fd, answer->body.data, answer->body.size);
}

static void put_header(struct buffer *headers, const char *name, const char *value)
{
    buffer_put(headers, name, strlen(name) + 1);
    buffer_put(headers, value, strlen(value) + 1);
}

static void ask_http(struct control *control, struct question *question, struct answer *answer)
{
    struct buffer *target = &question->parts[PATH];
    const char *query = buffer_text(&question->parts[QUERY]);
    if (*query != '\0')
        buffer_printf(target, "?%s", query + (*query == '?'));
    struct http_request request;
    http_request_init(&request, buffer_text(&question->parts[METHOD]), buffer_text(target));
    request.client_fd = question->asker->fd;
    request.turns = &control->turns;
    request.body = question->parts[BODY];
    question->parts[BODY] = (struct buffer){0};

    struct http_response response;
    http_response_init(&response);
    if (http_check_body_size(request.body.size, &response))
        routes_answer(control->routes, &request, &response);
    answer->status = response.status;
    put_header(&answer->headers, "Content-Type", response.content_type);
    VEC_EACH (header, &response.headers)
        put_header(&answer->headers, header->name, header->value);
    if (strcmp(request.method, "HEAD") != 0) {
        answer->body = response.body;
        response.body = (struct buffer){0};
    }
    http_response_free(&response);
    http_request_free(&request);
}

static void ask_profile(struct control *control, const char *name, struct answer *answer)
{
    struct query query = {.name = name};
    struct profile *profile = query_profile(control->collector->sources, query, &answer->why);
    if (profile != NULL)
        proto_encode_gzip(profile, &answer->body);
    answer->error = profile != NULL ? 0 : EINVAL;
    profile_destroy(profile);
}

/* Puts `window`, which may be NULL, in the place of the asker's, and returns that. */
static struct tracing_window *swap_window(struct control *control, uint64_t asker,
                                          struct tracing_window *window)
{
    pthread_mutex_lock(&control->lock);
    struct map_entry *entry = map_insert(&control->trace_windows, asker);
    struct tracing_window *earlier = entry->pointer;
    entry->pointer = window;
    if (window == NULL)
        map_remove(&control->trace_windows, asker);
    pthread_mutex_unlock(&control->lock);
    return earlier;
}

static void replace_window(struct control *control, uint64_t asker, struct tracing_window *window)
{
    struct tracing_window *earlier = swap_window(control, asker, window);
    if (earlier != NULL)
        tracing_window_close(earlier, NULL);
}

static void ask_trace(struct control *control, uint64_t asker, struct answer *answer)
{
    struct tracing_window *window = swap_window(control, asker, NULL);
    if (window != NULL)
        tracing_window_close(window, &answer->body);
    else if (!tracing_so_far(control->collector->sources, &answer->body, &answer->why))
        answer->error = EINVAL;
}

static void ask_configure(struct control *control, struct question *question, struct answer *answer)
{
    struct settings asked;
    char session[WIRE_SESSION_TEXT_SIZE];
    settings_init(&asked);
    errno = 0;
    if (settings_read_text(&asked, buffer_text(&question->parts[0]), &answer->why) &&
        settings_check(&asked, &answer->why) &&
        control->configure(control->context, question->asker, &asked, session, &answer->why))
        buffer_puts(&answer->body, session);
    else
        answer->error = errno == EPERM ? EPERM : EINVAL;
    settings_free(&asked);
}

static void answer_question(struct control *control, struct question *question)
{
    struct answer answer = {0};
    uint64_t asker = question->asker->segment_id;
    switch (question->operation) {
    case WIRE_ASK_HTTP:
        ask_http(control, question, &answer);
        break;
    case WIRE_ASK_ROUTES:
        routes_list(control->routes, &answer.body);
        break;
    case WIRE_ASK_PROFILE:
        ask_profile(control, buffer_text(&question->parts[0]), &answer);
        break;
    case WIRE_ASK_TRACE_BEGIN:
        replace_window(control, asker, tracing_window_open(control->collector->sources, asker));
        break;
    case WIRE_ASK_TRACE:
        ask_trace(control, asker, &answer);
        break;
    case WIRE_ASK_CONFIGURE:
        ask_configure(control, question, &answer);
        break;
    case WIRE_ASK_STOP:
        replace_window(control, asker, NULL);
        collector_leave(control->collector, question->asker);
        return;
    default:
        answer.error = ENOSYS;
        error_set(&answer.why, "this collector does not know request %u", question->operation);
    }
    send_answer(question->asker->fd, &answer);
    buffer_free(&answer.headers);
    buffer_free(&answer.body);
}

static void on_asker(void *context, const struct control_client *asker)
{
    struct question question = {.asker = asker};
    if (receive_question(&question))
        answer_question(context, &question);
    for (size_t i = 0; i < WIRE_REQUEST_PARTS; i++)
        buffer_free(&question.parts[i]);
}

struct control *control_start(struct collector *collector, struct routes *routes,
                              control_configurer *configure, void *context)
{
    struct control *control = xmalloc(sizeof *control);
    *control = (struct control){.collector = collector,
                                .routes = routes,
                                .configure = configure,
                                .context = context,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&control->turns, 0, HTTP_TURNS);
    agent_requests_set_handler(&collector->sources->agents.control, on_asker, control);
    return control;
}

void control_stop(struct control *control)
{
    if (control == NULL)
        return;
    agent_requests_set_handler(&control->collector->sources->agents.control, NULL, NULL);
    MAP_EACH (entry, &control->trace_windows)
        tracing_window_close(entry->pointer, NULL);
    map_free(&control->trace_windows);
    sem_destroy(&control->turns);
    free(control);
}
