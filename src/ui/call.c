#include "ui/call.h"

#include <string.h>

const char *call_text(const struct api_call *call, const char *name)
{
    const char *value = http_parameter(call->request, name);
    return value != NULL && *value != '\0' ? value : NULL;
}

bool call_number(const struct api_call *call, const char *name, int64_t *value)
{
    return http_integer(call->request, name, 0, INT64_MAX, value, call->response);
}

bool call_flag(const struct api_call *call, const char *name)
{
    const char *value = call_text(call, name);
    return value != NULL && strcmp(value, "1") == 0;
}

bool call_fail(const struct api_call *call, const struct error *err)
{
    return http_fail(call->response, HTTP_BAD_REQUEST, "%s", err->message);
}

void call_put_warnings(const struct api_call *call, const struct warnings *warnings)
{
    json_begin_array(call->json, "warnings");
    VEC_EACH (line, &warnings->lines)
        json_string(call->json, NULL, *line);
    json_end_array(call->json);
}

void call_unlock(const struct api_call *call)
{
    pthread_mutex_unlock(&call->viewer->lock);
}

void call_relock(const struct api_call *call)
{
    pthread_mutex_lock(&call->viewer->lock);
}
