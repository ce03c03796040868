/* cpu_mix.h: what the CPU was spent on in each step, in a fixed number of parts.
 *
 * A stack belongs to its outermost function that has less than half of all the time, and again to
 * that with less than a tenth. So code that takes over for a while swells one part, however many
 * stacks it has. Small parts are joined. Not signal-safe.
 */
#ifndef SONDE_REPORT_HISTORY_CPU_MIX_H
#define SONDE_REPORT_HISTORY_CPU_MIX_H

#include "report/history/recorded.h"
#include "report/history/stack_functions.h"

enum { CPU_MIX_PARTS = 48 };

/* Returns nanoseconds at [part * points->count + point], or NULL. One more row has the number of
 * samples that were kept one by one. Release with free(). There is at least one point. */
float *cpu_mix_read(const struct history *history, struct stack_functions *functions,
                    const history_points *points, struct error *err);

#endif
