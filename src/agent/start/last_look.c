/* Signal-safe. */
#include "agent/start/last_look.h"

#include <linux/futex.h>

#include "agent/core/this_thread.h"
#include "agent/os/kernel_clock.h"

enum { PAUSE_MS = 50, PAUSES_TO_BEGIN = 4, PAUSES_TO_END = 40 };

/* One that ran on would have longer to meet what the destructors have left. */
static bool are_others_asleep(const struct recording *recording)
{
    const struct wire_segment *segment = &recording->segment;
    for (uint32_t i = 0; i < segment->header->slots_used && i < segment->slot_count; i++) {
        const struct wire_slot *slot = &segment->slots[i];
        if (slot->kind == WIRE_SLOT_THREAD && slot != this_thread.slot &&
            slot->reason == WIRE_NOT_WAITING)
            return false;
    }
    return true;
}

void last_look_allow(const struct recording *recording)
{
    struct wire_header *header = recording->segment.header;
    uint32_t state = WIRE_LOOK_WANTED;
    if (header->last_look != state || header->closed || !are_others_asleep(recording) ||
        !atomic_compare_exchange_strong(&header->last_look, &state, WIRE_LOOK_ASKED))
        return;
    const struct timespec pause = {.tv_nsec = PAUSE_MS * (SECOND_NS / 1000)};
    for (int pauses = 0; pauses < PAUSES_TO_END; pauses++) {
        state = header->last_look;
        if (state != WIRE_LOOK_BEGUN && (state != WIRE_LOOK_ASKED || pauses >= PAUSES_TO_BEGIN))
            return;
        if (state == WIRE_LOOK_ASKED)
            recording_ring_doorbell(recording);
        KERNEL(futex, &header->last_look, FUTEX_WAIT, state, &pause);
    }
}
