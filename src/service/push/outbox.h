/* outbox.h: uploads waiting to be sent, oldest first, and when to try next.
 *
 * It keeps no clock and opens no connection: the caller tells it the time and how each attempt
 * went. Empty when zeroed. One thread at a time; not signal-safe.
 */
#ifndef SONDE_SERVICE_PUSH_OUTBOX_H
#define SONDE_SERVICE_PUSH_OUTBOX_H

#include "base/clock.h"
#include "service/push/upload.h"

#define OUTBOX_MAX_BYTES ((size_t)16 << 20)
#define OUTBOX_MAX_AGE_NS (NS_PER_S * 50 * 60) /* Pyroscope refuses what is an hour old. */
#define OUTBOX_FIRST_PAUSE_NS (NS_PER_S / 2)
#define OUTBOX_LONGEST_PAUSE_NS (NS_PER_S * 60)
#define OUTBOX_LONGEST_DELAY_S 300 /* That a server can ask for. */

/* The status of an attempt that got no answer, and of one that met a rate limit. */
enum { OUTBOX_NO_ANSWER = 0, OUTBOX_TOO_MANY = 429 };

struct outbox_entry {
    struct upload upload;
    int64_t queued_ns;
    int refusals;
};

struct outbox {
    VEC(struct outbox_entry) entries;
    size_t bytes;
    size_t byte_limit; /* If not 0, a second limit beside OUTBOX_MAX_BYTES. */
    int64_t ready_ns;  /* No attempt should start earlier. */
    int64_t pause_ns;  /* After the latest failure; 0 while the server is well. */
    uint64_t lost;     /* Uploads given up. */
};

/* Takes the upload. The oldest make room for it. */
void outbox_add(struct outbox *outbox, struct upload upload, int64_t now_ns);

/* The upload to send next, or NULL. Gives up those that have grown too old. */
struct upload *outbox_front(struct outbox *outbox, int64_t now_ns);

/* Records how the attempt at the front went: it is done, given up, or due again after a pause. */
void outbox_settle(struct outbox *outbox, int status, int64_t now_ns);

/* After a failure: no attempt starts before the seconds that the server asked for have passed. */
void outbox_delay(struct outbox *outbox, int64_t seconds, int64_t now_ns);

/* Gives up whatever is left. */
void outbox_clear(struct outbox *outbox);

#endif
