/* definitions.h: turns the ids that an agent defines into the dictionary's.
 * For the intake thread, with the store's lock. Not signal-safe. */
#ifndef SONDE_COLLECTOR_SOURCES_AGENT_DEFINITIONS_H
#define SONDE_COLLECTOR_SOURCES_AGENT_DEFINITIONS_H

#include "collector/sources/outside/files.h"

/* Takes in a record that defines an object, a stack, a label set or a thread's name, or that ends
 * a thread, and passes over any other. Its size must suit its type. */
void definitions_take(struct files *files, struct process *process,
                      const struct wire_record *record);

#endif
