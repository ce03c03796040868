/* pprof.h: pprof's own command lines, where a flag names the report. Not signal-safe. */
#ifndef SONDE_CLI_PPROF_H
#define SONDE_CLI_PPROF_H

#include "base/option.h"

/* For a struct job: a flag for each report, such as -top, -svg and -list RE. The shell's
 * commands are the same words. */
extern const struct option_group pprof_report_group;

/* Runs a command line that names no command: a report, the web pages with -http, or else the
 * shell. Returns the exit status. */
int pprof_run(int argc, char **argv);

#endif
