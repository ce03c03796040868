/* Answers from the history. */
#include "service/routes/route.h"

#include <string.h>

#include "history/read/profiles.h"
#include "history/write/replay.h"
#include "profile/metadata.h"
#include "report/history/overview.h"

struct range_text capture_range_text(const struct route_call *call)
{
    return (struct range_text){http_parameter(call->request, "from"),
                               http_parameter(call->request, "to")};
}

bool capture_refuse_range(const struct route_call *call, const char *why)
{
    return !range_text_is_set(capture_range_text(call)) ||
           http_fail(call->response, HTTP_BAD_REQUEST, "this route takes no from or to: %s", why);
}

/* Comes with a turn. The caller ends that, and releases the recorder. */
static const struct history *acquire_history(const struct route_call *call,
                                             struct history_range *range, struct warnings *warnings)
{
    if (!http_take_turn(call->request, call->response))
        return NULL;
    struct error err;
    const struct history *history = recorder_acquire(call->collector->recorder, &err);
    if (history != NULL &&
        history_parse_range(history, capture_range_text(call), range, warnings, &err))
        return history;
    http_fail(call->response, history == NULL ? HTTP_CONFLICT : HTTP_BAD_REQUEST, "%s",
              err.message);
    if (history != NULL)
        recorder_release(call->collector->recorder);
    http_end_turn(call->request);
    return NULL;
}

static bool is_of_process(struct profile *profile, size_t sample, void *context)
{
    const struct route_call *call = context;
    const struct profile_sample *parts = &profile->samples.items[sample];
    const struct profile_label *labels = profile->labels.items + parts->first_label;
    for (uint32_t i = 0; i < parts->label_count; i++)
        if (labels[i].number == call->pid &&
            strcmp(profile_text(profile, labels[i].key), "pid") == 0)
            return true;
    return false;
}

struct profile *capture_range(const struct route_call *call)
{
    struct history_range range;
    struct metadata cut = {0};
    const struct history *history = acquire_history(call, &range, &cut.range_notes);
    if (history == NULL)
        return NULL;
    struct error err;
    struct profile *profile = history_profile(history, call->profile, range, &err);
    recorder_release(call->collector->recorder);
    if (profile == NULL) {
        http_fail(call->response, HTTP_NOT_FOUND, "%s", err.message);
        http_end_turn(call->request);
    } else {
        metadata_write(&cut, profile);
    }
    if (profile != NULL && call->pid != 0)
        profile_retain_samples(profile, is_of_process, (void *)call);
    metadata_free(&cut);
    return profile;
}

static void answer_overview(const struct route_call *call, const struct history *history,
                            struct history_range range)
{
    struct history_overview overview;
    struct error err;
    if (overview_read(&overview, history, range, &err)) {
        call->response->content_type = HTTP_JSON;
        overview_put_json(&call->response->body, &overview, NULL);
    } else {
        http_fail(call->response, HTTP_CONFLICT, "%s", err.message);
    }
    overview_free(&overview);
}

void answer_history(const struct route_call *call)
{
    const char *format = http_parameter(call->request, "format");
    if (format != NULL && strcmp(format, "json") != 0) {
        http_fail(call->response, HTTP_BAD_REQUEST, "format can only be json");
        return;
    }
    struct history_range range;
    const struct history *history = acquire_history(call, &range, NULL);
    if (history == NULL)
        return;
    struct error err;
    if (format != NULL)
        answer_overview(call, history, range);
    else if (history_excerpt(history, range.from_ns, range.to_ns,
                             call->collector->store->table_limit, &call->response->body, &err))
        capture_attach(call, HISTORY_FILE_NAME, "");
    else
        http_fail(call->response, HTTP_NO_ROOM, "%s", err.message);
    recorder_release(call->collector->recorder);
    http_end_turn(call->request);
}
