/* The answers about memory, as `sonde memory` and `sonde leaks` give them in JSON. */
#include "report/findings/memory_table.h"
#include "report/leaks/leak_report.h"
#include "ui/live.h"

enum { PART_ROWS = 8, LEAK_ROWS = 12 };

static const struct profile *find_loaded(const struct api_call *call, const char *id,
                                         struct error *err)
{
    struct loaded_profile *loaded = loaded_profiles_find(&call->viewer->profiles, id, err);
    if (loaded == NULL || loaded->trace != NULL)
        return NULL;
    loaded_profiles_use(&call->viewer->profiles, loaded);
    return loaded_read(loaded, err);
}

/* A recording without the table may still have leaks, so that is no HTTP error. */
bool api_memory(const struct api_call *call)
{
    struct error err;
    struct profile *fetched = NULL;
    if (call->viewer->live.routes != NULL &&
        (fetched = live_profile(call, "resident", 0, NULL, &err)) == NULL)
        return call_fail(call, &err);
    const struct profile *profile = fetched != NULL ? fetched : find_loaded(call, "resident", &err);
    struct memory_table table = {0};
    if (profile != NULL && memory_table_read(&table, profile, PART_ROWS, &err))
        memory_table_put_json(call->json, "memory", &table,
                              table.moments[MOMENT_LATEST].exists ? MOMENT_LATEST : MOMENT_PEAK);
    else
        json_string(call->json, "problem", err.message);
    memory_table_free(&table);
    profile_destroy(fetched);
    return true;
}

static bool add_leaks(const struct api_call *call, struct leak_report *report, const char *id,
                      struct error *err)
{
    const struct profile *profile = find_loaded(call, id, err);
    return profile != NULL && leak_report_add(report, profile, err);
}

/* Of the capture in `profile`, else of the recording. It never pauses a program. */
bool api_leaks(const struct api_call *call)
{
    const char *capture = call_text(call, "profile");
    struct error err = {"A trace has no check for leaks."};
    struct leak_report report = {0};
    bool is_read = capture != NULL ? add_leaks(call, &report, capture, &err)
                                   : add_leaks(call, &report, "lost", &err) &&
                                         add_leaks(call, &report, "kept", &err);
    if (is_read) {
        leak_report_sort(&report);
        leak_report_put_json(call->json, "leaks", &report, LEAK_ROWS);
    }
    leak_report_free(&report);
    return is_read || call_fail(call, &err);
}
