#include "collector/sources/sampler/event_source.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/thread.h"
#include "collector/sources/sampler/code_map.h"
#include "inspect/perf.h"
#include "inspect/target.h"

enum { DRAIN_PERIOD_MS = 250, MOST_LISTINGS = 4 };

struct event_thread {
    uint32_t name;  /* A text id. */
    pid_t root_tid; /* Whose events count for it, should it have two sets; or 0. */
};

/* One image of a process. */
struct event_image {
    struct process *process; /* Its own, which is not in the store. */
    struct code_map code;
    struct map threads; /* By tid. */
};

struct event_source {
    struct store *store;
    pthread_t thread;
    int wake; /* An eventfd. */
    pthread_mutex_t lock;
    struct perf_session *session; /* NULL once it has stopped. */
    struct map images;            /* By pid. */
    int64_t counted;              /* Events. */
    int64_t lost;                 /* Records, since the maps were last read. */
    bool is_stopping;
    bool may_count_twice; /* A thread may have inherited events and have its own too. */
};

static void remove_image(struct event_source *source, struct event_image *image)
{
    map_remove(&source->images, image->process->pid);
    MAP_EACH (entry, &image->threads)
        free(entry->pointer);
    map_free(&image->threads);
    code_map_free(&image->code);
    process_release(image->process);
    free(image);
}

/* It replaces any that has the pid. If the process has ended, it has the rights of `relative`. */
static struct event_image *add_image(struct event_source *source, pid_t pid, const char *name,
                                     const struct event_image *relative)
{
    struct process *process = process_create(source->store->dictionary, pid, name, name);
    pid_t own_pid = task_own_id((struct task){pid, pid});
    process->own_pid = own_pid != 0 ? own_pid : pid;
    process->notes = &source->store->notes;
    process->skips_runtimes = source->store->features.session.skips_runtimes;
    int64_t uid = target_status_number(pid, "Uid");
    if (uid >= 0)
        process->rights = rights_of_peer((uid_t)uid, (gid_t)target_status_number(pid, "Gid"));
    else
        process->rights = relative ? relative->code.rights : (struct rights){.is_lower = true};
    struct event_image *image = map_pointer(&source->images, pid);
    if (image != NULL)
        remove_image(source, image);
    image = xmalloc(sizeof *image);
    *image = (struct event_image){process, .code = {.process = process, .rights = process->rights}};
    return map_insert(&source->images, pid)->pointer = image;
}

/* Adds it if it is not known. With a `name` of 0, that is read from /proc. */
static struct event_thread *find_thread(struct event_image *image, pid_t tid, uint32_t name)
{
    struct map_entry *entry = map_insert(&image->threads, tid);
    if (entry->pointer != NULL)
        return entry->pointer;
    struct task_status status;
    if (name == 0 && task_read_status((struct task){image->process->pid, tid}, &status))
        name = dictionary_add_text(image->process->dictionary, status.name);
    struct event_thread *thread = entry->pointer = xcalloc(1, sizeof *thread);
    thread->name = name != 0 ? name : image->process->name;
    return thread;
}

/* For a process that is running already. NULL if it has ended. */
static struct event_image *adopt(struct event_source *source, pid_t pid)
{
    struct task_status status;
    if (!task_read_status((struct task){pid, pid}, &status))
        return NULL;
    struct event_image *image = add_image(source, pid, status.name, NULL);
    code_map_read(&image->code);
    return image;
}

static void count(struct event_source *source, struct sample_key key, int64_t samples,
                  int64_t events, int64_t time_ns)
{
    struct store *store = source->store;
    key.resource = dictionary_add_text(store->dictionary, store->event.name);
    source->counted += events;
    store_lock(store);
    store_count_at(store, KIND_EVENT, &key, (struct sample_sum){(double)samples, (double)events},
                   (struct event_time){.end_ns = time_ns});
    store_unlock(store);
}

static void count_unsampled(struct event_source *source, int64_t events)
{
    if (events <= 0)
        return;
    uint64_t frame = DICTIONARY_UNSAMPLED_FRAME;
    uint32_t stack = dictionary_add_stack(source->store->dictionary, &frame, 1);
    count(source, (struct sample_key){.stack = stack}, 0, events, clock_ns(CLOCK_MONOTONIC));
}

static void take_fork(struct event_source *source, struct event_image *parent, uint32_t name,
                      const struct perf_record *record)
{
    struct event_image *child = parent;
    if (record->child.pid != parent->process->pid) {
        child =
            add_image(source, record->child.pid,
                      dictionary_text(source->store->dictionary, parent->process->name), parent);
        code_map_inherit(&child->code, &parent->code);
    }
    struct event_thread *thread = find_thread(child, record->child.tid, name);
    thread->root_tid = thread->root_tid != 0 ? thread->root_tid : record->root_tid;
}

static void take_in_thread(struct event_source *source, struct event_image *image,
                           struct event_thread *thread, const struct perf_record *record)
{
    pid_t pid = record->task.pid, tid = record->task.tid;
    if (record->what == PERF_SAMPLED) {
        struct sample_key key = {.stack = code_map_unwind(&image->code, tid, &record->stack),
                                 .thread = thread->name,
                                 .process = image->process->name,
                                 .pid = (uint32_t)pid};
        count(source, key, 1, source->store->event.period, record->time_ns);
    } else if (record->what == PERF_MAPPED) {
        code_map_add(&image->code, &record->mapping);
    } else if (record->what == PERF_FORKED) {
        take_fork(source, image, thread->name, record);
    } else if (record->what == PERF_EXECUTED) {
        image = add_image(source, pid, record->name, image);
        find_thread(image, tid, image->process->name)->root_tid = record->root_tid;
    } else if (record->what == PERF_EXITED) {
        free(thread);
        map_remove(&image->threads, tid);
        if (image->threads.count == 0)
            remove_image(source, image);
    }
}

static void take(void *context, const struct perf_record *record)
{
    struct event_source *source = context;
    if (record->what == PERF_LOST) {
        source->lost += (int64_t)record->lost;
        return;
    }
    struct event_image *image = map_pointer(&source->images, record->task.pid);
    /* The record of its birth was lost. */
    if (image == NULL && record->what == PERF_SAMPLED && record->task.pid > 0)
        image = adopt(source, record->task.pid);
    if (image == NULL || record->task.tid <= 0)
        return;
    struct event_thread *thread = find_thread(image, record->task.tid, 0);
    if (record->what == PERF_NAMED) {
        thread->name = dictionary_add_text(source->store->dictionary, record->name);
        return;
    }
    thread->root_tid = thread->root_tid != 0 ? thread->root_tid : record->root_tid;
    /* An exec from another thread takes over the first one's id. */
    if (record->root_tid == thread->root_tid || record->what == PERF_EXECUTED)
        take_in_thread(source, image, thread, record);
    else
        source->may_count_twice = true;
}

static void read_maps_again(struct event_source *source)
{
    pid_list ended = {0};
    MAP_EACH (entry, &source->images) {
        pid_t pid = (pid_t)entry->key;
        if (task_read_status((struct task){pid, pid}, &(struct task_status){0}))
            code_map_read(&((struct event_image *)entry->pointer)->code);
        else
            VEC_PUSH(&ended, pid);
    }
    VEC_EACH (pid, &ended)
        remove_image(source, map_pointer(&source->images, *pid));
    VEC_FREE(&ended);
}

static void drain(struct event_source *source)
{
    perf_read(source->session, take, source);
    if (source->lost == 0)
        return;
    /* Not all that was lost were samples, so the kernel's own count is the bound. */
    int64_t total = perf_total(source->session);
    perf_read(source->session, take, source);
    struct store *store = source->store;
    count_unsampled(source, MIN(source->lost * store->event.period, total - source->counted));
    store_lock(store);
    store->stats.lost_event_records += source->lost;
    store_unlock(store);
    source->lost = 0;
    read_maps_again(source);
}

/* False with errno set. Threads that start meanwhile inherit their events. */
static bool open_threads(struct event_source *source, pid_t pid, struct map *opened)
{
    bool is_sound = true, has_grown = true;
    for (int listing = 0; listing < MOST_LISTINGS && has_grown && is_sound; listing++) {
        struct map tids = {0};
        task_list(pid, false, &tids);
        has_grown = false;
        MAP_EACH (entry, &tids) {
            if (!is_sound || map_find(opened, entry->key) != NULL)
                continue;
            if (!perf_add_thread(source->session, (pid_t)entry->key)) {
                is_sound = errno == ESRCH;
                continue;
            }
            map_insert(opened, entry->key);
            has_grown = true;
            source->may_count_twice |= listing > 0;
        }
        map_free(&tids);
    }
    return is_sound;
}

/* The events come first, so that whatever /proc does not show yet is in a record. */
static bool open_process(struct event_source *source, pid_t pid, pid_list *children)
{
    struct map opened = {0};
    bool is_sound = open_threads(source, pid, &opened);
    int cause = is_sound ? ESRCH : errno;
    struct event_image *image = is_sound ? adopt(source, pid) : NULL;
    if (image != NULL) {
        MAP_EACH (entry, &opened) {
            find_thread(image, (pid_t)entry->key, 0)->root_tid = (pid_t)entry->key;
            target_list_children((struct task){pid, (pid_t)entry->key}, children);
        }
    }
    map_free(&opened);
    errno = cause;
    return image != NULL;
}

static bool open_tree(struct event_source *source, bool has_children)
{
    pid_list found = {0};
    bool is_open = open_process(source, source->store->first.pid, &found);
    for (size_t i = 0; has_children && i < found.count; i++) {
        pid_t pid = found.items[i];
        drain(source);
        struct task_status status;
        if (pid == getpid() || map_find(&source->images, pid) != NULL ||
            !task_read_status((struct task){pid, pid}, &status) ||
            open_process(source, pid, &found) || errno == ESRCH)
            continue;
        notes_add(&source->store->notes,
                  (struct note){NOTE_NOT_FOLLOWED, status.name, .numbers = {errno}});
    }
    VEC_FREE(&found);
    return is_open;
}

static void *sample(void *argument)
{
    struct event_source *source = argument;
    pthread_mutex_lock(&source->lock);
    while (!source->is_stopping) {
        drain(source);
        pthread_mutex_unlock(&source->lock);
        perf_wait(source->session, source->wake, DRAIN_PERIOD_MS);
        pthread_mutex_lock(&source->lock);
    }
    pthread_mutex_unlock(&source->lock);
    return NULL;
}

static bool start(struct event_source *source, bool waits_for_exec, struct error *err)
{
    struct store *store = source->store;
    source->session = perf_open_event(&store->event, waits_for_exec);
    if (source->session == NULL)
        return error_set_errno(err, "cannot map the rings for the event %s (see `ulimit -l`)",
                               store->event.name);
    /* Samples can come too fast for this to be done between two of them. */
    if (perf_sees_kernel(source->session))
        symbolizer_kernel(dictionary_symbolizer(store->dictionary));
    if (!open_tree(source, !waits_for_exec))
        return error_set_errno(err, "cannot sample %s in process %d", store->event.name,
                               store->first.pid);
    source->wake = eventfd(0, EFD_CLOEXEC);
    return (source->wake >= 0 && thread_spawn(&source->thread, sample, source, THREAD_USUAL)) ||
           error_set_errno(err, "cannot start the collector's threads");
}

struct event_source *event_source_start(struct store *store, bool waits_for_exec, struct error *err)
{
    struct event_source *source = xmalloc(sizeof *source);
    *source = (struct event_source){store, .wake = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (start(source, waits_for_exec, err))
        return source;
    event_source_destroy(source);
    return NULL;
}

void event_source_sync(struct event_source *source)
{
    if (source == NULL)
        return;
    LOCK_UNTIL_RETURN(&source->lock);
    if (source->session != NULL)
        drain(source);
}

void event_source_stop(struct event_source *source)
{
    if (source == NULL)
        return;
    pthread_mutex_lock(&source->lock);
    bool was_running = !source->is_stopping;
    source->is_stopping = true;
    pthread_mutex_unlock(&source->lock);
    if (!was_running)
        return;
    eventfd_write(source->wake, 1);
    pthread_join(source->thread, NULL);
    LOCK_UNTIL_RETURN(&source->lock);
    int64_t total = perf_total(source->session);
    drain(source);
    if (!source->may_count_twice)
        count_unsampled(source, total - source->counted);
    perf_close(source->session);
    source->session = NULL;
}

void event_source_destroy(struct event_source *source)
{
    if (source == NULL)
        return;
    VEC(struct event_image *) images = {0};
    MAP_EACH (entry, &source->images)
        VEC_PUSH(&images, entry->pointer);
    VEC_EACH (image, &images)
        remove_image(source, *image);
    VEC_FREE(&images);
    map_free(&source->images);
    perf_close(source->session);
    if (source->wake >= 0)
        close(source->wake);
    free(source);
}
