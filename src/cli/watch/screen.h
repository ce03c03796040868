/* screen.h: the whole terminal on stdout, its keys, and the signals that concern it.
 * Not signal-safe. */
#ifndef SONDE_CLI_WATCH_SCREEN_H
#define SONDE_CLI_WATCH_SCREEN_H

#include <termios.h>

#include "base/buffer.h"
#include "base/error.h"

struct screen {
    int signals; /* Readable when screen_take_signal has work. */
    int keys;    /* The same for screen_take_keys; -1 while keys are not ours to read. */
    bool is_taken;
    struct termios saved;
};

/* Call before any thread starts. The terminal stays as it is until the first screen_show. */
bool screen_open(struct screen *screen, struct error *err);

void screen_size(size_t *columns, size_t *lines);

/* Replaces what the screen shows with these lines, unless the process is in the background. */
void screen_show(struct screen *screen, const struct buffer *lines);

/* Gives the terminal back as it was. */
void screen_release(struct screen *screen);

/* Each is false if the user wants to leave; else the screen should be shown again. Ctrl-Z and a
 * signal that kills have their usual effect, after the terminal is given back. */
bool screen_take_signal(struct screen *screen);
bool screen_take_keys(struct screen *screen);

#endif
