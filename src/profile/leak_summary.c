#include "profile/leak_summary.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define NUMBERS "#sonde:leaks="
#define NOTE "#sonde:leaks_note="

void leak_summary_put_pause(const struct leak_summary *summary, struct buffer *out)
{
    const char *when = summary->is_at_end ? " at the end" : "";
    struct short_text pause = text_duration(summary->paused_ns);
    if (summary->processes == 0)
        buffer_puts(out, "No process was checked for leaks.");
    else if (summary->processes == 1)
        buffer_printf(out, "The program was paused for %s%s.", pause.text, when);
    else
        buffer_printf(out, "%" PRId64 " processes were paused in turn%s, for at most %s each.",
                      summary->processes, when, pause.text);
}

void leak_summary_write(const struct leak_summary *summary, struct profile *profile)
{
    struct buffer text = {0};
    leak_summary_put_pause(summary, &text);
    profile_add_comment(profile, buffer_text(&text));
    text.size = 0;
    buffer_printf(&text, NUMBERS "%" PRId64 ",%" PRId64 ",%d", summary->processes,
                  summary->paused_ns, summary->is_at_end);
    profile_add_comment(profile, buffer_text(&text));
    VEC_EACH (note, &summary->notes.lines) {
        text.size = 0;
        buffer_printf(&text, NOTE "%s", *note);
        profile_add_comment(profile, *note);
        profile_add_comment(profile, buffer_text(&text));
    }
    buffer_free(&text);
}

static int64_t next_number(char **at)
{
    int64_t number = strtoll(*at, at, 10);
    *at += **at == ',';
    return number;
}

bool leak_summary_read(struct leak_summary *summary, const struct profile *profile)
{
    enum { MOST_NOTES = 100 };
    bool has_numbers = false;
    VEC_EACH (comment, &profile->comments) {
        const char *text = profile_text(profile, *comment);
        if (text_starts_with(text, NOTE) && summary->notes.lines.count < MOST_NOTES)
            warnings_add_once(&summary->notes, "%s", text + strlen(NOTE));
        if (!text_starts_with(text, NUMBERS))
            continue;
        char *at = (char *)text + strlen(NUMBERS);
        int64_t processes = next_number(&at), paused_ns = next_number(&at);
        summary->processes = MAX(summary->processes, processes);
        summary->paused_ns = MAX(summary->paused_ns, paused_ns);
        summary->is_at_end |= next_number(&at) != 0;
        has_numbers = true;
    }
    return has_numbers;
}
