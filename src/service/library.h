/* library.h: answers the requests that the library makes of its collector (wire/control.h).
 * Not signal-safe. */
#ifndef SONDE_SERVICE_LIBRARY_H
#define SONDE_SERVICE_LIBRARY_H

#include "service/routes/routes.h"

struct library_server;

/* As collector_configure, with the serving and pushing that `asked` names. Any thread. */
typedef bool library_configurer(void *context, const struct control_client *client,
                                const struct settings *asked, char session[WIRE_SESSION_TEXT_SIZE],
                                struct error *err);

/* Call it before collector_start. The collector and the routes must outlive the result. */
struct library_server *library_server_start(struct collector *collector, struct routes *routes,
                                            library_configurer *configure, void *context);

/* Returns when no request is being answered any more. Accepts NULL. */
void library_server_stop(struct library_server *server);

#endif
