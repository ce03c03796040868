/* The endpoints that answer with a picture: the flame graph and the call graph. */
#include <string.h>

#include "base/clock.h"
#include "profile/code_kind.h"
#include "profile/merge.h"
#include "report/print/picture.h"
#include "ui/flame_json.h"
#include "ui/selection.h"

enum { USUAL_PIXELS = 1200, MOST_PIXELS = 8192 };

static void put_label_keys(struct json *json, const struct profile *profile)
{
    bool *seen = xcalloc(intern_count(&profile->strings), sizeof *seen);
    json_begin_array(json, "label_keys");
    VEC_EACH (label, &profile->labels) {
        if (seen[label->key])
            continue;
        seen[label->key] = true;
        if (strcmp(profile_text(profile, label->key), PROFILE_BASE_LABEL) != 0)
            json_string(json, NULL, profile_text(profile, label->key));
    }
    json_end_array(json);
    free(seen);
}

/* Of the frames that are not native: also those that a filter has hidden. */
static void put_code_kinds(struct json *json, const struct profile *profile)
{
    bool seen[CODE_KIND_COUNT] = {0};
    VEC_EACH (mapping, &profile->mappings)
        seen[code_kind_of_file(profile_text(profile, mapping->file))] = true;
    json_begin_array(json, "code_kinds");
    for (enum code_kind kind = CODE_NATIVE + 1; kind < CODE_KIND_COUNT; kind++)
        if (seen[kind])
            json_string(json, NULL, code_kind_name(kind));
    json_end_array(json);
}

/* The callees of one frame or, inverted, its callers. */
static void put_boxes_around(const struct api_call *call, const struct view *view, const char *name,
                             const struct flame_json_request *request)
{
    uint32_t frame = 0;
    while (frame < view->table.frames.count && strcmp(view_frame(view, frame)->name, name) != 0)
        frame++;
    struct flame flame;
    flame_open_from(&flame, view, call_flag(call, "inverted"), frame);
    flame_json_put(call->json, &flame, request);
    flame_close(&flame);
}

bool api_flame(const struct api_call *call)
{
    struct flame_json_request request = {
        .zoom = call_text(call, "zoom"),
        .search = call_text(call, "search"),
        .pixels = USUAL_PIXELS,
    };
    if (!http_integer(call->request, "pixels", 1, INT32_MAX, &request.pixels, call->response))
        return false;
    request.pixels = request.pixels < MOST_PIXELS ? request.pixels : MOST_PIXELS;
    struct sample_selection *selection = selection_of(call);
    if (selection == NULL)
        return false;
    request.diff = selection->is_compared ? selection_diff(selection) : NULL;
    selection_put_measures(call, selection);
    put_label_keys(call->json, selection->view.profile);
    put_code_kinds(call->json, selection->view.profile);
    const char *around = call_text(call, "around");
    if (around != NULL)
        put_boxes_around(call, &selection->view, around, &request);
    else
        flame_json_put(call->json, selection_flame(selection, call_flag(call, "inverted")),
                       &request);
    return true;
}

static bool reader_stays(const void *request)
{
    return http_wait(request, 10 * NS_PER_MS) == HTTP_WAIT_ELAPSED;
}

/* One at a time, and only while somebody waits: a layout can take minutes beside the program. */
static bool lay_out(const struct api_call *call, const struct buffer *dot, struct buffer *svg,
                    struct error *err)
{
    struct picture_cancellation limit = {reader_stays, call->request};
    pthread_mutex_lock(&call->viewer->drawing);
    bool is_drawn = picture_graphviz(svg, dot, "svg", &limit, err);
    pthread_mutex_unlock(&call->viewer->drawing);
    return is_drawn;
}

bool api_graph(const struct api_call *call)
{
    struct sample_selection *selection = selection_of(call);
    if (selection == NULL)
        return false;
    selection_put_measures(call, selection);
    struct buffer dot = {0};
    struct buffer svg = {0};
    struct error err;
    size_t left_out = picture_dot_for_page(&dot, &selection->view, call_text(call, "function"));
    json_int(call->json, "left_out", (int64_t)left_out);
    call_unlock(call);
    if (lay_out(call, &dot, &svg, &err))
        json_string(call->json, "svg", buffer_text(&svg));
    else
        json_string(call->json, "problem", err.message);
    call_relock(call);
    buffer_free(&svg);
    buffer_free(&dot);
    return true;
}
