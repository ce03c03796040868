/* Signal-safe. */
#include "agent/core/slots.h"

#include <string.h>

struct wire_slot spare_slot;

static _Atomic uint64_t taken[WIRE_MAX_SLOTS / 64];
static _Atomic uint32_t last_serial;

uint32_t slots_next_serial(void)
{
    return ++last_serial;
}

void slots_reset(void)
{
    for (size_t i = 0; i < WIRE_MAX_SLOTS / 64; i++)
        atomic_store_explicit(&taken[i], 0, memory_order_relaxed);
}

/* The lowest free index below `limit`, so that few pages are touched; else `limit`. */
static uint32_t take_index(uint32_t limit)
{
    for (uint32_t word = 0; word < limit / 64; word++) {
        for (uint64_t bits = taken[word]; bits != UINT64_MAX;) {
            uint64_t lowest = ~bits & (bits + 1);
            if (atomic_compare_exchange_weak(&taken[word], &bits, bits | lowest))
                return word * 64 + (uint32_t)__builtin_ctzll(lowest);
        }
    }
    return limit;
}

struct wire_slot *slot_take(const struct recording *recording, enum wire_slot_kind kind,
                            uint32_t serial)
{
    const struct wire_segment *segment = &recording->segment;
    /* Fibers leave a quarter to threads. */
    uint32_t limit = kind == WIRE_SLOT_FIBER ? segment->slot_count / 4 * 3 : segment->slot_count;
    uint32_t index = take_index(limit);
    if (index == limit) {
        recording_lose(recording, WIRE_LOST_SLOTS, 1);
        return &spare_slot;
    }

    uint32_t used = segment->header->slots_used;
    while (used <= index &&
           !atomic_compare_exchange_weak(&segment->header->slots_used, &used, index + 1))
        continue;
    struct wire_slot *slot = &segment->slots[index];
    slot_open(slot);
    memset(&slot->kind, 0, sizeof *slot - offsetof(struct wire_slot, kind));
    slot->kind = (uint8_t)kind;
    slot->serial = serial;
    return slot;
}

void slot_give_back(const struct recording *recording, struct wire_slot *slot)
{
    uintptr_t index = ((uintptr_t)slot - (uintptr_t)recording->segment.slots) / sizeof *slot;
    if (index >= recording->segment.slot_count)
        return;
    slot_open(slot);
    slot->kind = WIRE_SLOT_FREE;
    slot_close(slot);
    taken[index / 64] &= ~(UINT64_C(1) << index % 64);
}
