/* coverage.h: compares each process's sampled CPU time with what the kernel says that it used.
 *
 * A total over the tree would hide a child that gets no samples. A process is judged alone, and
 * with all others of its name, since a short one has too few samples to judge. Not signal-safe.
 */
#ifndef SONDE_COLLECTOR_OUTPUT_COVERAGE_H
#define SONDE_COLLECTOR_OUTPUT_COVERAGE_H

#include "collector/parts.h"

extern const struct collector_part coverage_part;

/* Adds a sentence for each name that falls short, worst first. Drains; needs the lock. */
void coverage_report(struct collector *collector, struct warnings *sentences);

#endif
