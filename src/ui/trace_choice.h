/* trace_choice.h: the trace, the threads and the stretch of time that an address names.
 * Not signal-safe. */
#ifndef SONDE_UI_TRACE_CHOICE_H
#define SONDE_UI_TRACE_CHOICE_H

#include "ui/call.h"

/* What `trace` names, with its timeline built. NULL makes the response an error. */
struct loaded_profile *trace_choice_loaded(const struct api_call *call);

/* Each fills `err` if the parameter is bad. */

/* The row of the thread whose id is in the parameter; TRACE_NO_ROW if that is absent. */
bool trace_choice_row(const struct api_call *call, const struct trace_table *table,
                      const char *name, uint32_t *row, struct error *err);

/* Fills the empty `rows` with those in `threads`, a list of ids; else with `thread` and its wakers
 * up to `depth`; else with those in `group`; else with none. */
bool trace_choice_rows(const struct api_call *call, const struct loaded_profile *loaded,
                       trace_relatives *rows, struct error *err);

/* The range in two parameters, within the trace. */
bool trace_choice_range(const struct api_call *call, const struct loaded_profile *loaded,
                        const char *from, const char *to, struct trace_range *range,
                        struct error *err);

/* The profile of the kind in `sample_index` for those rows, `from` and `to`. The kind "path" is
 * the critical path of the first row. The caller owns the result, which is NULL on failure. */
struct profile *trace_choice_profile(const struct api_call *call, struct loaded_profile *loaded,
                                     struct error *err);

#endif
