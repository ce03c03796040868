/* attach_tree.h: brings a running process and its descendants into a collector, with the agent
 * where that can be loaded and from outside where not. Not signal-safe. */
#ifndef SONDE_CLI_RECORD_ATTACH_TREE_H
#define SONDE_CLI_RECORD_ATTACH_TREE_H

#include "cli/record/injector.h"
#include "collector/collector.h"

/* Returns how it went for `first`. Unless that is INJECT_DONE, nothing is recorded. */
enum inject_result attach_tree_join(struct collector *collector, struct injector *injector,
                                    struct inject_target first);

/* Call it before the collector stops, so that the injector leaves all that have an agent by now.
 * It also notes where their threads are. */
void attach_tree_prepare_leaving(struct collector *collector, struct injector *injector);

#endif
