/* Signal-safe. */
#include "agent/core/tracing.h"

#include <pthread.h>

#include "agent/os/kernel_clock.h"
#include "agent/os/text.h"

enum { SUMS_WORTH_SENDING_NS = 100000, SUMS_DUE_NS = 1000000 };

void tracing_lose(const struct recording *recording)
{
    recording_lose(recording, WIRE_LOST_TRACE, 1);
    this_thread.slot->lost_trace++;
}

void tracing_send(struct recording *recording, enum wire_type type, const void *body, size_t size)
{
    if (!record_send(recording, type, this_thread.tid, body, size, PRIORITY_WAITS))
        tracing_lose(recording);
}

void tracing_wake(struct recording *recording, int64_t time_ns, uint64_t object,
                  enum wire_reason reason, uint32_t count)
{
    struct wire_wake record = {
        .time_ns = time_ns, .object = object, .reason = reason, .count = count};
    tracing_send(recording, WIRE_WAKE, &record, sizeof record);
}

static uint32_t summed(void)
{
    return this_thread.sync_ns + this_thread.io_ns + this_thread.sleep_ns;
}

void tracing_flush_sums(struct recording *recording, int64_t now_ns)
{
    if (summed() < SUMS_WORTH_SENDING_NS)
        return;
    struct wire_sums record = {.time_ns = now_ns,
                               .sync_ns = this_thread.sync_ns,
                               .io_ns = this_thread.io_ns,
                               .sleep_ns = this_thread.sleep_ns};
    this_thread.sync_ns = this_thread.io_ns = this_thread.sleep_ns = 0;
    tracing_send(recording, WIRE_SUMS, &record, sizeof record);
}

void tracing_sum(struct recording *recording, enum wire_reason reason, int64_t end_ns,
                 int64_t duration_ns)
{
    uint32_t *sum = &this_thread.io_ns;
    if (reason < WIRE_ON_SLEEP)
        sum = &this_thread.sync_ns;
    else if (reason == WIRE_ON_SLEEP || reason == WIRE_ON_SIGNAL)
        sum = &this_thread.sleep_ns;
    *sum += (uint32_t)duration_ns;
    if (summed() >= SUMS_DUE_NS)
        tracing_flush_sums(recording, end_ns);
}

static int64_t run_delay(uint32_t tid)
{
    char path[48], text[80];
    struct line line = line_start(path, sizeof path);
    line_add(&line, "/proc/self/task/");
    line_add_number(&line, tid);
    line_add(&line, "/schedstat");
    if (kernel_read_file(path, text, sizeof text) == 0)
        return -1;
    const char *field = text;
    text_take_number(&field);
    return (int64_t)text_take_number(&field);
}

static bool send_clocks(struct recording *recording, enum wire_type type, uint32_t tid,
                        uint32_t serial)
{
    struct wire_thread_end record = {
        .run_delay_ns = recording_traces(recording) ? run_delay(tid) : -1, .serial = serial};
    record.cpu_ns = kernel_clock(kernel_thread_clock(tid));
    record.time_ns = kernel_now();
    return record_send(recording, type, tid, &record, sizeof record, PRIORITY_VITAL);
}

void tracing_first_clocks(struct recording *recording)
{
    if (!send_clocks(recording, WIRE_CLOCKS, this_thread.tid, this_thread.serial))
        tracing_lose(recording);
}

void tracing_end_thread(struct recording *recording)
{
    if (recording_traces(recording)) {
        tracing_flush_sums(recording, kernel_now());
        tracing_wake(recording, kernel_now(), pthread_self(), WIRE_ON_JOIN, 1);
    }
    if (!send_clocks(recording, WIRE_THREAD_END, this_thread.tid, this_thread.serial))
        recording_lose(recording, WIRE_LOST_OTHER, 1);
}

void tracing_last_clocks(struct recording *recording)
{
    const struct wire_segment *segment = &recording->segment;
    tracing_flush_sums(recording, kernel_now());
    for (uint32_t i = 0; i < segment->header->slots_used && i < segment->slot_count; i++) {
        const struct wire_slot *slot = &segment->slots[i];
        if (slot->kind == WIRE_SLOT_THREAD &&
            !send_clocks(recording, WIRE_CLOCKS, slot->tid, slot->serial))
            tracing_lose(recording);
    }
}
