/* Takes what a request asks for from the collector. */
#include "service/routes/route.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "collector/output/queries.h"
#include "collector/output/wording.h"

bool capture_seconds(const struct route_call *call, int64_t *seconds)
{
    return http_integer(call->request, "seconds", 1, MAX_WINDOW_SECONDS, seconds, call->response);
}

bool capture_wait(const struct route_call *call, int64_t nanoseconds)
{
    bool wants_body = strcmp(call->request->method, "HEAD") != 0;
    return !wants_body || http_wait(call->request, nanoseconds) != HTTP_WAIT_CLIENT_LEFT ||
           http_fail(call->response, HTTP_BAD_REQUEST,
                     "the client closed its side, so the window was given up");
}

const struct listed_process *capture_process(const struct route_call *call,
                                             struct process_listing *list)
{
    query_list_processes(call->collector->sources, list);
    VEC_EACH (process, &list->all)
        if (call->pid == 0 || process->pid == call->pid)
            return process;
    if (call->pid != 0)
        http_fail(call->response, HTTP_NOT_FOUND,
                  "pid %d is no live process of this recording; " GO_PREFIX "processes lists them",
                  call->pid);
    else
        http_fail(call->response, HTTP_UNAVAILABLE, "no profiled process is running");
    return NULL;
}

bool capture_check_pid(const struct route_call *call)
{
    struct process_listing list = {0};
    bool is_known = call->pid == 0 || capture_process(call, &list) != NULL;
    process_listing_free(&list);
    return is_known;
}

static struct profile *capture_so_far(const struct route_call *call, struct query query)
{
    if (!http_take_turn(call->request, call->response))
        return NULL;
    struct error err;
    struct profile *profile = query_profile(call->collector->sources, query, &err);
    if (profile == NULL) {
        http_fail(call->response, HTTP_NOT_FOUND, "%s", err.message);
    } else if (profile->samples.count == 0 && !capture_check_pid(call)) {
        /* Only now, since a process that has ended may still have samples. */
        profile_destroy(profile);
        profile = NULL;
    }
    if (profile == NULL)
        http_end_turn(call->request);
    return profile;
}

static struct profile *capture_window(const struct route_call *call, struct query query,
                                      int64_t seconds)
{
    if (!capture_check_pid(call))
        return NULL;
    struct error err;
    struct query_window *window = query_window_open(call->collector->sources, query, &err);
    if (window == NULL) {
        http_fail(call->response, HTTP_NOT_FOUND, "%s", err.message);
        return NULL;
    }
    wording_log(call->collector->store, "opened a window on %s for %d s", query.name, (int)seconds);
    struct profile *profile = NULL;
    if (capture_wait(call, seconds * NS_PER_S) && http_take_turn(call->request, call->response))
        profile = query_window_take(window, query.one_address_space);
    query_window_close(window);
    return profile;
}

struct profile *capture_profile(const struct route_call *call, struct capture_options capture)
{
    struct query query = {
        .name = call->profile, .pid = call->pid, .one_address_space = capture.one_address_space};
    collector_note_reader(call->collector);
    if (range_text_is_set(capture_range_text(call)))
        return capture.one_address_space && !capture_refuse_range(call, "ask " GO_PREFIX " instead")
                   ? NULL
                   : capture_range(call);
    if (capture.seconds == 0 && call->pid == 0 && scrapes_has(capture.scraper, query.name))
        return http_take_turn(call->request, call->response)
                   ? scrapes_take(call->scrapes, capture.scraper, query.name)
                   : NULL;
    struct profile *profile = capture.seconds > 0 ? capture_window(call, query, capture.seconds)
                                                  : capture_so_far(call, query);
    return profile != NULL && capture.scraper == SCRAPER_PYROSCOPE ? scrapes_fit_pyroscope(profile)
                                                                   : profile;
}

void capture_release(const struct route_call *call, struct profile *profile)
{
    if (profile == NULL)
        return;
    profile_destroy(profile);
    http_end_turn(call->request);
}

bool capture_explain_off(struct collector *collector, const char *profile, const char *prefix,
                         struct buffer *out)
{
    const char *setting = query_switched_off_by(collector->sources, profile);
    /* A window switches such a kind on for as long as it is open. */
    if (setting == NULL || (kind_find(profile)->flags & KIND_IS_ON_DEMAND))
        return false;
    buffer_printf(out, "%sThe %s profile is switched off. To record it, set %s to a value above 0.",
                  prefix, profile, setting);
    return true;
}

void capture_refuse_size(const struct route_call *call, const char *remedy)
{
    http_fail(call->response, HTTP_NO_ROOM,
              "this answer is larger than the %s that memory-limit (or the cgroup's limit) leaves "
              "for one; %s, or raise the limit",
              text_bytes((int64_t)call->collector->store->table_limit).text, remedy);
}

void capture_attach(const struct route_call *call, const char *name, const char *suffix)
{
    call->response->content_type = HTTP_BINARY;
    http_add_header(call->response, "Content-Disposition", "attachment; filename=\"%s%s\"", name,
                    suffix);
}
