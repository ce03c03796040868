/* guard.h: survives reading a mapped file that was cut short, or whose disk has failed.
 *
 * Such a read raises SIGBUS. Inside a guard it gives zeros instead, and the mapping stays spoiled,
 * so whatever was learnt since the count of faults changed must be thrown away. This covers the
 * files that libdw maps by itself. Guards nest, and belong to a thread. Not signal-safe.
 */
#ifndef SONDE_SYMBOLS_ELF_GUARD_H
#define SONDE_SYMBOLS_ELF_GUARD_H

/* Returns guard_faults(). Unblocks SIGBUS in this thread. */
unsigned guard_enter(void);
void guard_leave(void);

/* How many reads have failed in this thread. */
unsigned guard_faults(void);

#endif
