/* runtime_frames.h: the one list of allocator, lock and language-runtime internals.
 *
 * Names are demangled, with or without template arguments and parameters.
 * Thread-safe; not signal-safe. A look-up takes a few microseconds, so remember answers.
 */
#ifndef SONDE_PROFILE_RUNTIME_FRAMES_H
#define SONDE_PROFILE_RUNTIME_FRAMES_H

#include "profile/profile.h"

enum runtime_frame {
    RUNTIME_NONE,      /* The program's own code, or a library that it chose. */
    RUNTIME_ALLOCATOR, /* malloc, operator new, __rust_alloc, and what is inside them. */
    RUNTIME_STORAGE,   /* The layer above them: std::allocator, Rust's raw_vec. */
    RUNTIME_LOCK,      /* Takes or releases a mutex, a reader-writer lock or a spinlock. */
    RUNTIME_WAIT,      /* Waits for an event: conditions, channels, semaphores, parked threads. */
    RUNTIME_PARKING,   /* The futex plumbing under both of those. */
    RUNTIME_LANGUAGE,  /* Other support code, which may call the program back. */
    RUNTIME_CONTAINER, /* Standard containers: folded only on the way to an allocator or lock. */
};

enum runtime_frame runtime_frame_kind(const char *name);

/* Whether `path`, or a frame named FILE+0xSTART, is the kernel's or a standard library's. */
bool runtime_is_system_file(const char *path);

/* Whether a futex call with this stack was made for a lock, rather than for an event.
 * `names` is leaf first, with inlined functions included. */
bool runtime_stack_is_lock(const char *const *names, size_t count);

struct runtime_fold {
    int64_t folded, total; /* Sums of absolute values: the samples that lost frames, and all. */
    int64_t in_kernel;     /* The part of `folded` that was in the kernel. */
};

/* Charges the internals at the leaf of each stack to the function that called them, in place.
 * Values stay. The result is in sample type `index`. */
struct runtime_fold profile_fold_runtime(struct profile *profile, size_t index);

#endif
