#include "report/gate.h"

#include <math.h>
#include <string.h>

#include "profile/units.h"

enum { MOST_REPEATS = 100 };

static const char *const side_names[SIDE_COUNT] = {"base", "new"};

static char *fault_of_a_run(const struct run_set *runs, const struct view *view)
{
    const struct measured_run *stopped = NULL;
    const struct measured_run *exited = NULL;
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        VEC_EACH (run, &runs->sides[side]) {
            if (run->trouble != NULL)
                return xasprintf("the %s run %s %s, so it may not have done all its work; "
                                 "record a run that succeeds",
                                 side_names[side], run->name, run->trouble);
            if (run->flaw != NULL)
                return xasprintf("the %s run %s %s", side_names[side], run->name, run->flaw);
            if (strcmp(run->type, view->type) != 0)
                return xasprintf("%s measures %s, not %s; choose one with -sample_index", run->name,
                                 run->type, view->type);
            stopped = run->was_stopped ? run : stopped;
            exited = run->has_exited ? run : exited;
        }
    }
    if (stopped != NULL && exited != NULL)
        return xasprintf("%s was stopped by a signal and %s ran to its end; end every run alike",
                         stopped->name, exited->name);
    return NULL;
}

static char *fault_of_the_totals(const struct run_set *runs, const struct run_means *means,
                                 const struct view *view, double factor)
{
    const struct measured_run *first = runs->sides[SIDE_BASE].items;
    bool lacks_base = means->mean[SIDE_BASE] == 0;
    bool lacks_new = means->mean[SIDE_NEW] == 0;
    if (first->is_filtered && (lacks_base || lacks_new))
        return xasprintf("the filters leave no samples %s; check them against the names that "
                         "`sonde top -cum` shows, or record longer",
                         lacks_base && lacks_new ? "on either side"
                         : lacks_base            ? "in the base"
                                                 : "on the new side");
    if (lacks_base && lacks_new)
        return xasprintf("neither side recorded any %s; record longer or at a finer rate",
                         view->type);
    if (!means->is_share)
        return NULL;
    if (view->options.mean)
        return xstrdup("-normalize has no meaning for a mean; leave it out");
    double share = 0;
    VEC_EACH (run, &runs->sides[SIDE_BASE])
        share += run->whole > 0 ? run->value / run->whole / (double)means->count[SIDE_BASE] : 0;
    if (share * factor < 1)
        return NULL;
    return xstrdup("-normalize makes the totals equal, so this could never fail; leave it out, or "
                   "choose a smaller part with -focus to judge its share");
}

static void put_change(struct buffer *out, const struct run_means *means, const struct view *view,
                       const char *verb)
{
    buffer_printf(out, "%s%s %s", means->is_share ? "normalized " : "", view->type, verb);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        buffer_printf(out, " %s %s", side == SIDE_BASE ? "from" : "to",
                      unit_label(llround(fmin(means->mean[side], 0x1.fp62)), view->unit,
                                 view->options.filters.unit)
                          .text);
}

/* The margin falls with the root of the number of samples, or of runs. */
static void put_remedy(struct buffer *out, const struct run_means *means, double factor)
{
    struct run_means without_spread = *means;
    memset(without_spread.squares, 0, sizeof without_spread.squares);
    double margin = runs_margin(means, factor);
    double distance = fabs(means->mean[SIDE_NEW] - factor * means->mean[SIDE_BASE]);
    double repeats = floor(pow(margin / distance, 2)) + 1;
    const char *ways = means->is_exact
                           ? "longer runs, or several (" GATE_SEVERAL_RUNS ")"
                           : "longer runs, a finer rate, or several runs (" GATE_SEVERAL_RUNS ")";
    if (margin > runs_margin(&without_spread, factor))
        buffer_puts(out, "the runs differ too much: give more of them, or use a quieter machine");
    else if (repeats <= MOST_REPEATS)
        buffer_printf(out, "record at least %.0f times as much: %s", repeats, ways);
    else
        buffer_printf(out, "record much more: %s", ways);
}

struct gate gate_judge(const struct run_set *runs, const struct run_means *means,
                       const struct view *view, double limit)
{
    double factor = 1 + limit / 100;
    char *fault = fault_of_a_run(runs, view);
    if (fault == NULL)
        fault = fault_of_the_totals(runs, means, view, factor);
    if (fault != NULL) {
        char *message = xasprintf("nothing sound to compare: %s", fault);
        free(fault);
        return (struct gate){GATE_UNSOUND, message};
    }
    int64_t lengths[SIDE_COUNT];
    bool is_scaled = runs_differ_in_length(runs, means, view, lengths);
    struct run_means scaled = *means;
    if (is_scaled) {
        double scale = (double)lengths[SIDE_BASE] / (double)lengths[SIDE_NEW];
        scaled.mean[SIDE_NEW] *= scale;
        scaled.measuring[SIDE_NEW] *= scale * scale;
        scaled.squares[SIDE_NEW] *= scale * scale;
        means = &scaled;
    }
    double base = means->mean[SIDE_BASE];
    double excess = means->mean[SIDE_NEW] - base - base * limit / 100;
    double margin = runs_margin(means, factor);
    enum gate_verdict verdict = excess > margin     ? GATE_FAILED
                                : excess <= -margin ? GATE_PASSED
                                                    : GATE_UNDECIDED;
    struct buffer text = {0};
    buffer_puts(&text, verdict == GATE_UNDECIDED ? "too little to decide: " : "");
    put_change(&text, means, view, verdict == GATE_FAILED ? "grew" : "went");
    if (is_scaled)
        buffer_printf(&text, " for each %s", text_duration(lengths[SIDE_BASE]).text);
    if (verdict == GATE_FAILED) {
        buffer_printf(&text, ": more than the %g%% allowed, and more than noise", limit);
    } else if (verdict == GATE_PASSED) {
        buffer_printf(&text, ": within the %g%% allowed", limit);
    } else {
        if (base > 0)
            buffer_printf(&text, " (%+.1f%% ±%.1f%%)", 100 * (means->mean[SIDE_NEW] / base - 1),
                          100 * margin / base);
        buffer_printf(&text, ", which may be over or under the %g%% allowed; ", limit);
        put_remedy(&text, means, factor);
    }
    struct gate gate = {verdict, xstrdup(buffer_text(&text))};
    buffer_free(&text);
    return gate;
}
