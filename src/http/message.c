#include "http/message.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* A copy of `text` with its escapes undone. "%00" stays as it is: it would cut the string. */
static char *decode(struct arena *storage, const char *text, size_t length, bool plus_is_space)
{
    char *decoded = arena_copy(storage, text, length);
    char *to = decoded;
    for (const char *from = decoded; *from != '\0'; from++) {
        long escaped = 0;
        if (*from == '%' && isxdigit((unsigned char)from[1]) && isxdigit((unsigned char)from[2]))
            escaped = strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
        if (escaped != 0) {
            *to++ = (char)escaped;
            from += 2;
        } else if (*from == '+' && plus_is_space) {
            *to++ = ' ';
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return decoded;
}

static void split_query(struct http_request *request)
{
    for (const char *at = request->query; *at != '\0'; at += *at == '&') {
        size_t length = strcspn(at, "&");
        size_t name_length = strcspn(at, "=&");
        size_t value_at = name_length + (name_length < length);
        struct http_field field = {
            .name = decode(&request->storage, at, name_length, true),
            .value = decode(&request->storage, at + value_at, length - value_at, true),
        };
        if (length > 0)
            VEC_PUSH(&request->parameters, field);
        at += length;
    }
}

void http_request_init(struct http_request *request, const char *method, const char *target)
{
    *request = (struct http_request){.client_fd = -1, .stop_fd = -1};
    size_t path_length = strcspn(target, "?");
    const char *query = target + path_length + (target[path_length] == '?');
    request->method = arena_copy(&request->storage, method, strlen(method));
    request->path = decode(&request->storage, target, path_length, false);
    request->query = arena_copy(&request->storage, query, strlen(query));
    split_query(request);
}

void http_request_free(struct http_request *request)
{
    VEC_FREE(&request->parameters);
    buffer_free(&request->body);
    arena_free(&request->storage);
}

const char *http_parameter(const struct http_request *request, const char *name)
{
    VEC_EACH (field, &request->parameters)
        if (strcmp(field->name, name) == 0)
            return field->value;
    return NULL;
}

bool http_integer(const struct http_request *request, const char *name, int64_t minimum,
                  int64_t maximum, int64_t *value, struct http_response *response)
{
    const char *text = http_parameter(request, name);
    if (text == NULL || *text == '\0')
        return true;
    char *end;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    if (*end != '\0' || errno != 0 || number < minimum || number > maximum)
        return http_fail(response, HTTP_BAD_REQUEST,
                         "%s must be a whole number from %" PRId64 " to %" PRId64 ", not \"%.40s\"",
                         name, minimum, maximum, text);
    *value = number;
    return true;
}

enum http_wait_end http_wait(const struct http_request *request, int64_t nanoseconds)
{
    int64_t deadline = clock_ns(CLOCK_MONOTONIC) + nanoseconds;
    int64_t left = nanoseconds;
    do {
        struct pollfd watched[] = {{.fd = request->client_fd, .events = POLLRDHUP},
                                   {.fd = request->stop_fd, .events = POLLIN}};
        struct timespec timeout = {left / NS_PER_S, left % NS_PER_S};
        if (ppoll(watched, COUNT_OF(watched), &timeout, NULL) > 0)
            return watched[0].revents != 0 ? HTTP_WAIT_CLIENT_LEFT : HTTP_WAIT_STOPPING;
    } while ((left = deadline - clock_ns(CLOCK_MONOTONIC)) > 0);
    return HTTP_WAIT_ELAPSED;
}

bool http_take_turn(const struct http_request *request, struct http_response *response)
{
    if (request->turns == NULL || sem_trywait(request->turns) == 0)
        return true;
    while (sem_wait(request->turns) != 0)
        continue;
    if (http_wait(request, 0) != HTTP_WAIT_CLIENT_LEFT)
        return true;
    http_end_turn(request);
    return http_fail(response, HTTP_BAD_REQUEST, "the client closed its side while it waited");
}

void http_end_turn(const struct http_request *request)
{
    if (request->turns != NULL)
        sem_post(request->turns);
}

void http_response_init(struct http_response *response)
{
    *response = (struct http_response){.status = HTTP_OK, .content_type = HTTP_TEXT};
    http_add_header(response, "X-Content-Type-Options", "nosniff");
}

void http_response_free(struct http_response *response)
{
    VEC_FREE(&response->headers);
    buffer_free(&response->body);
    arena_free(&response->storage);
}

PRINTF_LIKE(2, 0) static void put_printable(struct buffer *out, const char *format, va_list args)
{
    struct buffer raw = {0};
    buffer_vprintf(&raw, format, args);
    text_put_printable(out, buffer_text(&raw));
    buffer_free(&raw);
}

void http_add_header(struct http_response *response, const char *name, const char *format, ...)
{
    struct buffer value = {0};
    va_list args;
    va_start(args, format);
    put_printable(&value, format, args);
    va_end(args);
    struct http_field header = {
        .name = arena_copy(&response->storage, name, strlen(name)),
        .value = arena_copy(&response->storage, buffer_text(&value), value.size),
    };
    VEC_PUSH(&response->headers, header);
    buffer_free(&value);
}

bool http_fail(struct http_response *response, enum http_status status, const char *format, ...)
{
    struct buffer message = {0};
    va_list args;
    va_start(args, format);
    put_printable(&message, format, args);
    va_end(args);
    buffer_putc(&message, '\n');

    http_response_free(response);
    http_response_init(response);
    response->status = status;
    response->body = message;
    http_add_header(response, "X-Go-Pprof", "1");
    return false;
}

void http_put_encoded(struct buffer *out, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at != '\0'; at++) {
        if (*at < 0x80 && (isalnum(*at) || strchr("-._~", *at) != NULL))
            buffer_putc(out, (char)*at);
        else
            buffer_printf(out, "%%%02X", *at);
    }
}
