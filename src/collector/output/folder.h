/* folder.h: where a recording and its snapshots are written. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_FOLDER_H
#define SONDE_COLLECTOR_OUTPUT_FOLDER_H

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

struct folder {
    char *path;  /* Absolute. */
    char *shown; /* As the user gave it, with %p and %t filled in. */
    int lock;    /* Keeps other collectors out; or -1. */
    bool is_new; /* Made for this recording, and so removed if nothing is written. */
};

/* Makes the folder that `pattern` names, and checks that it is writable and holds no recording.
 * With `force`, an earlier one is removed. A full disk is no error yet: it may pass. */
bool folder_claim(struct folder *folder, const char *pattern, pid_t pid, bool force,
                  struct error *err);

/* Makes "sonde-PROGRAM-PID" in `parent`, or in the current folder if that is NULL. A number is
 * added if the name is taken. */
bool folder_claim_new(struct folder *folder, const char *parent, const char *program, pid_t pid,
                      struct error *err);

/* Whether `pattern` names this folder. */
bool folder_is(const struct folder *folder, const char *pattern, pid_t pid);

/* Makes it again if someone has removed it. */
bool folder_ensure(const struct folder *folder, struct error *err);

/* A snapshot is written into the hidden folder that this returns, which the caller frees... */
char *folder_begin_snapshot(const struct folder *folder, struct error *err);

/* ...and then gets its dated name, or is removed unless `is_whole`. If `keep` is not 0, only that
 * many snapshots stay. */
bool folder_end_snapshot(const struct folder *folder, const char *draft, bool is_whole,
                         int64_t keep, struct error *err);

void folder_release(struct folder *folder);

#endif
