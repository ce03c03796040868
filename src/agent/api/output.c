/* Writing profiles and traces, and answering for the host's own web server. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "agent/api/public.h"
#include "agent/os/quiet_write.h"
#include "agent/start/failure.h"
#include "agent/start/request.h"

static long write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        long count = KERNEL(write, fd, data, size);
        if (count == -EAGAIN)
            KERNEL(ppoll, &((struct pollfd){.fd = fd, .events = POLLOUT}), 1, NULL, NULL);
        else if (count < 0 && count != -EINTR)
            return count;
        data += count > 0 ? count : 0;
        size -= count > 0 ? (size_t)count : 0;
    }
    return 0;
}

static bool write_without_signals(int fd, const struct collector_answer *answer)
{
    uint64_t mask = quiet_write_begin();
    long result = write_all(fd, answer->body, answer->body_size);
    quiet_write_end(mask, result);
    return result == 0 || failure_of_kernel(result, "cannot write to the descriptor");
}

static int write_answer(enum wire_operation operation, const char *name, int fd)
{
    /* Checked first, since asking for a trace ends it. */
    long flags = KERNEL(fcntl, fd, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY)
        return failure_result(FAIL(EBADF, "the descriptor is not open for writing"));
    request_note_reader();
    struct collector_answer *answer = request_about(operation, name);
    bool is_written = answer != NULL && write_without_signals(fd, answer);
    answer_free(answer);
    return failure_result(is_written);
}

int sonde_write_profile(const char *name, int fd)
{
    return write_answer(WIRE_ASK_PROFILE, name, fd);
}

int sonde_trace_start(void)
{
    return failure_result(answer_free(request_about(WIRE_ASK_TRACE_BEGIN, NULL)));
}

int sonde_write_trace(int fd)
{
    return write_answer(WIRE_ASK_TRACE, NULL, fd);
}

enum { MAX_HEADERS = 64 };

/* Lives in the answer's room. */
struct response {
    struct sonde_response public;
    struct sonde_header headers[MAX_HEADERS];
};
_Static_assert(sizeof(struct response) <= sizeof((struct collector_answer *)0)->room,
               "it must fit");

static struct sonde_response *respond_with(struct collector_answer *answer)
{
    struct response *response = (struct response *)answer->room;
    size_t count = 0;
    for (const char *name = answer->headers; name < answer->body && count < MAX_HEADERS; count++) {
        const char *value = name + strlen(name) + 1;
        response->headers[count] = (struct sonde_header){name, value};
        name = value + strlen(value) + 1;
    }
    response->public = (struct sonde_response){.status = (int)answer->status,
                                               .header_count = count,
                                               .headers = response->headers,
                                               .body_size = answer->body_size,
                                               .body = answer->body};
    return &response->public;
}

int sonde_http_handle(const char *method, const char *path, const char *query, const void *body,
                      size_t body_size, struct sonde_response **response)
{
    if (method == NULL || path == NULL || response == NULL)
        return failure_result(FAIL(EINVAL, "the method, the path and `response` must not be NULL"));
    request_note_reader();
    struct iovec parts[WIRE_REQUEST_PARTS] = {request_part(method),
                                              request_part(path),
                                              request_part(query),
                                              {(void *)body, body != NULL ? body_size : 0}};
    struct recording *recording = request_recording();
    struct collector_answer *answer =
        recording != NULL ? request_send(recording, WIRE_ASK_HTTP, parts) : NULL;
    *response = answer != NULL ? respond_with(answer) : NULL;
    return failure_result(answer != NULL);
}

void sonde_http_free(struct sonde_response *response)
{
    if (response != NULL)
        answer_free((struct collector_answer *)((char *)response -
                                                offsetof(struct collector_answer, room)));
}

int sonde_http_routes(void (*visit)(const char *path, void *context), void *context)
{
    request_note_reader();
    struct collector_answer *answer = request_about(WIRE_ASK_ROUTES, NULL);
    if (answer == NULL)
        return failure_result(false);
    int count = 0;
    for (const char *path = answer->body; path < answer->body + answer->body_size;
         path += strlen(path) + 1) {
        if (visit != NULL)
            visit(path, context);
        count++;
    }
    answer_free(answer);
    return count;
}
