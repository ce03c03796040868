#include "collector/sources/outside/shared_tables.h"

#include <string.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/proc.h"
#include "symbols/elf_module/elf_module.h"
#include "wire/tables.h"

/* In another namespace the id would lead the agent to somebody else's memory. */
static bool shares_ids(pid_t pid)
{
    char ours[64];
    char theirs[64];
    return !proc_read_link(getpid(), "ns/ipc", ours, sizeof ours) ||
           !proc_read_link(pid, "ns/ipc", theirs, sizeof theirs) || strcmp(ours, theirs) == 0;
}

static uid_t effective_user(pid_t pid)
{
    struct buffer status = {0};
    char *line =
        proc_read_file(pid, "status", &status) ? strstr(buffer_text(&status), "\nUid:") : NULL;
    uid_t user = geteuid();
    if (line != NULL) {
        strtoul(line + strlen("\nUid:"), &line, 10);
        user = strtoul(line, NULL, 10);
    }
    buffer_free(&status);
    return user;
}

static void share(struct shared_table *shared, uint64_t origin, const struct buffer *bytes)
{
    int id = shmget(IPC_PRIVATE, sizeof(struct wire_tables) + bytes->size, 0600);
    if (id < 0)
        return;
    struct wire_tables *tables = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    if ((intptr_t)tables == -1)
        return;
    *tables = (struct wire_tables){WIRE_TABLES_MAGIC, origin, bytes->size};
    memcpy(tables->bytes, bytes->data, bytes->size);
    shmctl(id, IPC_SET,
           &(struct shmid_ds){.shm_perm = {.uid = shared->user, .gid = getegid(), .mode = 0400}});
    shared->id = id;
    shared->memory = tables;
}

static void withdraw(struct shared_table *shared)
{
    if (shared->memory != NULL)
        shmdt(shared->memory);
    *shared = (struct shared_table){0};
}

static const struct shared_table *find(const struct shared_tables *tables,
                                       const struct symbol_module *symbols, pid_t pid,
                                       bool is_asked)
{
    for (size_t i = 0; i < COUNT_OF(tables->latest); i++) {
        const struct shared_table *shared = &tables->latest[i];
        if (shared->symbols == symbols &&
            (shared->id < 0 ? shared->is_final || !is_asked : shared->user == effective_user(pid)))
            return shared;
    }
    return NULL;
}

/* Takes `lock` if it returns one. */
static const struct shared_table *add(struct shared_tables *tables, struct symbol_module *symbols,
                                      pid_t pid, bool is_asked)
{
    struct shared_table shared = {.symbols = symbols, .is_final = is_asked, .id = -1};
    struct buffer bytes = {0};
    uint64_t origin;
    if (!elf_module_spare_tables(symbols, is_asked, &origin, &bytes))
        return NULL;
    if (bytes.size > 0) {
        shared.user = effective_user(pid);
        share(&shared, origin, &bytes);
    }
    buffer_free(&bytes);
    pthread_mutex_lock(&tables->lock);
    struct shared_table *oldest = &tables->latest[tables->count++ % COUNT_OF(tables->latest)];
    withdraw(oldest);
    *oldest = shared;
    return oldest;
}

enum share_result shared_tables_add(struct shared_tables *tables, struct symbol_module *symbols,
                                    pid_t pid, bool is_asked, int *id)
{
    pthread_mutex_lock(&tables->lock);
    const struct shared_table *shared = find(tables, symbols, pid, is_asked);
    if (shared == NULL) {
        pthread_mutex_unlock(&tables->lock);
        if ((shared = add(tables, symbols, pid, is_asked)) == NULL)
            return SHARE_LATER;
    }
    int shared_id = shared->id;
    pthread_mutex_unlock(&tables->lock);
    *id = shared_id >= 0 && shares_ids(pid) ? shared_id : -1;
    return shared_id >= 0 ? SHARE_DONE : SHARE_NONE;
}

void shared_tables_free(struct shared_tables *tables)
{
    for (size_t i = 0; i < COUNT_OF(tables->latest); i++)
        withdraw(&tables->latest[i]);
}
