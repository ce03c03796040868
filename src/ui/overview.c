/* The answers about a whole recording, or a whole running program: findings and threads. */
#include "base/file.h"
#include "base/text.h"
#include "profile/merge.h"
#include "report/findings/print.h"
#include "ui/live.h"

enum { FIRST_ROWS = 5 };

#define DUMP_SIZE_LIMIT ((size_t)256 << 20)

struct findings_loader {
    const struct api_call *call;
    struct error err;
};

static struct profile *load_profile(void *context, const char *name)
{
    struct findings_loader *loading = context;
    const struct api_call *call = loading->call;
    if (call->viewer->live.routes != NULL)
        return live_needs_window(call->viewer, name)
                   ? NULL
                   : live_profile(call, name, 0, NULL, &loading->err);
    const struct loaded_profile *loaded =
        loaded_profiles_find(&call->viewer->profiles, name, &loading->err);
    return loaded != NULL && loaded->profile != NULL ? profile_copy(loaded->profile) : NULL;
}

bool api_findings(const struct api_call *call)
{
    int64_t rows = FIRST_ROWS;
    if (!http_integer(call->request, "rows", 1, INT32_MAX, &rows, call->response))
        return false;
    struct findings_loader loading = {.call = call};
    struct findings findings = {0};
    struct findings_options options = {.source = call->viewer->title, .row_count = rows};
    if (!findings_of_recording(&findings, load_profile, &loading, &options))
        return call_fail(call, &loading.err);
    findings_put_json(call->json, "findings", &findings);
    findings_free(&findings);
    return true;
}

bool api_threads(const struct api_call *call)
{
    struct buffer dump = {0};
    struct error err = {"This source has no thread dump."};
    bool found = call->viewer->live.is_sonde
                     ? live_get(call, "threads?format=json", &dump, &err)
                     : call->viewer->dump_path != NULL &&
                           file_read(call->viewer->dump_path, DUMP_SIZE_LIMIT, &dump, &err);
    /* As a string, so that a damaged file cannot damage the answer. */
    if (found)
        json_string(call->json, "dump", buffer_text(&dump));
    buffer_free(&dump);
    return found || call_fail(call, &err);
}
