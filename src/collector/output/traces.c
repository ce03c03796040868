#include "collector/output/traces.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "collector/output/profile_builder.h"
#include "collector/output/wording.h"
#include "profile/python_fold.h"
#include "trace/file/writer.h"

#define FLIGHT_FILE_NAME "flight.sonde" /* When the whole run has the usual name. */
#define REPLY_LIMIT ((size_t)1 << 30)

static bool belongs(const struct chunk *chunk, size_t index)
{
    return !chunk->is_opening || index == 0;
}

static void write_names(const struct chunk_list *chunks, size_t first, size_t end,
                        struct dictionary *dictionary, struct map *named, struct buffer *out)
{
    struct profile_builder builder = {.profile = profile_create(), .dictionary = dictionary};
    profile_add_sample_type(builder.profile, TRACE_NAMES_TYPE, "count");
    for (size_t i = first; i < end; i++) {
        VEC_EACH (stack, &chunks->chunks.items[i]->stacks) {
            if (!belongs(chunks->chunks.items[i], i) || map_insert(named, *stack)->value++ != 0)
                continue;
            builder_label_number(&builder, TRACE_NAMES_LABEL, *stack);
            builder_add_stack(&builder, *stack, &(int64_t){1});
        }
    }
    struct profile *names = builder_finish(&builder);
    profile_fold_interpreter(names);
    if (names->samples.count > 0)
        trace_put_names(out, names);
    profile_destroy(names);
}

/* Appends the chunks, each after the names of its stacks. Symbolizes: hold no lock. */
static void write_chunks(const struct chunk_list *chunks, struct dictionary *dictionary,
                         struct chunk_list_progress *progress, struct buffer *out)
{
    /* Names compress best together, but a cut file loses all that follows them. So each batch
     * of names is for as many events as came before it. */
    for (size_t first = 0, end; first < chunks->chunks.count; first = end) {
        size_t batch = 0;
        for (end = first; end < chunks->chunks.count && batch <= progress->event_bytes; end++)
            batch += chunks->chunks.items[end]->bytes.size;
        write_names(chunks, first, end, dictionary, &progress->named, out);
        for (size_t i = first; i < end; i++)
            if (belongs(chunks->chunks.items[i], i))
                buffer_put(out, chunks->chunks.items[i]->bytes.data,
                           chunks->chunks.items[i]->bytes.size);
        progress->event_bytes += batch;
    }
}

static void put_begin(const struct trace_capture *capture, struct buffer *out)
{
    trace_put_begin(out, capture->start,
                    clock_ns(CLOCK_REALTIME) - (clock_ns(CLOCK_MONOTONIC) - capture->start));
}

static void put_end(const struct trace_capture *capture, struct buffer *out)
{
    if (capture->is_full)
        trace_put_note(out, "the trace is shorter than was asked for, as its events reached the "
                            "limit on memory");
    trace_put_end(out, MAX(capture->start, capture->end));
}

/* Appends a capture that has ended as a whole file, and frees its chunks. Hold no lock. */
static void put_capture(struct sources *sources, struct trace_capture *capture, struct buffer *out)
{
    struct chunk_list_progress progress = {0};
    jobs_await(sources->jobs);
    put_begin(capture, out);
    write_chunks(&capture->chunks, sources->store->dictionary, &progress, out);
    put_end(capture, out);
    map_free(&progress.named);
    chunk_list_free(&capture->chunks);
}

struct trace_capture *tracing_window_open(struct sources *sources, uint64_t owner)
{
    sources_sync(sources);
    store_lock(sources->store);
    struct trace_capture *capture = tracer_begin(sources->tracer);
    capture->owner = owner;
    tracer_round(sources->tracer);
    capture->start = clock_ns(CLOCK_MONOTONIC);
    store_unlock(sources->store);
    return capture;
}

void tracing_window_close(struct sources *sources, struct trace_capture *capture,
                          struct buffer *out)
{
    struct tracer *tracer = sources->tracer;
    store_lock(tracer->store);
    capture->owner = 0;
    if (out != NULL && !capture->is_abandoned) {
        int64_t end = tracer_catch_up(tracer);
        capture->end = capture->is_full ? capture->end : end;
    }
    if (!capture->is_abandoned)
        tracer_release(tracer, capture);
    store_unlock(tracer->store);
    if (out != NULL)
        put_capture(sources, capture, out);
    chunk_list_free(&capture->chunks);
    free(capture);
}

bool tracing_flight(struct sources *sources, struct buffer *out, struct error *err)
{
    struct tracer *tracer = sources->tracer;
    struct trace_capture copy = {0};
    store_lock(sources->store);
    bool is_on = tracer->flight != NULL;
    if (is_on)
        copy = tracer_flight_until(tracer, tracer_catch_up(tracer));
    store_unlock(sources->store);
    if (!is_on)
        return error_set(err, "the flight recorder is off; start the program with --flight 10s");
    put_capture(sources, &copy, out);
    return true;
}

/* The whole run's chunks that are not in its file yet. The result's `start` is 0 if the run is not
 * traced. */
static struct trace_capture unsaved_run(struct sources *sources)
{
    struct tracer *tracer = sources->tracer;
    struct trace_capture copy = {0};
    store_lock(tracer->store);
    struct trace_capture *run = tracer->run;
    if (run != NULL) {
        int64_t end = tracer_catch_up(tracer);
        copy = *run;
        copy.end = run->is_full ? run->end : end;
        copy.chunks = (struct chunk_list){0};
        VEC_EACH (chunk, &run->chunks.chunks)
            chunk_list_add(&copy.chunks, *chunk);
    }
    store_unlock(tracer->store);
    jobs_await(sources->jobs);
    return copy;
}

/* Appends what the file lacks, short of its end. Returns what it would then hold. */
static struct chunk_list_progress put_rest(const struct tracer *tracer,
                                           const struct trace_capture *rest, struct buffer *out)
{
    const struct run_file *file = &tracer->file;
    struct chunk_list_progress progress = {.event_bytes = file->progress.event_bytes};
    map_copy(&progress.named, &file->progress.named);
    if (file->size == 0)
        put_begin(rest, out);
    write_chunks(&rest->chunks, tracer->store->dictionary, &progress, out);
    return progress;
}

/* Appends the whole run so far, and frees the list of `rest`. Needs `file_lock`. */
static bool put_run(const struct tracer *tracer, struct trace_capture *rest, struct buffer *out,
                    struct error *err)
{
    const struct run_file *file = &tracer->file;
    size_t start = out->size;
    bool whole =
        file->size == 0 || (lseek(file->fd, 0, SEEK_SET) == 0 &&
                            file_read_fd(file->fd, TRACE_FILE_NAME, REPLY_LIMIT, out, err) &&
                            (out->size - start >= file->size ||
                             error_set(err, TRACE_FILE_NAME " was changed by another program")));
    if (whole) {
        out->size = start + file->size;
        struct chunk_list_progress progress = put_rest(tracer, rest, out);
        put_end(rest, out);
        map_free(&progress.named);
    }
    chunk_list_free(&rest->chunks);
    return whole;
}

bool tracing_so_far(struct sources *sources, struct buffer *out, struct error *err)
{
    struct tracer *tracer = sources->tracer;
    pthread_mutex_lock(&tracer->file_lock);
    struct trace_capture rest = unsaved_run(sources);
    bool done = rest.start != 0 && put_run(tracer, &rest, out, err);
    pthread_mutex_unlock(&tracer->file_lock);
    if (rest.start != 0)
        return done;
    return tracing_flight(sources, out, NULL) ||
           error_set(err, "nothing is being traced; begin a trace, or set `trace` or `flight`");
}

/* Writes over the chunk that ended the file, if it had one. */
static bool write_from(const struct run_file *file, const struct save *save,
                       const struct buffer *bytes, struct error *err)
{
    return (ftruncate(file->fd, (off_t)file->size) == 0 &&
            lseek(file->fd, (off_t)file->size, SEEK_SET) >= 0 &&
            file_write_fd(file->fd, bytes->data, bytes->size)) ||
           error_set_errno(err, "cannot write %s/" TRACE_FILE_NAME, save->folder->shown);
}

/* Adds what is new to the file, which gets its last chunk only when the recording may be over.
 * What cannot be written is kept for the next time. */
static bool extend_file(struct sources *sources, struct save *save, bool at_end, struct error *err)
{
    struct tracer *tracer = sources->tracer;
    struct run_file *file = &tracer->file;
    struct trace_capture rest = unsaved_run(sources);
    struct buffer bytes = {0};
    struct chunk_list_progress progress = put_rest(tracer, &rest, &bytes);
    size_t added = bytes.size;
    if (at_end || rest.is_full)
        put_end(&rest, &bytes);
    if (file->size == 0) {
        fstat(save->folder->fd, &file->folder);
        file->fd = save_place(save, TRACE_FILE_NAME, &bytes, err);
    }
    bool written = file->size == 0 ? file->fd >= 0 : write_from(file, save, &bytes, err);
    map_free(written ? &file->progress.named : &progress.named);
    if (written) {
        file->size += added;
        file->progress = progress;
        store_lock(tracer->store);
        chunk_list_drop(&tracer->run->chunks, rest.chunks.chunks.count);
        store_unlock(tracer->store);
    }
    buffer_free(&bytes);
    chunk_list_free(&rest.chunks);
    return written;
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

/* The first folder has the growing file. */
static bool is_home(const struct run_file *file, const struct save *save)
{
    struct stat folder;
    return file->size == 0 ||
           (fstat(save->folder->fd, &folder) == 0 && is_same_file(&folder, &file->folder));
}

static bool is_intact(const struct run_file *file, const struct save *save)
{
    struct stat ours;
    struct stat named;
    if (fstat(file->fd, &ours) != 0 || ours.st_nlink == 0 || (size_t)ours.st_size < file->size)
        return false;
    return !is_home(file, save) ||
           (fstatat(save->folder->fd, TRACE_FILE_NAME, &named, AT_SYMLINK_NOFOLLOW) == 0 &&
            is_same_file(&named, &ours));
}

/* What follows a lost beginning cannot be read, so the run is taken afresh. Needs `file_lock`. */
static void restart_if_removed(struct tracer *tracer, const struct save *save)
{
    struct run_file *file = &tracer->file;
    if (file->size == 0 || is_intact(file, save))
        return;
    static const char note[] = TRACE_FILE_NAME
        " was removed or cut short during the recording, so the trace begins after that.";
    wording_note(tracer->store, NOTE_BLIND_SPOT, "%s", note);
    say("%s", note); /* This save's profiles are already written, and it may be the last. */
    map_free(&file->progress.named);
    close(file->fd);
    *file = (struct run_file){0};
    store_lock(tracer->store);
    struct trace_capture *lost = tracer->run;
    tracer->run = tracer_begin(tracer);
    tracer_release(tracer, lost);
    store_unlock(tracer->store);
    chunk_list_free(&lost->chunks);
    free(lost);
}

/* Frees `bytes`. */
static bool place_file(struct save *save, const char *name, struct buffer *bytes, struct error *err)
{
    int fd = save_place(save, name, bytes, err);
    buffer_free(bytes);
    return fd >= 0 && (close(fd) == 0 ||
                       error_set_errno(err, "cannot write %s/%s", save->folder->shown, name));
}

/* Any folder but the first gets a copy at the end. */
static bool save_run(struct sources *sources, struct save *save, bool at_end, struct error *err)
{
    struct tracer *tracer = sources->tracer;
    pthread_mutex_lock(&tracer->file_lock);
    restart_if_removed(tracer, save);
    bool grows_here = is_home(&tracer->file, save);
    bool saved = !grows_here || extend_file(sources, save, at_end, err);
    pthread_mutex_unlock(&tracer->file_lock);
    if (grows_here || !at_end)
        return saved;
    struct buffer bytes = {0};
    saved = tracing_so_far(sources, &bytes, err) && place_file(save, TRACE_FILE_NAME, &bytes, err);
    buffer_free(&bytes);
    return saved;
}

static bool save_crashes(struct sources *sources, struct save *save, struct error *err)
{
    struct tracer *tracer = sources->tracer;
    for (bool saved = true;;) {
        store_lock(tracer->store);
        struct crash crash = {0};
        if (tracer->crashes.count > 0)
            crash = tracer->crashes.items[--tracer->crashes.count];
        store_unlock(tracer->store);
        if (crash.pid == 0)
            return saved;
        struct buffer bytes = {0};
        put_capture(sources, &crash.capture, &bytes);
        char *name = xasprintf("flight-%d.sonde", crash.pid);
        saved &= place_file(save, name, &bytes, err);
        free(name);
    }
}

bool tracing_save(struct sources *sources, struct save *save, bool at_end, struct error *err)
{
    struct tracer *tracer = sources->tracer;
    store_lock(tracer->store);
    bool has_run = tracer->run != NULL;
    store_unlock(tracer->store);
    bool saved = !has_run || save_run(sources, save, at_end, err);
    struct buffer bytes = {0};
    const char *flight = has_run ? FLIGHT_FILE_NAME : TRACE_FILE_NAME;
    if (tracing_flight(sources, &bytes, NULL) && !place_file(save, flight, &bytes, err)) {
        unlinkat(save->folder->fd, flight, 0); /* An older one would pass for the last stretch. */
        saved = false;
    }
    return save_crashes(sources, save, err) && saved;
}
