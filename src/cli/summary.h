/* summary.h: a recording's findings, loaded and fitted to the terminal. Not signal-safe. */
#ifndef SONDE_CLI_SUMMARY_H
#define SONDE_CLI_SUMMARY_H

#include "load/source.h"
#include "report/findings/print.h"

/* Rows of each table: enough for any screen, and with `report --all`. */
enum { SUMMARY_ROWS = 10, SUMMARY_ALL_ROWS = 30 };

/* Fills zeroed findings from recording folders, processes or servers, or else from single
 * profiles. Of `options`, the fields that describe the source are filled in here. */
bool summary_load(struct findings *findings, struct source_list sources,
                  const struct source_options *source_options, struct findings_options options,
                  struct warnings *warnings, struct error *err);

/* As source_open_history, but a live source gives the time around the range too, which tells what
 * is normal. */
struct history *summary_open_history(const char *typed, const struct source_options *options,
                                     struct history_range *range, struct warnings *warnings,
                                     struct error *err);

/* The source without its range or a password, for commands. Release with free(). */
char *summary_bare_source(const char *typed);

/* Appends the source for a command: with its range, without a password, and quoted for a shell. */
void summary_put_source(struct buffer *out, const char *typed);

/* Appends "--from=… " and "--to=… ", as far as they are set. */
void summary_put_range_options(struct buffer *out, struct range_text range);

/* One screen of the terminal at `fd`, or a fixed size if it is none. */
struct findings_layout summary_layout(int fd);

/* Appends the screen that ends `sonde run`, laid out for stderr. */
void summary_put(struct buffer *out, const char *folder, bool color);

#endif
