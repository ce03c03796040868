#include "agent/start/request.h"

#include <errno.h>
#include <string.h>
#include <sys/time.h>

#include "agent/os/kernel_memory.h"
#include "agent/start/connect.h"
#include "agent/start/failure.h"
#include "agent/start/lifecycle.h"

enum { TIMEOUT_S = 120 };
#define MAX_ANSWER_SIZE (UINT64_C(1) << 36)

struct iovec request_part(const char *text)
{
    return (struct iovec){(void *)text, text != NULL ? strlen(text) : 0};
}

static bool transfer(int socket, long call, void *data, size_t size)
{
    for (char *at = data; size > 0;) {
        long count = kernel_forbidden[call]
                         ? -EPERM
                         : arch_syscall(call, socket, (long)at, (long)size, MSG_NOSIGNAL, 0, 0);
        if (count == -EINTR)
            continue;
        if (count <= 0)
            return failure_of_kernel(
                count == 0         ? -ECONNRESET
                : count == -EAGAIN ? -ETIMEDOUT
                                   : count,
                "the `sonde` process that records this program did not answer");
        at += count;
        size -= (size_t)count;
    }
    return true;
}

static bool send_request(int socket, const struct wire_session *session, uint64_t client,
                         enum wire_operation operation, const struct iovec *parts)
{
    struct wire_hello hello;
    connect_start_hello(&hello, session, WIRE_HELLO_CONTROL);
    hello.id = client;
    struct wire_request request = {.operation = operation};
    for (int i = 0; i < WIRE_REQUEST_PARTS; i++) {
        if (parts[i].iov_len > WIRE_MAX_PART_SIZE)
            return FAIL(EMSGSIZE, "a request's path, query and body may each be 16 MiB at most");
        request.sizes[i] = (uint32_t)parts[i].iov_len;
    }

    bool is_sent = transfer(socket, SYS_sendto, &hello, sizeof hello) &&
                   transfer(socket, SYS_sendto, &request, sizeof request);
    for (int i = 0; i < WIRE_REQUEST_PARTS && is_sent; i++)
        is_sent = transfer(socket, SYS_sendto, parts[i].iov_base, parts[i].iov_len);
    return is_sent;
}

static struct collector_answer *receive_answer(int socket)
{
    struct wire_reply reply = {0};
    if (!transfer(socket, SYS_recvfrom, &reply, sizeof reply))
        return NULL;
    size_t size = sizeof(struct collector_answer) + reply.headers_size + reply.body_size + 1;
    struct collector_answer *answer =
        reply.headers_size < MAX_ANSWER_SIZE && reply.body_size < MAX_ANSWER_SIZE ? kernel_map(size)
                                                                                  : NULL;
    if (answer == NULL) {
        failure_of_kernel(-ENOMEM, "cannot take the answer of `sonde`");
        return NULL;
    }

    answer->mapped_size = size;
    answer->status = reply.status;
    answer->headers_size = reply.headers_size;
    answer->body_size = reply.body_size;
    answer->headers = (char *)(answer + 1);
    answer->body = answer->headers + reply.headers_size;
    if (transfer(socket, SYS_recvfrom, answer->headers, reply.headers_size + reply.body_size) &&
        (reply.error == 0 || FAIL(reply.error, answer->body)))
        return answer;
    answer_free(answer);
    return NULL;
}

struct collector_answer *request_send(const struct recording *recording,
                                      enum wire_operation operation,
                                      const struct iovec parts[WIRE_REQUEST_PARTS])
{
    struct wire_session session = *lifecycle_session();
    int socket = connect_to_collector(&session, true);
    if (socket < 0)
        return NULL;
    /* A window takes as long as it was asked to. */
    struct timeval timeout = {.tv_sec = TIMEOUT_S};
    KERNEL(setsockopt, socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (operation != WIRE_ASK_HTTP)
        KERNEL(setsockopt, socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);

    struct collector_answer *answer =
        send_request(socket, &session, recording->id, operation, parts) ? receive_answer(socket)
                                                                        : NULL;
    KERNEL(close, socket);
    return answer;
}

struct recording *request_recording(void)
{
    struct recording *recording = recording_now();
    if (recording == NULL)
        FAIL(ENOTCONN, "nothing is recording; call sonde_start() first, or use `sonde run`");
    return recording;
}

struct collector_answer *request_about(enum wire_operation operation, const char *text)
{
    struct recording *recording = request_recording();
    struct iovec parts[WIRE_REQUEST_PARTS] = {request_part(text)};
    return recording != NULL ? request_send(recording, operation, parts) : NULL;
}

bool answer_free(struct collector_answer *answer)
{
    if (answer != NULL)
        KERNEL(munmap, answer, answer->mapped_size);
    return answer != NULL;
}

void request_note_reader(void)
{
    lifecycle_lock();
    struct recording *recording = recording_now();
    if (recording != NULL) {
        for (int rate = 0; rate < RATE_COUNT; rate++)
            if (rate_spec(rate).waits_for_reader && !(rates.chosen & RATE_BIT(rate)))
                rates.all[rate] = rate_spec(rate).default_value;
        rates_publish(recording);
    }
    lifecycle_unlock();
}
