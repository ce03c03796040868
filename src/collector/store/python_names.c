#include "collector/store/python_names.h"

#include <string.h>

#include "symbols/named/named_module.h"

enum { MOST_FRAMES = 1 << 20 };

void python_define_frame(struct process *process, const struct wire_python_frame *frame,
                         size_t size)
{
    size_t name_size = strlen(frame->text) + 1;
    if (sizeof *frame + name_size > size || process->agent.python_frames.count >= MOST_FRAMES)
        return;
    struct symbol_frame function = {frame->text, strchr(frame->text, '.') ? "" : NAMED_PYTHON_PLAIN,
                                    frame->text + name_size, frame->line, frame->first_line};
    uint64_t named = dictionary_add_named_frame(process->dictionary, CODE_PYTHON, &function, 1);
    if (WIRE_FRAME_ADDRESS(named) != 0)
        map_insert(&process->agent.python_frames, frame->id)->value = named;
}

uint64_t python_frame_of(struct process *process, uint64_t id)
{
    uint64_t known = map_value(&process->agent.python_frames, id);
    struct symbol_frame unnamed = {.name = code_kind_file(CODE_PYTHON)};
    return known != 0 ? known
                      : dictionary_add_named_frame(process->dictionary, CODE_PYTHON, &unnamed, 1);
}

void python_take_note(struct store *store, const struct process *process, struct wire_python note)
{
    if (note.kind < WIRE_PYTHON_NOTE_COUNT)
        notes_add(&store->notes,
                  (struct note){NOTE_PYTHON, dictionary_text(process->dictionary, process->name),
                                .numbers = {note.kind, note.version}});
}

static uint64_t add_frame(void *dictionary, const struct python_frame *frame)
{
    struct symbol_frame function = {frame->name, frame->is_qualified ? "" : NAMED_PYTHON_PLAIN,
                                    frame->file, frame->line, frame->first_line};
    return dictionary_add_named_frame(dictionary, CODE_PYTHON, &function, 1);
}

struct remote_python *python_from_outside(struct store *store, struct remote_python *python)
{
    python->add_frame = add_frame;
    python->context = store->dictionary;
    return store->features.session.skips_runtimes ? NULL : python;
}

void python_note_stack(struct store *store, const struct process *process,
                       const struct remote_python *python, bool was_unreadable)
{
    if (python == NULL || python->support == PYTHON_ABSENT ||
        (python->support == PYTHON_SUPPORTED && !was_unreadable))
        return;
    enum wire_python_note kind = python->support == PYTHON_OTHER_VERSION ? WIRE_PYTHON_OTHER_VERSION
                                 : python->support == PYTHON_OTHER_BUILD ? WIRE_PYTHON_OTHER_BUILD
                                                                         : WIRE_PYTHON_UNREADABLE;
    python_take_note(store, process, (struct wire_python){kind, python->interpreter.version});
}

void python_note_samples(struct store *store, const struct process *process,
                         const struct remote_python *python)
{
    /* A stop can come while a frame is half written, so a few failures are no news. */
    python_note_stack(store, process, python, python->unreadable > 2 + python->samples / 100);
    if (python->uncopied > 0)
        notes_add(&store->notes,
                  (struct note){NOTE_PYTHON_BY_PERF,
                                .name = dictionary_text(process->dictionary, process->name)});
}
