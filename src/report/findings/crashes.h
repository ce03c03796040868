/* crashes.h: the alerts for processes that crashed. Private to this folder. Not signal-safe. */
#ifndef SONDE_REPORT_FINDINGS_CRASHES_H
#define SONDE_REPORT_FINDINGS_CRASHES_H

#include "report/findings/findings_builder.h"

void findings_add_crashes(struct findings_builder *builder);

#endif
