/* records.h: checks a process's records and counts them.
 * Every call needs the collector's lock; none is signal-safe. */
#ifndef SONDE_COLLECTOR_INTAKE_RECORDS_H
#define SONDE_COLLECTOR_INTAKE_RECORDS_H

#include "collector/intake/feed.h"

/* Puts the time of a record that was just read on the collector's clock. False unless it has a
 * known type, and room for that type's body. */
bool record_prepare(const struct feed *feed, struct wire_record *record);

/* Counts a whole record and shows it to the parts. One with impossible values is left out, and
 * the facts say so. */
void record_take(struct collector *collector, struct feed *feed, const struct wire_record *record);

#endif
