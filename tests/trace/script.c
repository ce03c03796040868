#include "script.h"

#include <string.h>

#define ORIGIN (INT64_C(86400000) * MS)
#define WALL_TIME (INT64_C(1700000000000) * MS)

static struct buffer *file_of(struct script *script)
{
    if (script->file.size == 0)
        trace_put_begin(&script->file, ORIGIN, WALL_TIME);
    return &script->file;
}

uint32_t script_stack(struct script *script, const char *functions)
{
    struct profile *names = profile_create();
    profile_add_sample_type(names, TRACE_NAMES_TYPE, "count");
    VEC(uint32_t) locations = {0};
    char *copy = xstrdup(functions);
    for (char *rest = copy, *name; (name = strsep(&rest, ";")) != NULL;) {
        struct profile_function function = {.name = profile_intern(names, name)};
        struct profile_line line = {.function = profile_add_function(names, function)};
        VEC_PUSH(&locations, profile_add_location(names, PROFILE_NO_MAPPING, 0, &line, 1));
    }
    struct profile_label label = {.key = profile_intern(names, TRACE_NAMES_LABEL),
                                  .number = ++script->last_stack};
    profile_add_sample(names, locations.items, locations.count, &(int64_t){1}, &label, 1);
    trace_put_names(file_of(script), names);
    profile_destroy(names);
    VEC_FREE(&locations);
    free(copy);
    return script->last_stack;
}

void script_add(struct script *script, struct trace_event event)
{
    event.time += ORIGIN;
    event.since += ORIGIN;
    event.woken += ORIGIN;
    trace_encoder_add(&script->encoder, &event);
}

void script_thread(struct script *script, uint32_t tid, int64_t time, uint32_t start_stack,
                   uint32_t creator)
{
    char *name = xasprintf("worker-%u", tid);
    script_add(script, (struct trace_event){TRACE_EVENT_THREAD, tid, creator, .time = time,
                                            .declared = {SCRIPT_PID, start_stack, false, true}});
    script_add(script, (struct trace_event){TRACE_EVENT_START, tid, .time = time});
    script_add(script, (struct trace_event){TRACE_EVENT_NAME, tid, .time = time, .text = name,
                                            .named = {(int32_t)tid, "server"}});
    free(name);
}

void script_cut(struct script *script, int64_t time)
{
    trace_encoder_flush(&script->encoder, ORIGIN + time, file_of(script));
}

void script_end(struct script *script, int64_t time)
{
    script_cut(script, time);
    trace_put_end(&script->file, ORIGIN + time);
}
