/* metadata.h: what a recording knows beside its samples, such as what it could not see.
 *
 * Metadata travels in every profile as hidden comments, "#sonde:key=value", so it reaches a reader
 * through files and HTTP alike. It describes the whole recording so far, also in a profile of
 * one window or one process. Keys are never renamed, and unknown ones are passed over.
 * Not signal-safe.
 */
#ifndef SONDE_PROFILE_METADATA_H
#define SONDE_PROFILE_METADATA_H

#include "base/warnings.h"
#include "profile/profile.h"
#include "tables/rates.h"

/* The names of frames that stand for no code. The first two are roots. */
#define FRAME_NAME_TRUNCATED "[truncated]"
#define FRAME_NAME_FOLDED "[folded]"       /* Rare stacks, merged to stay under `memory-limit`. */
#define FRAME_NAME_UNSAMPLED "[unsampled]" /* In `wall`: running time that no sample covers. */
#define FRAME_NAME_KERNEL "[kernel]"       /* In `cpu`: system time whose caller is not known. */
#define FRAME_NAME_UNEXPLAINED "[unexplained]" /* In `block`: blocked time that no wait covers. */
#define FRAME_NAME_UNKNOWN "[unknown]"         /* Code in no file, as a JIT's. */

enum metadata_ending {
    METADATA_RUNNING,  /* When this was written. In a file: still recording, or killed since. */
    METADATA_EXITED,   /* `ending_code` is the status. */
    METADATA_SIGNALED, /* `ending_code` is the signal. */
    METADATA_ENDED,    /* It exited or stopped recording; only a parent learns the status. */
    METADATA_VANISHED, /* It ended without calling exit: a signal that only a parent can name. */
    METADATA_DETACHED, /* `sonde attach` left it running. */
};

/* A number is 0 when it is unknown or off. Empty when zeroed. */
struct metadata {
    char *command; /* Quoted for a shell, with what looks like a password masked; or NULL. */
    char *event;   /* The name of the profile that the setting `event` added; or NULL. */
    int64_t pid;   /* Of the first process, whose ending follows. */
    int64_t ending, ending_code;
    int64_t processes, live_processes;
    int64_t crashed_processes;
    int64_t crashed_pid; /* `pid`, if its crash is among those. */
    int64_t duration_ns;
    int64_t range_from_ns, range_to_ns; /* If the profile is of a range of the history. */

    union {
        RATE_MEMBERS(int64_t); /* As last in force. */
    };

    int64_t cpu_actual_ns;  /* By the kernel's clocks; never less than `cpu_outside_ns`... */
    int64_t cpu_outside_ns; /* ...which is the part in loaders and programs without the agent. */
    int64_t cpu_sampled_ns, cpu_truncated_ns;
    int64_t cpu_hz_reached; /* Stacks taken for each second sampled. */

    int64_t blocked_actual_ns; /* By the kernel's account, without waits that still go on. */

    /* At the last look before the end. Anonymous memory is summed over processes, so a page that
     * forks share counts in each; of the rest, the largest process's is taken. */
    int64_t resident_bytes;
    int64_t resident_anonymous_bytes; /* The part that no file backs. */
    int64_t resident_heap_bytes;      /* The live heap at that same moment. */
    int64_t resident_peak_bytes;
    int64_t heap_peak_bytes;
    int64_t cgroup_limit_bytes, cgroup_used_bytes; /* Use leaves out the file cache. */
    int64_t cgroup_oom_kills;                      /* Since the recording began. */

    /* Dropped by the agent. `warnings` has a sentence for each that is not 0. */
    int64_t lost_cpu_ns, lost_allocs, lost_alloc_bytes, lost_frees, lost_contentions, lost_waits;
    int64_t lost_trace, lost_other, lost_timers, lost_slots, lost_labels;
    int64_t folded_stacks;

    /* Whole sentences. Those that change the meaning of a profile's numbers are also visible
     * comments in that profile. */
    struct warnings warnings;     /* What was dropped, folded or not saved. */
    struct warnings unseen;       /* What Sonde could not see, why, and the cure. */
    struct warnings unsampled;    /* Processes whose CPU time is short of samples; in `cpu` only. */
    struct warnings unsymbolized; /* "PATH\tADVICE" for each file that left frames unnamed. Of
                                     this profile only. */
    struct warnings crash;        /* For each place at which a process crashed. */
    struct warnings deadlock;     /* One for each member of a cycle; in `threads` only. */
    struct warnings stall;        /* Likewise, of cycles with a timeout and long waits for locks. */
    struct warnings range_notes;  /* Why the range is not the one that was asked for. */
};

/* Adds the metadata to the profile's comments. */
void metadata_write(const struct metadata *metadata, struct profile *profile);

/* Adds a profile's metadata to `metadata`: a number that is already set stays, and a sentence is
 * kept once. So several profiles of one recording may be read in turn. False if it had none. */
bool metadata_read(struct metadata *metadata, const struct profile *profile);

/* The same, and removes it from the profile. */
void metadata_take(struct metadata *metadata, struct profile *profile);

/* Makes it that of a range. Unless that `is_whole`, the totals of the whole recording are dropped,
 * and so is how it ended, if that came later. */
void metadata_narrow(struct metadata *metadata, int64_t from_ns, int64_t to_ns, bool is_whole);

/* Frees the text and leaves the metadata empty. */
void metadata_free(struct metadata *metadata);

/* Whether a sentence of `unseen` concerns only the heap profiles. */
bool metadata_gap_is_of_heap(const char *sentence);

#endif
