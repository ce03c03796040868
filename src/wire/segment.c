#include "wire/segment.h"

#include <string.h>

enum { SLOT_READ_TRIES = 8 };

static size_t ring_offset(struct wire_layout layout)
{
    return WIRE_HEADER_SIZE + (size_t)layout.slot_count * sizeof(struct wire_slot);
}

static size_t plans_offset(struct wire_layout layout)
{
    return ring_offset(layout) + layout.ring_words * sizeof(uint64_t) + layout.ring_words / 8;
}

static bool has_plans(struct wire_layout layout)
{
    return layout.slot_count == WIRE_MAX_SLOTS;
}

size_t wire_segment_size(struct wire_layout layout)
{
    uint64_t words = layout.ring_words;
    if (layout.slot_count > WIRE_MAX_SLOTS || words < (uint64_t)4 * WIRE_MAX_RECORD_WORDS ||
        words > WIRE_MAX_RING_WORDS || (words & (words - 1)) != 0)
        return 0;
    return plans_offset(layout) + (has_plans(layout) ? WIRE_PLAN_AREA_SIZE : 0);
}

struct wire_segment wire_segment_view(void *base, struct wire_layout layout)
{
    struct wire_header *header = base;
    _Atomic uint64_t *words = (_Atomic uint64_t *)((char *)base + ring_offset(layout));
    return (struct wire_segment){
        .header = header,
        .slots = (struct wire_slot *)((char *)base + WIRE_HEADER_SIZE),
        .slot_count = layout.slot_count,
        .ring = {.state = &header->ring,
                 .words = words,
                 .aside = words + layout.ring_words,
                 .capacity = layout.ring_words},
        .plans = has_plans(layout) ? (void *)((char *)base + plans_offset(layout)) : NULL,
    };
}

bool wire_slot_read(const struct wire_slot *slot, struct wire_slot *copy)
{
    for (int tries = 0; tries < SLOT_READ_TRIES; tries++) {
        /* The load pairs with slot_close, and the fence with the one in slot_open: a copy that has
         * any part of a later change sees that change's sequence. */
        uint32_t before = atomic_load_explicit(&slot->sequence, memory_order_acquire);
        memcpy(copy, slot, sizeof *copy);
        atomic_thread_fence(memory_order_acquire);
        if (before % 2 == 0 &&
            before == atomic_load_explicit(&slot->sequence, memory_order_relaxed)) {
            copy->name[WIRE_NAME_SIZE - 1] = '\0';
            return true;
        }
    }
    return false;
}
