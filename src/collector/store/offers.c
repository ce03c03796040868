#include "collector/store/offers.h"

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

bool offers_make(struct offers *offers, struct symbol_object *symbols, pid_t pid, bool is_asked,
                 int *id)
{
    const struct offer *known = find(offers, symbols, pid, is_asked);
    if (known == NULL) {
        struct buffer bytes = {0};
        uint64_t origin;
        if (!symbol_spare_tables(symbols, is_asked, &origin, &bytes))
            return false;
        struct offer *offer = &offers->latest[offers->count++ % COUNT_OF(offers->latest)];
        withdraw(offer);
        *offer = (struct offer){.symbols = symbols, .is_final = is_asked, .id = -1};
        if (bytes.size > 0) {
            offer->user = effective_user(pid);
            share(offer, origin, &bytes);
        }
        buffer_free(&bytes);
        known = offer;
    }
    *id = known->id >= 0 && shares_ids(pid) ? known->id : -1;
    return is_asked || *id >= 0;
}

void offers_free(struct offers *offers)
{
    for (size_t i = 0; i < COUNT_OF(offers->latest); i++)
        withdraw(&offers->latest[i]);
}
