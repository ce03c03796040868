#include "ui/stored_history.h"

#include <pthread.h>
#include <sys/stat.h>

#include "base/file.h"
#include "history/file/history_file.h"

struct stored_history {
    char *path;
    pthread_rwlock_t lock;
    struct history *history;
    struct stat opened;
};

struct stored_history *stored_history_create(struct history *history, const char *source)
{
    struct stored_history *stored = xcalloc(1, sizeof *stored);
    stored->path =
        file_is_folder(source) ? xasprintf("%s/" HISTORY_FILE_NAME, source) : xstrdup(source);
    stored->history = history;
    /* The file may have grown since it was read. */
    if (fstat(history->bytes.fd, &stored->opened) == 0)
        stored->opened.st_size = (off_t)history->bytes.stored;
    pthread_rwlock_init(&stored->lock, NULL);
    return stored;
}

void stored_history_destroy(struct stored_history *stored)
{
    if (stored == NULL)
        return;
    pthread_rwlock_destroy(&stored->lock);
    history_close(stored->history);
    free(stored->path);
    free(stored);
}

/* A full history is replaced by a new file. One that has gone or cannot be read stays as it was. */
static void catch_up(struct stored_history *stored)
{
    struct stat now;
    if (stat(stored->path, &now) != 0 ||
        (now.st_ino == stored->opened.st_ino && now.st_size == stored->opened.st_size))
        return;
    struct history *history = history_open(stored->path, NULL, NULL);
    if (history != NULL) {
        history_close(stored->history);
        stored->history = history;
        stored->opened = now;
    }
}

static const struct history *acquire(void *context, __attribute__((unused)) struct error *err)
{
    struct stored_history *stored = context;
    /* While others read it, the next request catches up. */
    if (pthread_rwlock_trywrlock(&stored->lock) == 0) {
        catch_up(stored);
        pthread_rwlock_unlock(&stored->lock);
    }
    pthread_rwlock_rdlock(&stored->lock);
    return stored->history;
}

static void release(void *context)
{
    pthread_rwlock_unlock(&((struct stored_history *)context)->lock);
}

struct viewer_history stored_history_access(struct stored_history *stored)
{
    return (struct viewer_history){acquire, release, stored};
}
