#include "collector/sources/tracing/wakes.h"

#include "base/memory.h"

enum {
    RING_STAMPS = 1 << 15,
    SEARCH_LIMIT = 1024,
    HELD_UP_NS = 5000000, /* How long before the wait its waker's stamp may be. */
};

void wakes_stamp(struct wakes *wakes, struct wake_stamp stamp)
{
    if (wakes->ring == NULL)
        wakes->ring = xcalloc(RING_STAMPS, sizeof *wakes->ring);
    uint64_t position = ++wakes->last_position;
    struct wake_stamp *place = &wakes->ring[position % RING_STAMPS];
    if (position > RING_STAMPS &&
        map_find(&wakes->latest, place->site.object)->value == position - RING_STAMPS)
        map_remove(&wakes->latest, place->site.object);
    struct map_entry *latest = map_insert(&wakes->latest, stamp.site.object);
    stamp.previous = latest->value;
    latest->value = position;
    *place = stamp;
}

static struct wake_stamp *stamp_at(const struct wakes *wakes, uint64_t position)
{
    bool kept = position != 0 && position + RING_STAMPS > wakes->last_position;
    return kept ? &wakes->ring[position % RING_STAMPS] : NULL;
}

const struct wake_stamp *wakes_match(struct wakes *wakes, struct wake_site site,
                                     enum wake_rule rule, uint32_t thread, int64_t since)
{
    const struct map_entry *latest = map_find(&wakes->latest, site.object);
    struct wake_stamp *stamp = latest && rule != WAKE_NONE ? stamp_at(wakes, latest->value) : NULL;
    struct wake_stamp *own = NULL;
    struct wake_stamp *foreign = NULL;
    for (int seen = 0; stamp != NULL && seen < SEARCH_LIMIT;
         seen++, stamp = stamp_at(wakes, stamp->previous)) {
        if (stamp->time < since &&
            (own != NULL || rule == WAKE_READY || stamp->time < since - HELD_UP_NS))
            break;
        if (stamp->thread == thread || (rule == WAKE_FIRST && stamp->count == 0))
            continue;
        if (stamp->site.process == site.process)
            own = stamp;
        else if (stamp->time >= since && (foreign == NULL || rule != WAKE_LAST))
            foreign = stamp;
        if (own != NULL && rule == WAKE_LAST)
            break;
    }
    struct wake_stamp *found = own != NULL ? own : foreign;
    if (found != NULL && rule == WAKE_FIRST)
        found->count--;
    return found;
}

void wakes_free(struct wakes *wakes)
{
    free(wakes->ring);
    map_free(&wakes->latest);
    *wakes = (struct wakes){0};
}
