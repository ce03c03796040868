/* sonde.h: profile this program from the inside.
 *
 * Link with -lsonde, before any allocator library. Linking alone records nothing: call
 * sonde_start, or run the program under `sonde run`. The work is done by a `sonde` process
 * beside this one, so the program gains no thread and holds no descriptor.
 *
 * Every call is safe from any thread, and cheap and harmless when nothing records. A call that
 * fails returns -1 with errno set, and sonde_last_error says why; the others keep errno. Calls
 * are signal-safe only where that is stated, and none is a cancellation point.
 */
#ifndef SONDE_H
#define SONDE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Starts recording, with the threads that are already running. `settings` is NULL, or
 * name=value pairs apart by spaces, such as "http=:6060 heap-rate=1M"; they win over the SONDE_
 * variables. If the program is being recorded already, they are added to that recording.
 * Returns 0 once the output folder and the port are ready. Fails with EINVAL for a bad setting,
 * and ENOENT if the `sonde` program is neither beside the library nor in PATH. A setuid or setgid
 * program uses neither PATH nor the variables. */
int sonde_start(const char *settings);

/* Stops recording this process. If it started the recording and was the last in it, the files
 * are written and the port is closed when this returns. Returns 0, also if nothing records. */
int sonde_stop(void);

/* Whether this process is being recorded. Signal-safe. */
int sonde_is_recording(void);

/* Why this thread's last failed call failed; "" if none has. Valid until its next failure. */
const char *sonde_last_error(void);

/* Sets the CPU samples a second; 0 is off. As each of these four, it returns the previous value,
 * only reads if given a negative one, and may come before sonde_start. No default replaces a
 * value that was set. */
int sonde_set_cpu_hz(int hz);

/* Sets the mean bytes between heap samples; 1 is exact and 0 is off. Other threads change over
 * at their next sample. */
int64_t sonde_set_heap_rate(int64_t bytes);

/* Records one contention in `fraction`; 0 is off. It is 0 until something is served, pushed or
 * written, and then 5. */
int sonde_set_mutex_fraction(int fraction);

/* Records every wait of at least this many nanoseconds, and shorter ones in proportion; 0 is
 * off. It is 0 until something is served, pushed or written, and then a millisecond. */
int64_t sonde_set_block_rate(int64_t nanoseconds);

/* Writes a profile ("cpu", "heap", "mutex", ...) of the recording so far to `fd`, as gzipped
 * profile.proto. Returns 0. Fails with ENOTCONN if nothing records. */
int sonde_write_profile(const char *name, int fd);

/* Starts an execution trace, which sonde_write_trace ends. Returns 0. */
int sonde_trace_start(void);

/* Ends the trace that sonde_trace_start began and writes it to `fd`. Without one, writes what
 * the `trace` or `flight` setting has recorded so far. Returns 0. */
int sonde_write_trace(int fd);

/* Adds a label to all that this thread or fiber does from now on, in every kind of profile. It
 * hides an earlier one of the same key, and new threads and fibers inherit it. Both strings are
 * copied, up to 255 bytes. After 1,000 values of a key, or some 30,000 combinations in all, new
 * values become "[too many values]". Signal-safe. */
void sonde_label_push(const char *key, const char *value);

/* Removes the latest label, if there is one. Signal-safe. */
void sonde_label_pop(void);

/* A set of labels. It may be copied, is valid for the life of the process, and is empty if 0. */
typedef uint64_t sonde_labels;

/* This thread's labels, to hand to another with a request. Signal-safe. */
sonde_labels sonde_labels_get(void);

/* Replaces this thread's labels, and returns those that it had. Signal-safe. */
sonde_labels sonde_labels_set(sonde_labels labels);

/* A header of a response. */
struct sonde_header {
    const char *name, *value;
};

/* A response, made by sonde_http_handle. Later releases may add fields at the end. */
struct sonde_response {
    int status;
    size_t header_count;
    const struct sonde_header *headers;
    size_t body_size;
    const char *body; /* A NUL follows it. */
};

/* Answers a request for a path under /debug/pprof/ or /pprof/, as the `http` setting's server
 * would, but with no token: the login is the caller's. `query` has no '?' and is still encoded;
 * it and `body` may be NULL. It blocks for as long as the request's `seconds`. Returns 0 and
 * sets `*response`, also when its status is an error. */
int sonde_http_handle(const char *method, const char *path, const char *query, const void *body,
                      size_t body_size, struct sonde_response **response);

/* Frees a response. Accepts NULL. */
void sonde_http_free(struct sonde_response *response);

/* Calls `visit` with the path of each route; one that ends in '/' stands for all below it too.
 * Returns how many there are. */
int sonde_http_routes(void (*visit)(const char *path, void *context), void *context);

/* Reports a block that a custom allocator has handed out. It is sampled into the heap profiles
 * like one from malloc, so an arena that came from malloc counts as well. Signal-safe. */
void sonde_alloc(const void *block, size_t size);

/* Reports that block's end. Call it before the address can be handed out again. Signal-safe. */
void sonde_free(const void *block);

/* Reports that this thread has found a custom lock taken, and starts to wait. Signal-safe. */
void sonde_lock_wait_begin(const volatile void *lock);

/* Reports that it has the lock now, or if `acquired` is 0, has given up. Signal-safe. */
void sonde_lock_wait_end(int acquired);

/* Call just before releasing a custom lock; it costs a few loads unless someone waits.
 * Signal-safe. */
void sonde_lock_release_begin(const volatile void *lock);

/* Call just after; the waiting is charged to this stack. Signal-safe. */
void sonde_lock_release_end(void);

/* Adds `amount` to the program's own profile `name`, under this stack, until `handle` is
 * removed: 1 for an open connection, say. A name is up to 63 of a-z, 0-9 and _, and no built-in
 * profile's; any other fails with EINVAL. Returns 0. */
int sonde_resource_add(const char *name, uint64_t handle, int64_t amount);

/* Removes it, if it is there. Signal-safe. */
void sonde_resource_remove(const char *name, uint64_t handle);

/* Begins a named region of this thread or fiber in the trace. Regions nest. Signal-safe. */
void sonde_region_begin(const char *name);

/* Ends the latest. Signal-safe. */
void sonde_region_end(void);

/* Marks this moment in the trace with up to 255 bytes of text. Signal-safe. */
void sonde_log(const char *text);

/* Begins a garbage collection of the whole process in the trace. Signal-safe. */
void sonde_gc_begin(void);

/* Ends it. Signal-safe. */
void sonde_gc_end(void);

/* Begins this thread's sweeping in the trace. Signal-safe. */
void sonde_sweep_begin(void);

/* Ends it. Signal-safe. */
void sonde_sweep_end(void);

/* A fiber, coroutine or green thread. Its calls all accept NULL. */
struct sonde_fiber;

/* What a fiber waits for. */
enum sonde_wait { SONDE_WAIT_SYNC, SONDE_WAIT_IO, SONDE_WAIT_SLEEP };

/* Reports a new, runnable fiber with the caller's labels. `start` is its first function. Give
 * its stack where that is known, or NULL and 0: it is then unwound faster, and shown in dumps
 * whenever it yields. Returns NULL if there is no memory. */
struct sonde_fiber *sonde_fiber_create(const char *name, void (*start)(void), const void *stack,
                                       size_t stack_size);

/* Call just before this thread switches to `fiber`, or with NULL, back to its own stack. */
void sonde_fiber_switch(struct sonde_fiber *fiber);

/* Call on the running fiber before it switches away to wait. */
void sonde_fiber_wait(enum sonde_wait reason);

/* Reports that the caller has made a waiting fiber runnable. */
void sonde_fiber_wake(struct sonde_fiber *fiber);

/* Reports its end and frees it. If it is running, call this on its own thread. */
void sonde_fiber_end(struct sonde_fiber *fiber);

/* Charges what this thread does next, on its own stack, under the stack and labels of a fiber
 * that is parked. These do not nest. */
void sonde_fiber_work_begin(const struct sonde_fiber *fiber);

/* Ends that. */
void sonde_fiber_work_end(void);

#ifdef __cplusplus
}
#endif

#endif
