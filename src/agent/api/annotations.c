/* Labels, and the trace's regions, marks and phases. Signal-safe. */
#include <string.h>

#include "agent/api/public.h"
#include "agent/core/labels.h"
#include "agent/core/stacks.h"
#include "agent/core/thread.h"
#include "agent/core/tracing.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/text.h"

void sonde_label_push(const char *key, const char *value)
{
    thread_set_labels(
        labels_with(this_thread.labels, key != NULL ? key : "", value != NULL ? value : ""));
}

void sonde_label_pop(void)
{
    thread_set_labels(labels_without_latest(this_thread.labels));
}

sonde_labels sonde_labels_get(void)
{
    return (uint64_t)this_thread.labels.unstored << 32 | this_thread.labels.set;
}

sonde_labels sonde_labels_set(sonde_labels labels)
{
    sonde_labels previous = (uint64_t)this_thread.labels.unstored << 32 | this_thread.labels.set;
    struct labels wanted = {(uint32_t)labels, (uint32_t)(labels >> 32)};
    thread_set_labels(labels_exist(wanted.set) ? wanted : (struct labels){0});
    return previous;
}

static void mark(enum wire_mark_kind kind, const char *text)
{
    struct recording *recording = thread_tracing();
    if (recording == NULL)
        return;
    bool has_stack = kind == WIRE_REGION_BEGIN || kind == WIRE_LOG;
    struct wire_origin origin =
        thread_origin(recording, 0, has_stack ? stack_here(recording, PRIORITY_WAITS) : 0);
    origin.time_ns = kernel_now();

    text = text != NULL ? text : "";
    size_t length = text_cut_length(text, WIRE_MAX_TEXT),
           size = sizeof(struct wire_mark) + length + 1;
    struct wire_mark *record = record_claim(recording, size, PRIORITY_WAITS);
    if (record == NULL) {
        tracing_lose(recording);
        return;
    }
    record->origin = origin;
    record->kind = kind;
    memcpy(record->text, text, length);
    record_commit(recording, record, size, WIRE_MARK, this_thread.tid);
}

void sonde_region_begin(const char *name)
{
    mark(WIRE_REGION_BEGIN, name);
}

void sonde_region_end(void)
{
    mark(WIRE_REGION_END, NULL);
}

void sonde_log(const char *text)
{
    mark(WIRE_LOG, text);
}

void sonde_gc_begin(void)
{
    mark(WIRE_GC_BEGIN, NULL);
}

void sonde_gc_end(void)
{
    mark(WIRE_GC_END, NULL);
}

void sonde_sweep_begin(void)
{
    mark(WIRE_SWEEP_BEGIN, NULL);
}

void sonde_sweep_end(void)
{
    mark(WIRE_SWEEP_END, NULL);
}
