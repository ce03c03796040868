#include "collector/intake/control.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "collector/state.h"
#include "wire/control.h"

enum { MAX_CONNECTIONS = 256 };

struct request {
    struct control *control;
    collector_control_handler *handler;
    void *context;
    struct collector_asker asker;
};

void control_init(struct control *control)
{
    *control =
        (struct control){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .handler = NULL};
}

static void *handle(void *argument)
{
    struct request request = *(struct request *)argument;
    struct control *control = request.control;
    free(argument);
    request.handler(request.context, &request.asker);

    pthread_mutex_lock(&control->lock);
    VEC_EACH (fd, &control->connections)
        if (*fd == request.asker.fd)
            *fd = control->connections.items[--control->connections.count];
    close(request.asker.fd);
    pthread_cond_broadcast(&control->ended);
    pthread_mutex_unlock(&control->lock);
    return NULL;
}

void control_accept(struct control *control, struct collector_asker asker)
{
    pthread_mutex_lock(&control->lock);
    struct request *request = xmalloc(sizeof *request);
    *request = (struct request){control, control->handler, control->context, asker};
    pthread_t thread;
    if (control->handler != NULL && control->connections.count < MAX_CONNECTIONS &&
        collector_spawn(&thread, handle, request, false)) {
        pthread_detach(thread);
        VEC_PUSH(&control->connections, asker.fd);
    } else {
        free(request);
        close(asker.fd);
    }
    pthread_mutex_unlock(&control->lock);
}

void collector_on_control(struct collector *collector, collector_control_handler *handler,
                          void *context)
{
    struct control *control = &collector->control;
    pthread_mutex_lock(&control->lock);
    control->handler = handler;
    control->context = context;
    if (handler == NULL) {
        /* Only for reading at first: an answer that is nearly ready still gets out. */
        for (int how = SHUT_RD; control->connections.count > 0;) {
            VEC_EACH (fd, &control->connections)
                shutdown(*fd, how);
            struct timespec soon = {.tv_sec = clock_ns(CLOCK_MONOTONIC) / NS_PER_S + 3};
            if (pthread_cond_clockwait(&control->ended, &control->lock, CLOCK_MONOTONIC, &soon) !=
                0)
                how = SHUT_RDWR;
        }
    }
    pthread_mutex_unlock(&control->lock);
}

static void answer(int fd)
{
    send(fd, &(struct wire_reply){0}, sizeof(struct wire_reply), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void control_answer_leaver(struct control *control, int fd, bool at_once)
{
    int kept = at_once ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (kept < 0) {
        answer(fd);
        return;
    }
    pthread_mutex_lock(&control->lock);
    VEC_PUSH(&control->leavers, kept);
    pthread_mutex_unlock(&control->lock);
}

void control_free(struct control *control)
{
    VEC_EACH (fd, &control->leavers) {
        answer(*fd);
        close(*fd);
    }
    VEC_FREE(&control->leavers);
    VEC_FREE(&control->connections);
}
