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

static void put_stack(struct json *json, const char *key, struct dictionary *dictionary,
                      uint32_t stack, bool is_known)
{
    uint64_t frames[DICTIONARY_MAX_FRAMES];
    size_t count = is_known ? dictionary_stack(dictionary, stack, frames) : 0;
    json_begin_array(json, key);
    for (size_t i = 0; i < count; i++) {
        struct symbol_chain chain = dictionary_name_frame(dictionary, frames[i]);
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

static void put_labels(struct json *json, struct dictionary *dictionary, uint32_t set)
{
    size_t count;
    const struct dictionary_label *labels = dictionary_labels(dictionary, set, &count);
    json_begin_object(json, "labels");
    for (size_t i = 0; i < count; i++)
        json_string(json, dictionary_text(dictionary, labels[i].key),
                    dictionary_text(dictionary, labels[i].value));
    json_end_object(json);
}

static void put_thread(struct json *json, const struct thread_snapshot *snapshot,
                       const struct thread_state *thread, struct buffer *text)
{
    struct dictionary *dictionary = thread->process->dictionary;
    json_begin_object(json, NULL);
    json_int(json, "id", thread_is_fiber(thread) ? thread->slot.serial : thread->tid);
    json_int(json, "pid", thread->process->pid);
    json_string(json, "process", dictionary_text(dictionary, thread->key.process));
    json_string(json, "name", dictionary_text(dictionary, thread->key.thread));
    json_string(json, "kind", thread_is_fiber(thread) ? "fiber" : "thread");
    json_string(json, "state", thread_activity_name(thread));
    put_if_known(json, "waited_ns", describe_is_timed(thread), thread->seen_ns - thread->since_ns);
    describe_wait(snapshot, thread, text);
    put_text(json, "detail", text);
    if (thread->object != 0 && describe_is_locking(thread))
        dictionary_put_lock_name(dictionary, thread->lock, text);
    put_text(json, "lock", text);
    put_if_known(json, "holder",
                 thread->holder.kind == HOLDER_THREAD || thread->holder.kind == HOLDER_EXITED,
                 thread->awaited == NO_THREAD ? thread->holder.own_tid
                                              : snapshot->states.all.items[thread->awaited].tid);
    put_labels(json, dictionary, thread->key.labels);
    put_stack(json, "stack", dictionary, thread->key.stack, true);
    json_bool(json, "stack_is_sample", thread->stack_is_sample);
    put_if_known(json, "created_by", thread->slot.creator_tid != 0,
                 thread->creator == NO_THREAD ? thread->slot.creator_tid
                                              : snapshot->states.all.items[thread->creator].tid);
    put_stack(json, "creator_stack", dictionary, thread->creator_stack,
              thread->creator_stack != DICTIONARY_NO_STACK);
    json_end_object(json);
}

static void put_deadlock(struct json *json, const struct thread_snapshot *snapshot,
                         const struct deadlock *deadlock, struct buffer *text)
{
    json_begin_object(json, NULL);
    json_string(json, "kind", deadlock->kind == DEADLOCK_CYCLE ? "cycle" : "owner_exited");
    json_bool(json, "confirmed", deadlock->is_confirmed);
    describe_deadlock(snapshot, deadlock, text);
    put_text(json, "summary", text);
    json_begin_array(json, "threads");
    VEC_EACH (member, &deadlock->members)
        json_int(json, NULL, *member);
    json_end_array(json);
    json_end_object(json);
}

void thread_snapshot_print_json(const struct thread_snapshot *snapshot, size_t limit,
                                struct buffer *out)
{
    struct json json = {.out = out};
    struct buffer text = {0};
    json_begin_object(&json, NULL);
    bool has_ended = true;
    VEC_EACH (thread, &snapshot->states.all)
        has_ended &= thread->process->threads->is_checked;
    json_bool(&json, "ended", has_ended);

    struct warnings notes = {0};
    describe_limits(snapshot, &notes);
    json_begin_array(&json, "notes");
    VEC_EACH (note, &notes.lines)
        json_string(&json, NULL, *note);
    json_end_array(&json);
    warnings_free(&notes);

    json_begin_array(&json, "deadlocks");
    VEC_EACH (deadlock, &snapshot->deadlocks.all)
        put_deadlock(&json, snapshot, deadlock, &text);
    json_end_array(&json);
    json_begin_array(&json, "stalls");
    VEC_EACH (stall, &snapshot->deadlocks.stalls)
        put_deadlock(&json, snapshot, stall, &text);
    json_end_array(&json);

    json_begin_array(&json, "threads");
    VEC_EACH (thread, &snapshot->states.all)
        if (out->size <= limit)
            put_thread(&json, snapshot, thread, &text);
    json_end_array(&json);
    json_end_object(&json);
    buffer_putc(out, '\n');
    buffer_free(&text);
}
