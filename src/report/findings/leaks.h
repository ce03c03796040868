/* leaks.h: the findings `lost` and `kept`. Private to this folder. Not signal-safe. */
#ifndef SONDE_REPORT_FINDINGS_LEAKS_H
#define SONDE_REPORT_FINDINGS_LEAKS_H

#include "report/findings/findings_builder.h"

/* Does nothing unless the recording has both profiles. */
void findings_add_leaks(struct findings_builder *builder, struct named_profile lost,
                        struct named_profile kept);

#endif
