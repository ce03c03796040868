/* shell.h: explores one profile at a prompt, with pprof's commands. Not signal-safe. */
#ifndef SONDE_CLI_SHELL_SHELL_H
#define SONDE_CLI_SHELL_SHELL_H

#include "cli/report_request.h"

/* Obeys stdin until it ends, starting from the options in `settings`. `reading` and `args` name
 * the inputs, which no report may replace. Returns the exit status. */
int shell_run(const struct profile *profile, const struct report_request *settings,
              const struct reading *reading, const struct arguments *args);

#endif
