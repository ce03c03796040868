#include "collector/sources/outside/offers.h"

#include <string.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/proc.h"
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

static void share(struct offer *offer, uint64_t origin, const struct buffer *bytes)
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
           &(struct shmid_ds){.shm_perm = {.uid = offer->user, .gid = getegid(), .mode = 0400}});
    offer->id = id;
    offer->memory = tables;
}

static void withdraw(struct offer *offer)
{
    if (offer->memory != NULL)
        shmdt(offer->memory);
    *offer = (struct offer){0};
}

static const struct offer *find(const struct offers *offers, const struct symbol_object *symbols,
                                pid_t pid, bool is_asked)
{
    for (size_t i = 0; i < COUNT_OF(offers->latest); i++) {
        const struct offer *offer = &offers->latest[i];
        if (offer->symbols == symbols &&
            (offer->id < 0 ? offer->is_final || !is_asked : offer->user == effective_user(pid)))
            return offer;
    }
    return NULL;
}

/* Takes `lock` if it returns one. */
static const struct offer *add(struct offers *offers, struct symbol_object *symbols, pid_t pid,
                               bool is_asked)
{
    struct offer offer = {.symbols = symbols, .is_final = is_asked, .id = -1};
    struct buffer bytes = {0};
    uint64_t origin;
    if (!symbol_spare_tables(symbols, is_asked, &origin, &bytes))
        return NULL;
    if (bytes.size > 0) {
        offer.user = effective_user(pid);
        share(&offer, origin, &bytes);
    }
    buffer_free(&bytes);
    pthread_mutex_lock(&offers->lock);
    struct offer *oldest = &offers->latest[offers->count++ % COUNT_OF(offers->latest)];
    withdraw(oldest);
    *oldest = offer;
    return oldest;
}

enum offer_result offers_make(struct offers *offers, struct symbol_object *symbols, pid_t pid,
                              bool is_asked, int *id)
{
    pthread_mutex_lock(&offers->lock);
    const struct offer *offer = find(offers, symbols, pid, is_asked);
    if (offer == NULL) {
        pthread_mutex_unlock(&offers->lock);
        if ((offer = add(offers, symbols, pid, is_asked)) == NULL)
            return OFFER_LATER;
    }
    int shared = offer->id;
    pthread_mutex_unlock(&offers->lock);
    *id = shared >= 0 && shares_ids(pid) ? shared : -1;
    return shared >= 0 ? OFFER_MADE : OFFER_NONE;
}

void offers_free(struct offers *offers)
{
    for (size_t i = 0; i < COUNT_OF(offers->latest); i++)
        withdraw(&offers->latest[i]);
}
