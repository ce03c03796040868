#include "report/history/overview.h"

#include <math.h>

#include "report/history/curve_row.h"

bool overview_read(struct history_overview *overview, const struct history *history,
                   struct history_range range, struct error *err)
{
    *overview = (struct history_overview){.history = history};
    return episodes_find(history, range, &overview->episodes, err) &&
           heap_trend_find(history, range, &overview->heap, &overview->episodes.storage, err);
}

void overview_free(struct history_overview *overview)
{
    episodes_free(&overview->episodes);
}

static void put_episode(struct json *json, const struct episode *episode, const char *source)
{
    const struct episode_spec *spec = episode_spec(episode->kind);
    json_begin_object(json, NULL);
    json_int(json, "from_ns", episode->range.from_ns);
    json_int(json, "to_ns", episode->range.to_ns);
    json_string(json, "metric", curve_spec(spec->curve)->name);
    json_string(json, "function", episode->function);
    json_string(json, "caller", episode->caller);
    json_string(json, "kind", spec->name);
    json_string(json, "profile", spec->profile);
    json_int(json, "value", llround(episode->value));
    json_int(json, "normal", llround(episode->normal));
    json_int(json, "function_excess", episode->function_excess);
    json_int(json, "repeats", (int64_t)episode->repeats);
    struct buffer text = {0};
    episode_put_text(&text, episode);
    json_string(json, "text", buffer_text(&text));
    if (source != NULL) {
        text.size = 0;
        episode_put_command(&text, episode, source);
        json_string(json, "command", buffer_text(&text));
    }
    buffer_free(&text);
    json_end_object(json);
}

static void put_points(struct json *json, const history_points *points, int64_t step_ns)
{
    /* The newest whole point has the finest step. */
    if (points->count > 1)
        step_ns =
            points->items[points->count - 1].from_ns - points->items[points->count - 2].from_ns;
    json_int(json, "step_ns", step_ns);
    json_begin_array(json, "points");
    VEC_EACH (point, points) {
        json_begin_object(json, NULL);
        json_int(json, "at_ns", point->from_ns);
        json_int(json, "length_ns", point->to_ns - point->from_ns);
        for (enum curve curve = 0; curve < CURVE_COUNT; curve++)
            json_int(json, curve_spec(curve)->name, point->values[curve]);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_trend(struct json *json, const struct heap_trend *trend)
{
    static const char *const courses[] = {[HEAP_UNREMARKABLE] = "none",
                                          [HEAP_TOO_SHORT] = "too-short",
                                          [HEAP_GROWING] = "growing",
                                          [HEAP_LEVELLED] = "levelled"};
    json_begin_object(json, "heap_trend");
    json_string(json, "trend", courses[trend->course]);
    if (trend->course == HEAP_GROWING || trend->course == HEAP_LEVELLED)
        json_int(json, "from_ns", trend->range.from_ns);
    if (trend->course == HEAP_GROWING) {
        json_int(json, "bytes_per_second", trend->bytes_per_second);
        json_string(json, "function", trend->site);
    }
    json_end_object(json);
}

void overview_put_json(struct buffer *out, const struct history_overview *overview,
                       const char *source)
{
    const struct history *history = overview->history;
    struct json json = {.out = out};
    json_begin_object(&json, NULL);
    json_int(&json, "start_unix_ns", history_unix_ns(history, 0));
    put_points(&json, &overview->episodes.points, history->grid.step_ns);
    json_begin_array(&json, "episodes");
    VEC_EACH (episode, &overview->episodes.all)
        put_episode(&json, episode, source);
    json_end_array(&json);
    json_bool(&json, "has_more_episodes", overview->episodes.has_more);
    put_trend(&json, &overview->heap);
    json_begin_object(&json, "unmeasured");
    for (enum curve curve = 0; curve < CURVE_COUNT; curve++) {
        const char *why = curve_absence(history, &overview->episodes.points, curve);
        if (why != NULL)
            json_string(&json, curve_spec(curve)->name, why);
    }
    json_end_object(&json);
    json_end_object(&json);
    buffer_putc(out, '\n');
}
