/* leaks_at_exit.h: with the setting `leaks`, waits for the collector to check this process before
 * exit takes its memory away. Signal-safe. */
#ifndef SONDE_AGENT_START_LEAKS_AT_EXIT_H
#define SONDE_AGENT_START_LEAKS_AT_EXIT_H

void leaks_at_exit(void);

#endif
