/* slots.h: hands out the segment's slots, and writes to them. Signal-safe. */
#ifndef SONDE_AGENT_CORE_SLOTS_H
#define SONDE_AGENT_CORE_SLOTS_H

#include "agent/core/recording.h"

/* Stands in when there is no slot, so that writers need not check. Nobody reads it. */
HIDDEN_EXTERN struct wire_slot spare_slot;

/* A blank slot of that kind and serial, open for writing, or else the spare one. */
struct wire_slot *slot_take(const struct recording *recording, enum wire_slot_kind kind,
                            uint32_t serial);

/* Accepts the spare slot, and one of an earlier recording. */
void slot_give_back(const struct recording *recording, struct wire_slot *slot);

/* Frees them all, for a new recording. */
void slots_reset(void);

/* A new serial for a thread or fiber. */
uint32_t slots_next_serial(void);

/* These bracket a change by the slot's one writer. A handler may nest its own pair inside. Their
 * orderings pair with those of wire_slot_read. */
static inline void slot_open(struct wire_slot *slot)
{
    uint32_t sequence = atomic_load_explicit(&slot->sequence, memory_order_relaxed);
    atomic_store_explicit(&slot->sequence, sequence | 1, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
}

static inline void slot_close(struct wire_slot *slot)
{
    uint32_t sequence = atomic_load_explicit(&slot->sequence, memory_order_relaxed);
    atomic_store_explicit(&slot->sequence, (sequence | 1) + 1, memory_order_release);
}

#endif
