/* labels.h: the process's label sets, each a parent set and one more label.
 *
 * Sets are never freed, so their number is bounded: past a key's share of values, or the
 * table's size, new values all become one marked value. Lock-free and signal-safe.
 */
#ifndef SONDE_AGENT_CORE_LABELS_H
#define SONDE_AGENT_CORE_LABELS_H

#include "agent/core/this_thread.h"

enum { LABELS_MAX_VALUES = 1000 }; /* Of one key. */
#define LABELS_COLLAPSED "[too many values]"

/* `labels` with one more. */
struct labels labels_with(struct labels labels, const char *key, const char *value);

/* `labels` without the latest; the empty set stays empty. */
struct labels labels_without_latest(struct labels labels);

/* Whether `set` came from labels_with. */
bool labels_exist(uint32_t set);

/* Defines the set for the collector if need be. Returns it, or 0 if it could not be sent. */
uint32_t labels_define(struct recording *recording, uint32_t set);

#endif
