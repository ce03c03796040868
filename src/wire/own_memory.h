/* own_memory.h: how a look from outside tells the agent's anonymous memory from the program's. */
#ifndef SONDE_WIRE_OWN_MEMORY_H
#define SONDE_WIRE_OWN_MEMORY_H

#include <stdint.h>

#define WIRE_OWN_MAGIC UINT64_C(0x4e574f45444e4f53)

/* At the start of a resident page of the area that it describes. */
struct wire_own_mark {
    uint64_t magic, start, end;
};

#endif
