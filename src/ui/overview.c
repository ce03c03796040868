/* The answers about a whole recording, or a whole running program: findings and threads. */
#include "base/file.h"
#include "base/text.h"
#include "profile/merge.h"
#include "report/findings/print.h"
#include "report/history/history_findings.h"
#include "tables/kinds.h"
#include "ui/live.h"
#include "ui/ranges.h"
#include "ui/search.h"

enum { FIRST_ROWS = 5 };

#define DUMP_SIZE_LIMIT ((size_t)256 << 20)

struct findings_loader {
    const struct api_call *call;
    struct warnings warnings;
    struct error err;
};

static struct profile *load_profile(void *context, const char *name)
{
    struct findings_loader *loading = context;
    const struct api_call *call = loading->call;
    const char *range = call_text(call, "range");
    if (range != NULL && call->viewer->history.exists)
        return ranges_apply(call, name, NULL)
                   ? ranges_profile(call, name, range, &loading->warnings, &loading->err)
                   : NULL;
    if (call->viewer->live.routes != NULL)
        return kind_find(name)->flags & KIND_IS_ON_DEMAND
                   ? NULL
                   : live_profile(call, name, 0, NULL, &loading->err);
    const struct loaded_profile *loaded =
        loaded_profiles_find(&call->viewer->profiles, name, &loading->err);
    return loaded != NULL && loaded->profile != NULL ? profile_copy(loaded->profile) : NULL;
}

static bool add_history_findings(const struct api_call *call, const struct history *history,
                                 struct findings *findings, const struct findings_options *options,
                                 struct error *err)
{
    /* A collector does not know by which address it was reached. */
    bool is_collector =
        ranges_history_is_here(call->viewer) && call->viewer->history.stored == NULL;
    const char *source = is_collector ? "URL" : options->source;
    struct history_range range;
    return ranges_parse(call, history, &range, NULL, err) &&
           history_findings_add(findings, history, range, source, options, err);
}

/* The episodes and the heap's trend. As `sonde report` does, it fetches another process's history.
 */
static bool add_history(const struct api_call *call, struct findings *findings,
                        const struct findings_options *options, struct error *err)
{
    if (ranges_history_is_here(call->viewer)) {
        const struct history *history = ranges_acquire_history(call, err);
        if (history == NULL)
            return false;
        bool is_added = add_history_findings(call, history, findings, options, err);
        ranges_release_history(call);
        return is_added;
    }
    struct buffer body = {0};
    struct history *history = live_get(call, HISTORY_FILE_NAME, &body, err)
                                  ? history_open_buffer(&body, NULL, err)
                                  : NULL;
    bool is_added = history != NULL && add_history_findings(call, history, findings, options, err);
    history_close(history);
    buffer_free(&body);
    return is_added;
}

static bool finds(const void *search, const char *name)
{
    return search_finds(search, name);
}

bool api_findings(const struct api_call *call)
{
    int64_t rows = FIRST_ROWS;
    if (!http_integer(call->request, "rows", 1, INT32_MAX, &rows, call->response))
        return false;
    struct findings_loader loading = {.call = call};
    struct findings findings = {0};
    struct search_query search = search_start(call_text(call, "search"));
    struct findings_options options = {
        .source = call->viewer->title, .row_count = rows, .finds = finds, .search = &search};
    bool has_history = call->viewer->history.exists;
    options.is_range = has_history && call_text(call, "range") != NULL;
    bool is_found = findings_of_recording(&findings, load_profile, &loading, &options);
    if (is_found && has_history && call_flag(call, "episodes") &&
        !add_history(call, &findings, &options, &loading.err))
        warnings_add(&loading.warnings, "No episodes: %s", loading.err.message);
    search_end(&search);
    call_put_warnings(call, &loading.warnings);
    warnings_free(&loading.warnings);
    if (!is_found)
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
