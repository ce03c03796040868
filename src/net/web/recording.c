/* The endpoints about a whole recording, or a whole running program: findings and threads. */
#include "base/file.h"
#include "base/text.h"
#include "net/web/live.h"
#include "profile/merge.h"
#include "report/findings/print.h"

enum { FIRST_ROWS = 5 };

#define DUMP_SIZE_LIMIT ((size_t)256 << 20)

struct loading {
    const struct api_call *call;
    struct error err;
};

static struct profile *load_profile(void *context, const char *name)
{
    struct loading *loading = context;
    const struct api_call *call = loading->call;
    if (call->web->live.routes != NULL)
        return live_needs_window(call->web, name)
                   ? NULL
                   : live_profile(call, name, 0, NULL, &loading->err);
    const struct entry *entry = shelf_find(&call->web->shelf, name, &loading->err);
    return entry != NULL && entry->profile != NULL ? profile_copy(entry->profile) : NULL;
}

bool api_findings(const struct api_call *call)
{
    int64_t rows = FIRST_ROWS;
    if (!http_integer(call->request, "rows", 1, INT32_MAX, &rows, call->response))
        return false;
    struct loading loading = {.call = call};
    struct findings findings = {0};
    struct findings_options options = {.source = call->web->title, .row_count = rows};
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
    bool found = call->web->live.is_sonde
                     ? live_get(call, "threads?format=json", &dump, &err)
                     : call->web->dump_path != NULL &&
                           file_read(call->web->dump_path, DUMP_SIZE_LIMIT, &dump, &err);
    /* As a string, so that a damaged file cannot damage the answer. */
    if (found)
        json_string(call->json, "dump", buffer_text(&dump));
    buffer_free(&dump);
    return found || call_fail(call, &err);
}
