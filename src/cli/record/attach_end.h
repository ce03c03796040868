/* attach_end.h: the time and the signals that end `sonde attach`. Not signal-safe. */
#ifndef SONDE_CLI_RECORD_ATTACH_END_H
#define SONDE_CLI_RECORD_ATTACH_END_H

#include <stdbool.h>
#include <stdint.h>

struct attach_end {
    int signals;
    int64_t deadline_ns;
};

/* Holds SIGINT, SIGTERM and SIGHUP. Call it before any thread is started. */
void attach_end_open(struct attach_end *end);

/* The time counts from here; 0 is no limit. */
void attach_end_start(struct attach_end *end, int64_t for_ns);

/* Sleeps until the eventfd `news` is written, or for a while. It may be -1. False once it is time
 * to end; another Ctrl-C then ends the process. */
bool attach_end_wait(struct attach_end *end, int news);

void attach_end_close(struct attach_end *end);

#endif
