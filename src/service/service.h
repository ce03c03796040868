/* service.h: all that a collector does beyond its files: the local socket, `http`, `push`, and
 * the library's requests. One thread makes these calls, in this order. Not signal-safe. */
#ifndef SONDE_SERVICE_SERVICE_H
#define SONDE_SERVICE_SERVICE_H

#include "collector/collector.h"

struct service;

/* Checks the settings for serving and pushing, and binds the address, so that a mistake or a
 * port in use fails before the program starts. Starts no thread. NULL on failure. */
struct service *service_bind(const struct settings *settings, struct error *err);

/* Starts serving and pushing. Call it before collector_start. */
bool service_start(struct service *service, struct collector *collector, struct error *err);

/* Call it after collector_stop and before collector_destroy, or after a failure. Answers the open
 * windows with what they have, pushes the last interval, and frees the service. Accepts NULL. */
void service_stop(struct service *service);

#endif
