/* changed_options.h: the display and filter options that the user gave. Not signal-safe. */
#ifndef SONDE_UI_CHANGED_OPTIONS_H
#define SONDE_UI_CHANGED_OPTIONS_H

#include "report/options.h"

/* `value` is NULL for a flag that is on. */
typedef void changed_option_visitor(void *context, const char *name, const char *value);

/* Visits each option that differs from its default. */
void changed_options_visit(const struct view_options *options, changed_option_visitor *visit,
                           void *context);

#endif
