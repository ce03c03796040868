#include "cli/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/output.h"

#define BAR_WIDTH 20
#define WIPE_LINE "\r\033[K"

struct progress progress_start(void)
{
    bool wanted = output_is_terminal(STDERR_FILENO);
    return (struct progress){wanted ? clock_ns(CLOCK_MONOTONIC) + 300 * NS_PER_MS : INT64_MAX,
                             false};
}

void progress_show(void *context, const char *doing, double fraction)
{
    struct progress *progress = context;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now < progress->next_ns)
        return;
    *progress = (struct progress){now + 100 * NS_PER_MS, true};
    struct buffer line = {0};
    buffer_putc(&line, '[');
    for (int i = 0; i < BAR_WIDTH; i++)
        buffer_putc(&line, i + 0.5 < fraction * BAR_WIDTH ? '#' : ' ');
    buffer_puts(&line, "] ");
    text_put_printable(&line, doing);
    /* A line that wrapped could not be wiped. */
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    size_t room = window.ws_col > 1 ? window.ws_col - 1 : 79;
    while (line.size > room || (buffer_text(&line)[line.size - 1] & 0x80) != 0)
        line.size--;
    /* The cursor goes back, so that a message printed meanwhile replaces the bar. */
    fprintf(stderr, WIPE_LINE "%s\r", buffer_text(&line));
    buffer_free(&line);
}

void progress_end(struct progress *progress)
{
    if (progress->visible)
        fputs(WIPE_LINE, stderr);
    progress->visible = false;
}
