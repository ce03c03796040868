#include "service/routes/scrapes.h"

#include <pthread.h>
#include <string.h>

#include "collector/output/queries.h"
#include "service/push/rollup.h"
#include "service/push/upload.h"

static const struct {
    const char *name;
    size_t room_divisor; /* Of budget_answer_bytes. */
    enum scraper least;  /* People want the latest rows of `heap`, and seldom subtract it. */
} subtracted[] = {
    {"allocs", 2, SCRAPER_ANY},
    {"mutex", 8, SCRAPER_ANY},
    {"block", 8, SCRAPER_ANY},
    {"heap", 2, SCRAPER_PYROSCOPE},
};

static const struct rollup_limits pyroscope_limits = {UPLOAD_MAX_SAMPLES, UPLOAD_MAX_BYTES,
                                                      UPLOAD_MAX_LABEL_SETS};

struct scrape_totals {
    pthread_mutex_t lock;
    struct query_window *window; /* NULL until the first request. */
    struct rollup *rollup;
};

struct scrapes {
    struct collector *collector;
    struct scrape_totals totals[COUNT_OF(subtracted)][2]; /* The second of each is for Pyroscope. */
};

struct scrapes *scrapes_create(struct collector *collector)
{
    struct scrapes *scrapes = xcalloc(1, sizeof *scrapes);
    scrapes->collector = collector;
    for (size_t i = 0; i < COUNT_OF(subtracted); i++)
        for (size_t j = 0; j < COUNT_OF(scrapes->totals[i]); j++)
            pthread_mutex_init(&scrapes->totals[i][j].lock, NULL);
    return scrapes;
}

void scrapes_destroy(struct scrapes *scrapes)
{
    for (size_t i = 0; scrapes != NULL && i < COUNT_OF(subtracted); i++) {
        for (size_t j = 0; j < COUNT_OF(scrapes->totals[i]); j++) {
            query_window_close(scrapes->totals[i][j].window);
            rollup_destroy(scrapes->totals[i][j].rollup);
        }
    }
    free(scrapes);
}

static size_t index_of(const char *name)
{
    size_t index = 0;
    while (index < COUNT_OF(subtracted) && strcmp(subtracted[index].name, name) != 0)
        index++;
    return index;
}

bool scrapes_has(enum scraper scraper, const char *name)
{
    size_t index = index_of(name);
    return index < COUNT_OF(subtracted) && scraper >= subtracted[index].least;
}

struct profile *scrapes_take(struct scrapes *scrapes, enum scraper scraper, const char *name)
{
    size_t index = index_of(name);
    bool is_pyroscope = scraper == SCRAPER_PYROSCOPE;
    struct scrape_totals *totals = &scrapes->totals[index][is_pyroscope];
    pthread_mutex_lock(&totals->lock);
    if (totals->window == NULL) {
        size_t room = scrapes->collector->store->table_limit / subtracted[index].room_divisor;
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
