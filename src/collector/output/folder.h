/* folder.h: the folder that a recording is written to. Not signal-safe. */
#ifndef SONDE_COLLECTOR_OUTPUT_FOLDER_H
#define SONDE_COLLECTOR_OUTPUT_FOLDER_H

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

struct folder {
    char *path;  /* Absolute; without symbolic links once it is open. */
    char *shown; /* As the user gave it, with %p and %t filled in. */
    int fd;      /* All is written through it, and its lock keeps other collectors out; or -1. */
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

/* Follows a folder that was moved, and makes one that was removed again. Fails with EEXIST if the
 * name of a removed one has been put to another use. */
bool folder_ensure(struct folder *folder, struct error *err);

/* The time now, in a form that sorts and has no character that a shell or a file system minds. */
struct short_text folder_time_stamp(void);

void folder_release(struct folder *folder);

#endif
