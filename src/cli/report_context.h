/* report_context.h: what a type of report works with. Private to report_request.c and
 * report_types.c. */
#ifndef SONDE_CLI_REPORT_CONTEXT_H
#define SONDE_CLI_REPORT_CONTEXT_H

#include "cli/report_request.h"
#include "report/print/text_output.h"

struct report_context {
    const struct report_request *request;
    struct view view;
    struct pattern *pattern;    /* Or NULL. */
    struct text_output printed; /* Receives the report. */
};

#endif
