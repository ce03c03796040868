/* quiet_write.h: has a closed pipe or a size limit fail a write, and not kill the host.
 * Signal-safe. */
#ifndef SONDE_AGENT_OS_QUIET_WRITE_H
#define SONDE_AGENT_OS_QUIET_WRITE_H

#include <stdint.h>

/* These bracket the write. Pass the second the first's result and the kernel's. */
uint64_t quiet_write_begin(void);
void quiet_write_end(uint64_t mask, long result);

#endif
