/* title_labels.h: the label `title`. Any thread; not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_TITLE_LABELS_H
#define SONDE_COLLECTOR_OUTPUT_TITLE_LABELS_H

#include "collector/sources/outside/titles.h"
#include "profile/profile.h"

/* Adds it to the samples of each process that has one, unless the program set that label itself. */
void title_labels_add(struct titles *titles, struct profile *profile);

#endif
