#include "collector/store/notes.h"

#include <string.h>

#include "base/thread.h"

enum { MAX_KEPT = 20, MAX_UNPRINTED = 10000 };

static struct note copy(struct note note)
{
    note.name = note.name ? xstrdup(note.name) : NULL;
    note.detail = note.detail ? xstrdup(note.detail) : NULL;
    return note;
}

static bool is_same_text(const char *one, const char *other)
{
    return one == other || (one != NULL && other != NULL && strcmp(one, other) == 0);
}

static void keep_once(note_list *list, struct note note)
{
    VEC_EACH (kept, list)
        if (kept->kind == note.kind && kept->pid == note.pid &&
            kept->numbers[0] == note.numbers[0] && is_same_text(kept->name, note.name) &&
            is_same_text(kept->detail, note.detail))
            return;
    if (list->count <= MAX_KEPT)
        VEC_PUSH(list, list->count < MAX_KEPT ? copy(note) : (struct note){0});
}

void notes_print(struct notes *notes, struct note note)
{
    LOCK_UNTIL_RETURN(&notes->lock);
    if (notes->unprinted.count < MAX_UNPRINTED)
        VEC_PUSH(&notes->unprinted, copy(note));
}

void notes_add(struct notes *notes, struct note note)
{
    if (note.kind >= NOTE_JOINED) {
        if (notes->is_verbose)
            notes_print(notes, note);
        return;
    }
    LOCK_UNTIL_RETURN(&notes->lock);
    keep_once(note.kind < NOTE_BLIND_SPOT ? &notes->warnings : &notes->blind_spots, note);
}

note_list notes_take_unprinted(struct notes *notes)
{
    LOCK_UNTIL_RETURN(&notes->lock);
    note_list taken = notes->unprinted;
    notes->unprinted = (note_list){0};
    return taken;
}

void note_list_free(note_list *list)
{
    VEC_EACH (note, list) {
        free((char *)note->name);
        free((char *)note->detail);
    }
    VEC_FREE(list);
}

void notes_free(struct notes *notes)
{
    note_list_free(&notes->warnings);
    note_list_free(&notes->blind_spots);
    note_list_free(&notes->unprinted);
}
