#include "report/findings/print.h"

static void put_rows(struct json *json, const char *key, const struct finding_rows *rows)
{
    json_begin_array(json, key);
    for (size_t i = 0; i < rows->count; i++) {
        json_begin_object(json, NULL);
        json_string(json, "name", rows->items[i].function);
        json_string(json, "caller", rows->items[i].caller);
        json_bool(json, "skips_frames", rows->items[i].skips_frames);
        json_string(json, "reason", rows->items[i].reason);
        json_int(json, "flat", rows->items[i].value);
        json_end_object(json);
    }
    json_end_array(json);
}

static void put_finding(struct json *json, const struct finding *finding)
{
    static const char *const levels[] = {
        [FINDING_ALERT] = "alert", [FINDING_RESULT] = "result", [FINDING_NOTE] = "note"};
    json_begin_object(json, NULL);
    json_string(json, "id", finding->id);
    json_string(json, "level", levels[finding->level]);
    json_string(json, "title", finding->title);
    json_string(json, "text", finding->text);
    if (finding->level == FINDING_RESULT) {
        json_string(json, "profile", finding->profile);
        json_string(json, "sample_type", finding->sample_type);
        json_string(json, "unit", finding->unit);
        json_int(json, "total", finding->rows.total);
        json_int(json, "folded", finding->folded);
        put_rows(json, "rows", &finding->rows);
    }
    json_end_object(json);
}

static void put_lock(struct json *json, const struct finding_lock *lock)
{
    json_begin_object(json, NULL);
    json_string(json, "name", lock->name);
    json_int(json, "delay_ns", lock->delay_ns);
    json_int(json, "contentions", lock->contentions);
    json_int(json, "holders_ns", lock->holders.total);
    put_rows(json, "holders", &lock->holders);
    json_int(json, "waiters_ns", lock->waiters.total);
    put_rows(json, "waiters", &lock->waiters);
    json_end_object(json);
}

void findings_put_json(struct json *json, const char *key, const struct findings *findings)
{
    json_begin_object(json, key);
    json_string(json, "headline", findings->headline);
    json_begin_array(json, "findings");
    VEC_EACH (finding, &findings->all)
        put_finding(json, finding);
    json_end_array(json);
    json_begin_array(json, "locks");
    VEC_EACH (lock, &findings->locks)
        put_lock(json, lock);
    json_end_array(json);
    json_int(json, "lock_count", (int64_t)findings->lock_count);
    json_begin_array(json, "next");
    VEC_EACH (step, &findings->next) {
        json_begin_object(json, NULL);
        json_string(json, "command", step->command);
        json_string(json, "purpose", step->purpose);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}
