#include "service/routes/scrapes.h"

#include <pthread.h>

#include "collector/output/queries.h"
#include "service/push/rollup.h"
#include "service/push/upload.h"
#include "tables/kinds.h"

static const struct rollup_limits pyroscope_limits = {UPLOAD_MAX_SAMPLES, UPLOAD_MAX_BYTES,
                                                      UPLOAD_MAX_LABEL_SETS};

struct scrape_totals {
    pthread_mutex_t lock;
    struct query_window *window; /* NULL until the first request. */
    struct rollup *rollup;
};

struct scrapes {
    struct collector *collector;
    struct scrape_totals totals[KIND_COUNT][2]; /* The second of each is for Pyroscope. */
};

struct scrapes *scrapes_create(struct collector *collector)
{
    struct scrapes *scrapes = xcalloc(1, sizeof *scrapes);
    scrapes->collector = collector;
    for (size_t i = 0; i < KIND_COUNT; i++)
        for (size_t j = 0; j < COUNT_OF(scrapes->totals[i]); j++)
            pthread_mutex_init(&scrapes->totals[i][j].lock, NULL);
    return scrapes;
}

void scrapes_destroy(struct scrapes *scrapes)
{
    for (size_t i = 0; scrapes != NULL && i < KIND_COUNT; i++) {
        for (size_t j = 0; j < COUNT_OF(scrapes->totals[i]); j++) {
            query_window_close(scrapes->totals[i][j].window);
            rollup_destroy(scrapes->totals[i][j].rollup);
        }
    }
    free(scrapes);
}

/* Scrapers know Go's kinds. People want the latest rows of `heap`, and seldom subtract it. */
bool scrapes_has(enum scraper scraper, const char *name)
{
    const struct profile_kind *kind = kind_find(name);
    if (!(kind->flags & KIND_IS_IN_GO) || (kind->flags & KIND_IS_TIME))
        return false;
    if (kind->flags & KIND_IS_MOMENT)
        return kind->values == VALUES_HEAP && scraper == SCRAPER_PYROSCOPE;
    return scraper != SCRAPER_NONE;
}

struct profile *scrapes_take(struct scrapes *scrapes, enum scraper scraper, const char *name)
{
    const struct profile_kind *kind = kind_find(name);
    bool is_pyroscope = scraper == SCRAPER_PYROSCOPE;
    struct scrape_totals *totals = &scrapes->totals[kind->id][is_pyroscope];
    pthread_mutex_lock(&totals->lock);
    if (totals->window == NULL) {
        size_t room =
            scrapes->collector->store->table_limit / (kind->values == VALUES_HEAP ? 2 : 8);
        struct rollup_limits limits = is_pyroscope ? pyroscope_limits : (struct rollup_limits){0};
        if (limits.bytes == 0 || room < limits.bytes)
            limits.bytes = room;
        totals->rollup = rollup_create(limits);
        totals->window = query_open_totals(scrapes->collector->sources, name);
    }
    struct profile *profile = query_window_take(totals->window, true);
    if (is_pyroscope)
        upload_strip(profile);
    profile = rollup_add(totals->rollup, profile);
    pthread_mutex_unlock(&totals->lock);
    query_round_totals(profile, name);
    profile->duration_ns = 0; /* Parca takes a profile with a duration for a difference. */
    return profile;
}

struct profile *scrapes_fit_pyroscope(struct profile *profile)
{
    upload_strip(profile);
    return rollup_fit(profile, pyroscope_limits);
}
