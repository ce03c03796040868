/* control.h: gives each of the library's requests a thread. Any thread; not signal-safe. */
#ifndef SONDE_COLLECTOR_INTAKE_CONTROL_H
#define SONDE_COLLECTOR_INTAKE_CONTROL_H

#include <pthread.h>

#include "collector/collector.h"

struct control {
    pthread_mutex_t lock;
    pthread_cond_t ended;
    collector_control_handler *handler;
    void *context;
    VEC(int) connections; /* Being handled. */
    VEC(int) leavers;     /* Waiting to hear that the recording is finished. */
};

void control_init(struct control *control);

/* Takes over the asker's descriptor. Never waits. */
void control_accept(struct control *control, struct collector_asker asker);

/* Tells one who asked to stop that it is done: at once, or else in control_free. */
void control_answer_leaver(struct control *control, int fd, bool at_once);

void control_free(struct control *control);

#endif
