#include "collector/sources/agent/requests.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "wire/control.h"

enum { MAX_CONNECTIONS = 256 };

struct control_call {
    struct agent_requests *control;
    control_handler *handler;
    void *context;
    struct control_client client;
};

static void *handle(void *argument)
{
    struct control_call request = *(struct control_call *)argument;
    struct agent_requests *control = request.control;
    free(argument);
    request.client.has_full_rights = rights_are_full(request.client.rights, request.client.pid);
    request.handler(request.context, &request.client);

    LOCK_UNTIL_RETURN(&control->lock);
    VEC_REMOVE_IF(fd, &control->connections, *fd == request.client.fd);
    close(request.client.fd);
    pthread_cond_broadcast(&control->ended);
    return NULL;
}

void agent_requests_accept(struct agent_requests *control, struct control_client client)
{
    LOCK_UNTIL_RETURN(&control->lock);
    struct control_call *request = xmalloc(sizeof *request);
    *request = (struct control_call){control, control->handler, control->context, client};
    pthread_t thread;
    if (control->handler != NULL && control->connections.count < MAX_CONNECTIONS &&
        thread_spawn(&thread, handle, request, THREAD_USUAL)) {
        pthread_detach(thread);
        VEC_PUSH(&control->connections, client.fd);
    } else {
        free(request);
        close(client.fd);
    }
}

void agent_requests_set_handler(struct agent_requests *control, control_handler *handler,
                                void *context)
{
    LOCK_UNTIL_RETURN(&control->lock);
    control->handler = handler;
    control->context = context;
    if (handler == NULL) {
        /* Only for reading at first: an answer that is nearly ready still gets out. */
        for (int how = SHUT_RD; control->connections.count > 0;) {
            VEC_EACH (fd, &control->connections)
                shutdown(*fd, how);
            if (!thread_wait_until(&control->ended, &control->lock,
                                   clock_ns(CLOCK_MONOTONIC) + 3 * NS_PER_S))
                how = SHUT_RDWR;
        }
    }
}

static void answer(int fd)
{
    send(fd, &(struct wire_reply){0}, sizeof(struct wire_reply), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void agent_requests_answer_stop(struct agent_requests *control, int fd, bool at_once)
{
    int kept = at_once ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (kept < 0) {
        answer(fd);
        return;
    }
    LOCK_UNTIL_RETURN(&control->lock);
    VEC_PUSH(&control->stopping, kept);
}

void agent_requests_free(struct agent_requests *control)
{
    VEC_EACH (fd, &control->stopping) {
        answer(*fd);
        close(*fd);
    }
    VEC_FREE(&control->stopping);
    VEC_FREE(&control->connections);
}
