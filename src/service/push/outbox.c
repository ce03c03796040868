#include "service/push/outbox.h"

#include <string.h>

#include "base/hash.h"

enum {
    BYTES_PER_SECOND = 3000000, /* Under Pyroscope's default rate, which a tenant shares. */
    MAX_REFUSALS = 10,          /* One upload that always fails must not hold up the rest. */
    MAX_UNCLEAR_REFUSALS = 3,
    STATUS_TIMEOUT = 408,
    STATUS_UNPROCESSABLE = 422,
};

static size_t bytes_of(const struct upload *upload)
{
    return sizeof(struct outbox_entry) + upload->url.capacity + upload->content_type.capacity +
           upload->body.capacity;
}

static void remove_front(struct outbox *outbox, bool is_lost)
{
    struct outbox_entry *front = outbox->entries.items;
    outbox->lost += is_lost;
    outbox->bytes -= bytes_of(&front->upload);
    upload_free(&front->upload);
    memmove(front, front + 1, --outbox->entries.count * sizeof *front);
}

void outbox_add(struct outbox *outbox, struct upload upload, int64_t now_ns)
{
    bool has_own_limit = outbox->byte_limit != 0 && outbox->byte_limit < OUTBOX_MAX_BYTES;
    size_t limit = has_own_limit ? outbox->byte_limit : OUTBOX_MAX_BYTES;
    while (outbox->entries.count > 0 && outbox->bytes + bytes_of(&upload) > limit)
        remove_front(outbox, true);
    outbox->bytes += bytes_of(&upload);
    VEC_PUSH(&outbox->entries, (struct outbox_entry){.upload = upload, .queued_ns = now_ns});
}

struct upload *outbox_front(struct outbox *outbox, int64_t now_ns)
{
    while (outbox->entries.count > 0 &&
           now_ns - outbox->entries.items[0].queued_ns > OUTBOX_MAX_AGE_NS)
        remove_front(outbox, true);
    return outbox->entries.count > 0 ? &outbox->entries.items[0].upload : NULL;
}

static int allowed_refusals(int status)
{
    /* Pyroscope says 422 both of a bad profile and of its own backend's failure. */
    if (status == STATUS_UNPROCESSABLE)
        return MAX_UNCLEAR_REFUSALS;
    bool may_pass = status == STATUS_TIMEOUT || status == OUTBOX_TOO_MANY || status / 100 == 5;
    return may_pass ? MAX_REFUSALS : 1;
}

static void back_off(struct outbox *outbox, int64_t now_ns)
{
    int64_t pause = outbox->pause_ns > 0 ? 2 * outbox->pause_ns : OUTBOX_FIRST_PAUSE_NS;
    outbox->pause_ns = pause < OUTBOX_LONGEST_PAUSE_NS ? pause : OUTBOX_LONGEST_PAUSE_NS;
    /* Up to a quarter more, so that a fleet does not come back all at once. */
    uint64_t spread = hash_mix(0, (uint64_t)now_ns) % (uint64_t)(outbox->pause_ns / 4);
    outbox->ready_ns = now_ns + outbox->pause_ns + (int64_t)spread;
}

void outbox_settle(struct outbox *outbox, int status, int64_t now_ns)
{
    struct outbox_entry *front = outbox->entries.items;
    if (status / 100 == 2) {
        outbox->pause_ns = 0;
        outbox->ready_ns = now_ns + (int64_t)front->upload.raw_bytes * NS_PER_S / BYTES_PER_SECOND;
        remove_front(outbox, false);
        return;
    }
    if (status == OUTBOX_NO_ANSWER || ++front->refusals < allowed_refusals(status))
        back_off(outbox, now_ns);
    else
        remove_front(outbox, true);
}

void outbox_delay(struct outbox *outbox, int64_t seconds, int64_t now_ns)
{
    seconds = seconds < OUTBOX_LONGEST_DELAY_S ? seconds : OUTBOX_LONGEST_DELAY_S;
    if (outbox->ready_ns < now_ns + seconds * NS_PER_S)
        outbox->ready_ns = now_ns + seconds * NS_PER_S;
}

void outbox_clear(struct outbox *outbox)
{
    while (outbox->entries.count > 0)
        remove_front(outbox, true);
    VEC_FREE(&outbox->entries);
}
