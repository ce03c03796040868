/* The table of resident memory: a profile, or with format=json what `sonde memory` prints. */
#include "service/routes/route.h"

#include <string.h>

#include "report/findings/memory_table.h"

enum { TABLE_ROWS = 30 };

void answer_resident_json(const struct route_call *call)
{
    if (strcmp(http_parameter(call->request, "format"), "json") != 0 ||
        http_parameter(call->request, "seconds") != NULL) {
        http_fail(call->response, HTTP_BAD_REQUEST, "format can only be json, without seconds");
        return;
    }
    struct profile *profile = capture_profile(call, (struct capture_options){0});
    if (profile == NULL)
        return;
    struct memory_table table = {0};
    struct error err;
    if (memory_table_read(&table, profile, TABLE_ROWS, &err)) {
        call->response->content_type = HTTP_JSON;
        memory_table_put_json(&(struct json){.out = &call->response->body}, NULL, &table,
                              MOMENT_LATEST);
    } else {
        http_fail(call->response, HTTP_UNAVAILABLE, "%s", err.message);
    }
    memory_table_free(&table);
    capture_release(call, profile);
}
