/* tables.h: unwind tables that the collector reads from an object's files for the agent.
 *
 * The agent can use only an .eh_frame that is in memory and has an index. The collector rewrites
 * any other tables in that form, puts them in System V shared memory, which can be attached
 * without a descriptor, and offers its id in the segment's header. Signal-safe.
 */
#ifndef SONDE_WIRE_TABLES_H
#define SONDE_WIRE_TABLES_H

#include <stdint.h>

enum { WIRE_TABLE_OFFERS = 16 };

/* An offer is the object's serial above the shared memory's id, which is -1 if there are none. */
#define WIRE_OFFER(serial, id) ((uint64_t)(serial) << 32 | (uint32_t)(id))
#define WIRE_OFFER_SERIAL(offer) ((uint32_t)((offer) >> 32))
#define WIRE_OFFER_ID(offer) ((int32_t)(uint32_t)(offer))

#define WIRE_TABLES_MAGIC UINT64_C(0x31544145444e4f53)

struct wire_tables {
    uint64_t magic;
    uint64_t origin; /* The ELF address that `bytes` is to be taken to lie at. */
    uint64_t size;
    uint8_t bytes[]; /* An .eh_frame_hdr, then its .eh_frame. */
};

#endif
