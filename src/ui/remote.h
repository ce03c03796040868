/* remote.h: lets a viewer capture from another process: pid:N, or a server's /debug/pprof/.
 * Not signal-safe. */
#ifndef SONDE_UI_REMOTE_H
#define SONDE_UI_REMOTE_H

#include "load/source.h"
#include "ui/viewer.h"

/* Must outlive the viewer. */
struct remote {
    const char *source;
    struct source_options options;
};

/* Makes the viewer live if the source serves those routes; any other is at most a single profile.
 * Appends to `start` the parameters for the profile and the seconds that were asked for. */
bool remote_attach(struct remote *remote, struct viewer *viewer, struct buffer *start);

#endif
