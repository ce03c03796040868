/* The routes that pause the program: `lost`, `kept`, and `leaks`, which has both. */
#include "service/routes/route.h"

#include <string.h>

#include "profile/formats/proto.h"
#include "profile/merge.h"
#include "report/leaks/leak_report.h"

enum { JSON_ROWS = 100 };

static bool is_set(const struct route_call *call, const char *parameter)
{
    const char *value = http_parameter(call->request, parameter);
    return value != NULL && *value != '\0';
}

static bool check_request(const struct route_call *call, int64_t *debug)
{
    if (!call->is_by_pid && !leak_checks_are_on(saver_leak_checks(call->collector->saver)))
        return http_fail(call->response, HTTP_FORBIDDEN,
                         "this pauses the program, so it is served only with the setting leaks; on "
                         "the program's machine, `sonde leaks pid:N` needs no setting");
    if (is_set(call, "seconds"))
        return http_fail(call->response, HTTP_BAD_REQUEST,
                         "leaks are checked at one moment, so seconds does not apply");
    if (is_set(call, "format") &&
        (call->profile != NULL || strcmp(http_parameter(call->request, "format"), "json") != 0))
        return http_fail(call->response, HTTP_BAD_REQUEST,
                         "format can only be json, and only for " GO_PREFIX LEAKS_ROUTE);
    return http_integer(call->request, "debug", 0, 2, debug, call->response) &&
           capture_refuse_range(call, "a history has no checks for leaks") &&
           capture_check_pid(call);
}

static void send_report(const struct route_call *call, const struct leak_profiles *profiles)
{
    enum { TEXT_ROWS = 20, COLUMNS = 120 };
    struct leak_report report = {0};
    leak_report_add(&report, profiles->lost, NULL);
    leak_report_add(&report, profiles->kept, NULL);
    leak_report_sort(&report);
    struct text_output output = {0};
    if (is_set(call, "format")) {
        call->response->content_type = HTTP_JSON;
        leak_report_put_json(&(struct json){.out = &output.text}, NULL, &report, JSON_ROWS);
    } else {
        leak_report_print(&output, &report, TEXT_ROWS, COLUMNS);
    }
    buffer_put(&call->response->body, output.text.data, output.text.size);
    buffer_free(&output.text);
    leak_report_free(&report);
}

void answer_leaks(const struct route_call *call)
{
    int64_t debug = 0;
    struct leak_profiles profiles;
    struct error err;
    if (!check_request(call, &debug) || strcmp(call->request->method, "HEAD") == 0 ||
        !http_take_turn(call->request, call->response))
        return;
    if (!leak_checks_now(saver_leak_checks(call->collector->saver), call->pid, &profiles, &err)) {
        http_fail(call->response, HTTP_CONFLICT, "%s", err.message);
    } else if (debug > 0 || is_set(call, "format")) {
        send_report(call, &profiles);
        leak_profiles_free(&profiles);
    } else {
        struct profile *both =
            call->profile == NULL ? profile_merge(profiles.lost, profiles.kept, NULL) : NULL;
        proto_encode_gzip(both != NULL                                ? both
                          : kind_find(call->profile)->id == KIND_LOST ? profiles.lost
                                                                      : profiles.kept,
                          &call->response->body);
        capture_attach(call, call->profile != NULL ? call->profile : LEAKS_ROUTE, "");
        profile_destroy(both);
        leak_profiles_free(&profiles);
    }
    http_end_turn(call->request);
}
