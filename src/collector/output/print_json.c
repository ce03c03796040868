#include "base/json.h"
#include "collector/output/describe.h"
#include "collector/output/threads.h"

/* Writes and empties `text`; null if it is empty. */
static void put_text(struct json *json, const char *key, struct buffer *text)
{
    json_string(json, key, text->size > 0 ? buffer_text(text) : NULL);
    text->size = 0;
}

static void put_if_known(struct json *json, const char *key, bool is_known, int64_t value)
{
    if (is_known)
        json_int(json, key, value);
    else
        json_string(json, key, NULL);
}

static void put_stack(struct json *json, const char *key, struct catalog *catalog, uint32_t stack,
                      bool is_known)
{
    uint64_t frames[CATALOG_MAX_FRAMES];
    size_t count = is_known ? catalog_stack(catalog, stack, frames) : 0;
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++) {
        struct symbol_chain chain = catalog_name_frame(catalog, frames[i]);
        for (uint32_t j = 0; j < chain.count; j++) {
            json_begin_object(json, NULL);
            json_string(json, "function", chain.frames[j].name);
            json_string(json, "file", chain.frames[j].file);
            json_int(json, "line", chain.frames[j].line);
            json_bool(json, "inlined", j + 1 < chain.count);
            json_end_object(json);
        }
    }
    json_end_array(json);
}

static void put_labels(struct json *json, struct catalog *catalog, uint32_t set)
{
    size_t count;
    const struct catalog_label *labels = catalog_labels(catalog, set, &count);
    json_begin_object(json, "labels");
    for (size_t i = 0; i < count; i++)
        json_string(json, catalog_text(catalog, labels[i].key),
                    catalog_text(catalog, labels[i].value));
    json_end_object(json);
}

static void put_row(struct json *json, const struct survey *survey, const struct row *row,
                    struct buffer *text)
{
    struct catalog *catalog = row->process->catalog;
    json_begin_object(json, NULL);
    json_int(json, "id", row_is_fiber(row) ? row->slot.serial : row->tid);
    json_int(json, "pid", row->process->pid);
    json_string(json, "process", catalog_text(catalog, row->key.process));
    json_string(json, "name", catalog_text(catalog, row->key.thread));
    json_string(json, "kind", row_is_fiber(row) ? "fiber" : "thread");
    json_string(json, "state", row_state_name(row));
    put_if_known(json, "waited_ns", describe_is_timed(row), row->seen_ns - row->since_ns);
    describe_wait(survey, row, text);
    put_text(json, "detail", text);
    if (row->object != 0 && describe_is_locking(row))
        catalog_put_lock_name(catalog, row->lock, text);
    put_text(json, "lock", text);
    put_if_known(
        json, "holder", row->holder.kind == HOLDER_THREAD || row->holder.kind == HOLDER_EXITED,
        row->awaited == NO_ROW ? row->holder.own_tid : survey->rows.all.items[row->awaited].tid);
    put_labels(json, catalog, row->key.labels);
    put_stack(json, "stack", catalog, row->key.stack, true);
    json_bool(json, "stack_is_sample", row->stack_is_sample);
    put_if_known(json, "created_by", row->slot.creator_tid != 0,
                 row->creator == NO_ROW ? row->slot.creator_tid
                                        : survey->rows.all.items[row->creator].tid);
    put_stack(json, "creator_stack", catalog, row->creator_stack,
              row->creator_stack != CATALOG_NO_STACK);
    json_end_object(json);
}

static void put_deadlock(struct json *json, const struct survey *survey,
                         const struct deadlock *deadlock, struct buffer *text)
{
    json_begin_object(json, NULL);
    json_string(json, "kind", deadlock->kind == DEADLOCK_CYCLE ? "cycle" : "owner_exited");
    json_bool(json, "confirmed", deadlock->is_confirmed);
    describe_deadlock(survey, deadlock, text);
    put_text(json, "summary", text);
    json_begin_array(json, "threads");
    VEC_EACH (member, &deadlock->members)
        json_int(json, NULL, *member);
    json_end_array(json);
    json_end_object(json);
}

void survey_print_json(const struct survey *survey, size_t limit, struct buffer *out)
{
    struct json json = {.out = out};
    struct buffer text = {0};
    json_begin_object(&json, NULL);
    bool has_ended = true;
    VEC_EACH (row, &survey->rows.all)
        has_ended &= row->process->threads->is_judged;
    json_bool(&json, "ended", has_ended);

    struct warnings notes = {0};
    describe_limits(survey, &notes);
    json_begin_array(&json, "notes");
    VEC_EACH (note, &notes.lines)
        json_string(&json, NULL, *note);
    json_end_array(&json);
    warnings_free(&notes);

    json_begin_array(&json, "deadlocks");
    VEC_EACH (deadlock, &survey->deadlocks.all)
        put_deadlock(&json, survey, deadlock, &text);
    json_end_array(&json);
    json_begin_array(&json, "stalls");
    VEC_EACH (stall, &survey->deadlocks.stalls)
        put_deadlock(&json, survey, stall, &text);
    json_end_array(&json);

    json_begin_array(&json, "threads");
    VEC_EACH (row, &survey->rows.all)
        if (out->size <= limit)
            put_row(&json, survey, row, &text);
    json_end_array(&json);
    json_end_object(&json);
    buffer_putc(out, '\n');
    buffer_free(&text);
}
