#include <string.h>

#include "report/history/curve_row.h"
#include "report/history/episodes.h"

void episode_put_text(struct buffer *out, const struct episode *episode)
{
    static const char *const changes[EPISODE_KINDS] = {
        [EPISODE_CPU] = "CPU rose",           [EPISODE_STALL] = "stalled: CPU fell",
        [EPISODE_LOCK] = "lock delay rose",   [EPISODE_ALLOCATION] = "allocation rose",
        [EPISODE_HEAP] = "the heap jumped",   [EPISODE_RESIDENT] = "resident memory jumped",
        [EPISODE_THREADS] = "threads jumped",
    };
    enum curve curve = episode_spec(episode->kind)->curve;
    struct short_text excess = text_duration(episode->function_excess);
    if (episode->kind == EPISODE_SHIFT)
        buffer_printf(out, "other code took the CPU: %s more than usual", excess.text);
    else
        buffer_printf(out, "%s from %s to %s", changes[episode->kind],
                      curve_value_text(curve, episode->normal).text,
                      curve_value_text(curve, episode->value).text);
    if (*episode->function == '\0')
        return;
    if (episode->kind == EPISODE_STALL)
        buffer_printf(out, ", with %s of waiting", excess.text);
    buffer_printf(out, "%s %s",
                  episode->kind == EPISODE_STALL || episode->kind == EPISODE_SHIFT ? " in"
                  : episode->kind == EPISODE_LOCK                                  ? ", held by"
                  : episode->kind == EPISODE_THREADS                               ? ", started by"
                  : episode->kind == EPISODE_RESIDENT                              ? ", during"
                                                                                   : ", in",
                  episode->function);
    if (*episode->caller != '\0')
        buffer_printf(out, " under %s", episode->caller);
}

void episode_put_summary(struct buffer *out, const struct history *history,
                         const struct episode *episode)
{
    buffer_printf(out, "%s..%s (%s) ", range_time_text(episode->range.from_ns).text,
                  range_time_text(episode->range.to_ns).text,
                  history_clock_text(history, episode->range.from_ns).text);
    episode_put_text(out, episode);
    if (episode->repeats > 0)
        buffer_printf(out, "; it recurs, at least %zu more times", episode->repeats);
}

void episode_put_source(struct buffer *out, const char *source, struct history_range range)
{
    char *word = xasprintf("%s%s@%s..%s", *source == '-' ? "./" : "", source,
                           range_time_text(range.from_ns).text, range_time_text(range.to_ns).text);
    text_put_shell_word(out, word);
    free(word);
}

void episode_put_command(struct buffer *out, const struct episode *episode, const char *source)
{
    const char *profile = episode_spec(episode->kind)->profile;
    buffer_puts(out, "sonde top ");
    if (strcmp(profile, "cpu") != 0)
        buffer_printf(out, "--profile %s ", profile);
    episode_put_source(out, source, episode->range);
}
