/* completion.h: what the Tab key suggests in the shell. Not signal-safe. */
#ifndef SONDE_CLI_SHELL_COMPLETION_H
#define SONDE_CLI_SHELL_COMPLETION_H

#include "base/option.h"
#include "profile/profile.h"

struct vocabulary {
    const text_list *words;        /* Commands and options. */
    const struct profile *profile; /* For functions and sample types. */
};

struct completion {
    size_t start;        /* Of the word that is being typed, in the line. */
    struct intern found; /* What may replace it, spelled as it must be typed. */
    size_t shared;       /* The length of what all of those begin with. */
};

/* `line` ends at the cursor. Finds the names that begin with its last word or, failing that,
 * those that contain it. Release with intern_free(&completion->found). */
void completion_find(struct completion *completion, const struct vocabulary *vocabulary,
                     const char *line);

#endif
