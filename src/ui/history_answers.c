/* The answers about the history itself: its curves, episodes and heat map, and what a typed range
 * means. `sonde web` asks a live program's collector for them, so no history is copied. That may be
 * of another release: an answer that changes its shape needs a new name. */
#include <string.h>
#include <sys/param.h>

#include "history/read/curves.h"
#include "history/read/profiles.h"
#include "profile/metadata.h"
#include "report/history/episodes.h"
#include "ui/live.h"
#include "ui/ranges.h"

enum { MOST_POINTS = 4096, HEAT_ROWS = 50, MOST_HEAT_SECONDS = 2000 };

/* Writes members. The viewer is unlocked meanwhile. */
typedef bool history_answer(const struct api_call *call, const struct history *history,
                            struct history_range range, struct error *err);

static bool relay(const struct api_call *call, struct error *err)
{
    char *route = xasprintf(LIVE_PAGES_API "%s?%s", strrchr(call->request->path, '/') + 1,
                            call->request->query);
    struct buffer body = {0};
    bool answered = live_get(call, route, &body, err);
    /* As a string, so that a damaged answer cannot damage ours. */
    if (answered)
        json_string(call->json, "relayed", buffer_text(&body));
    buffer_free(&body);
    free(route);
    return answered;
}

static bool answer_here(const struct api_call *call, history_answer *put, struct error *err)
{
    const struct history *history = ranges_acquire_history(call, err);
    if (history == NULL)
        return false;
    struct history_range range;
    struct warnings warnings = {0};
    bool answered =
        ranges_parse(call, history, &range, &warnings, err) && put(call, history, range, err);
    ranges_release_history(call);
    call_put_warnings(call, &warnings);
    warnings_free(&warnings);
    return answered;
}

/* A mistyped range and a program that has ended are everyday events, so they are no HTTP errors. */
static bool answer(const struct api_call *call, history_answer *put)
{
    const struct viewer *viewer = call->viewer;
    if (!viewer->history.exists)
        return http_fail(call->response, HTTP_NOT_FOUND, "This source has no history.");
    struct error err;
    if (!(ranges_history_is_here(viewer) ? answer_here(call, put, &err) : relay(call, &err)))
        json_string(call->json, "problem", err.message);
    return true;
}

static bool put_range(const struct api_call *call, const struct history *history,
                      struct history_range range, struct error *err)
{
    (void)history, (void)err;
    json_int(call->json, "from", range.from_ns);
    json_int(call->json, "to", range.to_ns);
    return true;
}

static void put_clocks(struct json *json, const struct history *history)
{
    json_begin_array(json, "clocks");
    VEC_EACH (clock, &history->clocks) {
        json_begin_array(json, NULL);
        json_int(json, NULL, clock->at_ns);
        json_int(json, NULL, clock->unix_ns / NS_PER_MS);
        json_end_array(json);
    }
    json_end_array(json);
}

static void put_profiles(struct json *json, const struct history *history)
{
    text_list names = {0};
    struct arena storage = {0};
    history_profile_names(history, &names, &storage);
    json_begin_array(json, "profiles");
    VEC_EACH (name, &names) {
        struct profile *profile = history_empty_profile(history, *name, NULL);
        if (profile == NULL)
            continue;
        json_begin_object(json, NULL);
        json_string(json, "id", *name);
        json_string(json, "name", *name);
        json_string(json, "role", "main");
        loaded_put_types(profile, json);
        json_end_object(json);
        profile_destroy(profile);
    }
    json_end_array(json);
    VEC_FREE(&names);
    arena_free(&storage);
}

/* Or its collector was killed: the file cannot tell. */
static bool is_growing(const struct history *history)
{
    struct profile *profile = history_empty_profile(history, "cpu", NULL);
    struct metadata metadata = {0};
    bool is_running =
        profile != NULL && metadata_read(&metadata, profile) && metadata.ending == METADATA_RUNNING;
    metadata_free(&metadata);
    profile_destroy(profile);
    return is_running;
}

static bool put_curves(const struct api_call *call, const struct history *history,
                       struct history_range range, struct error *err)
{
    struct json *json = call->json;
    const char *wanted = call_text(call, "points");
    size_t most = wanted != NULL ? strtoul(wanted, NULL, 10) : MOST_POINTS;
    history_points points = {0};
    bool is_read = history_read_curves(history, range, MIN(most, MOST_POINTS), &points, err);
    put_range(call, history, history_whole_range(history), err);
    put_clocks(json, history);
    put_profiles(json, history);
    json_bool(json, "is_growing", is_growing(history));
    json_begin_array(json, "points");
    VEC_EACH (point, &points) {
        json_begin_object(json, NULL);
        json_int(json, "from", point->from_ns);
        json_int(json, "to", point->to_ns);
        for (int curve = 0; curve < CURVE_COUNT; curve++)
            json_int(json, curve_spec(curve)->name, point->values[curve]);
        json_end_object(json);
    }
    json_end_array(json);
    VEC_FREE(&points);
    return is_read;
}

static bool put_heat(const struct api_call *call, const struct history *history,
                     struct history_range range, struct error *err)
{
    range.from_ns -= range.from_ns % NS_PER_S;
    int64_t seconds = (range.to_ns - range.from_ns + NS_PER_S - 1) / NS_PER_S;
    if (seconds > MOST_HEAT_SECONDS)
        return error_set(err, "a heat map shows at most %d seconds", MOST_HEAT_SECONDS);
    size_t count = seconds * HEAT_ROWS;
    int64_t *cells = xcalloc(count + 1, sizeof *cells);
    bool is_read =
        history_count_cpu(history, range.from_ns, NS_PER_S / HEAT_ROWS, cells, count, err);
    put_range(call, history, range, err);
    json_int(call->json, "detail_from", grid_detail_from_ns(&history->grid));
    json_begin_array(call->json, "cells");
    for (size_t i = 0; i < count; i++)
        json_int(call->json, NULL, cells[i]);
    json_end_array(call->json);
    free(cells);
    return is_read;
}

static bool put_episodes(const struct api_call *call, const struct history *history,
                         struct history_range range, struct error *err)
{
    struct json *json = call->json;
    struct episodes episodes = {0};
    bool is_read = episodes_find(history, range, &episodes, err);
    json_begin_array(json, "episodes");
    VEC_EACH (episode, &episodes.all) {
        struct buffer text = {0};
        episode_put_text(&text, episode);
        json_begin_object(json, NULL);
        put_range(call, history, episode->range, err);
        json_string(json, "text", buffer_text(&text));
        json_string(json, "profile", episode_spec(episode->kind)->profile);
        json_end_object(json);
        buffer_free(&text);
    }
    json_end_array(json);
    episodes_free(&episodes);
    return is_read;
}

bool api_range(const struct api_call *call)
{
    return answer(call, put_range);
}

bool api_curves(const struct api_call *call)
{
    return answer(call, put_curves);
}

bool api_heat(const struct api_call *call)
{
    return answer(call, put_heat);
}

bool api_episodes(const struct api_call *call)
{
    return answer(call, put_episodes);
}
