/* control.h: answers the requests that the library makes of its collector (wire/control.h).
 * Not signal-safe. */
#ifndef SONDE_NET_CONTROL_H
#define SONDE_NET_CONTROL_H

#include "net/routes/routes.h"

struct control;

/* As collector_configure, with the serving and pushing that `asked` names. Any thread. */
typedef bool control_configurer(void *context, const struct control_client *asker,
                                const struct settings *asked, char session[WIRE_SESSION_TEXT_SIZE],
                                struct error *err);

/* Call it before collector_start. The collector and the routes must outlive the result. */
struct control *control_start(struct collector *collector, struct routes *routes,
                              control_configurer *configure, void *context);

/* Returns when no request is being answered any more. Accepts NULL. */
void control_stop(struct control *control);

#endif
