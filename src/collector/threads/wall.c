#include "collector/threads/wall.h"

static void count_up_to_now(struct wall *wall, struct collector *collector)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    double elapsed = (double)(now - wall->counted_until_ns);
    wall->counted_until_ns = now;
    VEC_EACH (place, &wall->threads.rows) {
        double time = place->total.count * elapsed;
        collector_count(collector, TALLY_WALL, &place->key, time / WALL_PERIOD_NS, time);
    }
}

bool wall_follow_wishes(struct wall *wall, struct collector *collector)
{
    bool is_wanted = collector_is_counting(collector, TALLY_WALL);
    if (is_wanted == wall->is_on)
        return false;
    tally_clear(&wall->threads);
    *wall = (struct wall){.is_on = is_wanted, .counted_until_ns = clock_ns(CLOCK_MONOTONIC)};
    return is_wanted;
}

void wall_count(struct wall *wall, struct collector *collector)
{
    if (wall->has_survey && clock_ns(CLOCK_MONOTONIC) - wall->counted_until_ns > WALL_PERIOD_NS / 2)
        count_up_to_now(wall, collector);
}

void wall_update(struct wall *wall, struct collector *collector, const struct rows *rows)
{
    if (!wall->is_on)
        return;
    /* The first survey also stands for the time that it took to begin. */
    if (wall->has_survey)
        count_up_to_now(wall, collector);
    wall->has_survey = true;
    tally_clear(&wall->threads);
    VEC_EACH (row, &rows->all) {
        struct tally_row place = {.key = row->key, .total.count = 1};
        place.key.word = catalog_add_text(collector_catalog(collector), row_state_name(row));
        tally_add_row(&wall->threads, &place);
    }
}
