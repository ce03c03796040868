/* Signal-safe. */
#include "agent/samplers/mappings.h"

#include "agent/core/stacks.h"
#include "agent/core/thread.h"
#include "agent/os/kernel_clock.h"

int64_t mappings_begin(void)
{
    return recording_now() != NULL ? kernel_now() : 0;
}

/* A lost record is not counted. The collector checks the rest against the kernel's list, and
 * reports what it has no record of as unknown. */
void mappings_record(int64_t began_ns, struct span unmapped, struct span mapped)
{
    struct recording *recording = thread_recording();
    if (recording == NULL)
        return;
    int64_t now_ns = kernel_now();
    bool maps = mapped.start != mapped.end;
    uint64_t stack = maps ? stack_here(recording, PRIORITY_HEAP) : 0;
    struct wire_mapping record = {thread_origin(recording, now_ns, stack),
                                  began_ns != 0 ? now_ns - began_ns : 0,
                                  {unmapped.start, unmapped.end},
                                  {mapped.start, mapped.end}};
    record_send(recording, WIRE_MAPPING, this_thread.tid, &record, sizeof record,
                maps ? PRIORITY_HEAP : PRIORITY_FREES);
}
