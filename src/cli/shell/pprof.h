/* pprof.h: pprof's own command lines, where a flag names the report. Not signal-safe. */
#ifndef SONDE_CLI_SHELL_PPROF_H
#define SONDE_CLI_SHELL_PPROF_H

#include "base/option.h"

/* For a struct report_request: a flag for each report, such as -top, -svg and -list RE. The shell's
 * commands are the same words. */
extern const struct option_group pprof_report_group;

#endif
