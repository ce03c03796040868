/* Signal-safe. */
#include "agent/core/unseen_time.h"

#include <sys/resource.h>

#include "agent/os/kernel_clock.h"
#include "agent/os/text.h"

/* Less is not worth opening a file. */
enum { LEAST_NS = 5000000, LEAST_PART_OF_AGE = 25 };

static bool has_slept(void)
{
    struct rusage usage = {0};
    KERNEL(getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw > 0;
}

/* Its time in the queue for a CPU, or -1. */
static int64_t own_run_delay(void)
{
    char text[80];
    kernel_read_file("/proc/thread-self/schedstat", text, sizeof text);
    const char *field = text;
    text_take_number(&field);
    int64_t delay_ns = (int64_t)text_take_number(&field);
    return text_take_number(&field) > 0 ? delay_ns : -1;
}

void unseen_time_send(struct recording *recording)
{
    /* A wait that was left by cancellation or a jump is in no record, but was no unseen one. */
    const struct wire_slot *slot = this_thread.slot;
    if (rates.block_rate_ns == 0 || this_thread.created_ns < recording->start_ns ||
        slot->kind != WIRE_SLOT_THREAD || slot->reason != WIRE_NOT_WAITING ||
        this_thread.has_left_a_wait)
        return;
    int64_t now = kernel_now(), age_ns = now - this_thread.created_ns;
    int64_t least_ns = LEAST_NS + age_ns / LEAST_PART_OF_AGE;
    int64_t ns = (int64_t)((uint64_t)age_ns - slot->waited_ns);
    if (ns < least_ns || (ns -= kernel_clock(CLOCK_THREAD_CPUTIME_ID)) < least_ns || !has_slept())
        return;
    int64_t delay_ns = own_run_delay();
    struct wire_unseen record = {.time_ns = now, .age_ns = age_ns, .blocked_ns = ns - delay_ns};
    if (delay_ns >= 0 && record.blocked_ns > 0 &&
        !record_send(recording, WIRE_UNSEEN, this_thread.tid, &record, sizeof record,
                     PRIORITY_VITAL))
        recording_lose(recording, WIRE_LOST_OTHER, 1);
}
