/* mappings.h: records the program's calls that map and unmap memory. None is sampled: each is a
 * system call, which costs more than its record. Signal-safe. */
#ifndef SONDE_AGENT_SAMPLERS_MAPPINGS_H
#define SONDE_AGENT_SAMPLERS_MAPPINGS_H

#include <stdint.h>

#include "unwind/span.h"

/* Call before a call that unmaps. */
int64_t mappings_begin(void);

/* Call after one that has succeeded. Either span may be empty. Keeps errno. */
void mappings_record(int64_t began_ns, struct span unmapped, struct span mapped);

#endif
