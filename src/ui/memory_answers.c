/* The answer about memory, as `sonde memory` gives it in JSON. */
#include "report/findings/memory_table.h"
#include "ui/live.h"

enum { PART_ROWS = 8 };

static const struct profile *find_loaded(const struct api_call *call, const char *id,
                                         struct error *err)
{
    struct loaded_profile *loaded = loaded_profiles_find(&call->viewer->profiles, id, err);
    if (loaded == NULL || loaded->trace != NULL)
        return NULL;
    loaded_profiles_use(&call->viewer->profiles, loaded);
    return loaded_read(loaded, err);
}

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
