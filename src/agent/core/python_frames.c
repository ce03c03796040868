/* Signal-safe. */
#include "agent/core/python_frames.h"

#include <pthread.h>
#include <string.h>

#include "python/stack.h"

enum {
    MOST_INTERPRETERS = 8, /* Each load of one counts. */
    SENT_COUNT = 8192,
    PROBES_KEPT = 64,
    /* A signal can come while a frame is half written, so so few failures are no news. */
    TOLERATED_FAILURES = 2,
    TOLERATED_SHARE = 100,
};

enum { FOUND_UNSET, FOUND_UNREAD, FOUND_BEING_READ, FOUND_READ };

static struct found_python {
    _Atomic uint8_t stage;
    uint8_t support;
    struct object object;
    struct python_interpreter python;
} found[MOST_INTERPRETERS];

HOT_DATA _Atomic uint32_t python_count;
HOT_DATA struct span python_runtime;

/* The frames that were sent lately, each mixed with the recording it was sent to. */
static _Atomic uint64_t sent[SENT_COUNT];
static struct generated_memo line_memos[GENERATED_MEMOS];
static _Atomic uint32_t noted_in[WIRE_PYTHON_NOTE_COUNT], walks, failures;

/* The calling thread's, when it was last found. */
static __thread uintptr_t own_state;

struct python_work {
    struct stack_capture *capture;
    uintptr_t handle, state;
    enum python_outcome outcome;
    uintptr_t probed[PROBES_KEPT]; /* Pages that can be read. */
    struct python_stack stack;
};

_Static_assert(sizeof(struct python_work) + UNWIND_MAX_FRAMES * sizeof(uint64_t) + 8192 <=
                   PYTHON_FRAMES_ROOM,
               "it must fit");

static bool read_in_place(void *source, uintptr_t address, void *out, size_t size)
{
    (void)source;
    memcpy(out, (const void *)address, size);
    return true;
}

static bool read_probed(void *source, uintptr_t address, void *out, size_t size)
{
    uintptr_t *probed = source;
    if (address < ARCH_SMALLEST_PAGE || address + size < address)
        return false;
    for (uintptr_t page = address / ARCH_SMALLEST_PAGE; page * ARCH_SMALLEST_PAGE < address + size;
         page++) {
        if (probed[page % PROBES_KEPT] != page && !kernel_can_read(page * ARCH_SMALLEST_PAGE))
            return false;
        probed[page % PROBES_KEPT] = page;
    }
    return read_in_place(NULL, address, out, size);
}

static bool read_copied(void *source, uintptr_t address, void *out, size_t size)
{
    (void)source;
    return memory_copy(out, address, size);
}

static const struct python_reader in_place = {read_in_place, NULL}, copying = {read_copied, NULL};

static bool open_exports(const struct object *object, const struct python_reader *reader,
                         struct python_exports *exports)
{
    const struct object_info *info = &object->file->info;
    return info->has_headers &&
           python_exports_open(exports, reader,
                               info->extent.start & -(uintptr_t)ARCH_SMALLEST_PAGE);
}

static bool is_loaded(const struct found_python *one)
{
    return one->object.file->serial == one->object.serial && one->object.file->is_loaded;
}

static uint32_t count_found(void)
{
    uint32_t count = python_count;
    return count < MOST_INTERPRETERS ? count : MOST_INTERPRETERS;
}

void python_note_object(const struct recording *recording, const struct object *object)
{
    struct python_exports exports;
    if (recording->skips_runtimes || object->file->info.role > OBJECT_EXECUTABLE)
        return;
    for (uint32_t i = 0; i < count_found(); i++)
        if (found[i].stage != FOUND_UNSET && found[i].object.serial == object->serial)
            return;
    uintptr_t probed[PROBES_KEPT] = {0};
    struct python_reader probing = {read_probed, probed};
    if (!open_exports(object, object->file->info.is_lasting ? &probing : &copying, &exports) ||
        python_exports_find(&exports, PYTHON_EVALUATOR).start == 0)
        return;
    uint32_t index = python_count++;
    if (index < MOST_INTERPRETERS) {
        found[index].object = *object;
        found[index].stage = FOUND_UNREAD;
    }
}

void python_send_note(struct recording *recording, enum wire_python_note kind, uint32_t version)
{
    if (noted_in[kind] != recording->epoch &&
        record_send(recording, WIRE_PYTHON, this_thread.tid, &(struct wire_python){kind, version},
                    sizeof(struct wire_python), PRIORITY_VITAL))
        noted_in[kind] = recording->epoch;
}

const struct python_interpreter *python_first(void)
{
    bool has_run = found[0].stage == FOUND_READ && found[0].support == PYTHON_SUPPORTED &&
                   found[0].python.types[PYTHON_CODE] != 0;
    return has_run && is_loaded(&found[0]) ? &found[0].python : NULL;
}

uintptr_t python_first_export(const char *name)
{
    struct python_exports exports;
    return open_exports(&found[0].object, &copying, &exports)
               ? python_exports_find(&exports, name).start
               : 0;
}

/* Threads that come while another reads it use their own `spare`: that one may be paused. */
static NOINLINE struct found_python *identify(struct found_python *one, struct found_python *spare)
{
    struct python_exports exports;
    bool is_first =
        atomic_compare_exchange_strong(&one->stage, &(uint8_t){FOUND_UNREAD}, FOUND_BEING_READ);
    struct found_python *filled = is_first ? one : spare;
    filled->support = open_exports(&one->object, &copying, &exports)
                          ? python_identify(&filled->python, &exports)
                          : PYTHON_ABSENT;
    if (is_first && one->support == PYTHON_SUPPORTED) {
        /* Pairs with gil_has_condition: whoever sees this end sees its start. */
        __atomic_store_n(&python_runtime.end, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&python_runtime.start, one->python.runtime.start, __ATOMIC_RELEASE);
        __atomic_store_n(&python_runtime.end, one->python.runtime.end, __ATOMIC_RELEASE);
    }
    filled->stage = FOUND_READ;
    return filled;
}

static uint64_t hash_text(uint64_t hash, const char *text, uint32_t length)
{
    uint64_t word;
    uint32_t at = 0;
    for (; at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, text + at, sizeof word);
        hash = hash64(hash ^ word);
    }
    for (word = length; at < length; at++)
        word = word << 8 | (uint8_t)text[at];
    return hash64(hash64(hash) ^ word);
}

/* A frame's id comes from its text, so code that takes the place of other code gets its own. */
static uint64_t add_frame(void *context, const struct python_frame *frame)
{
    struct stack_capture *capture = context;
    struct recording *recording = capture->recording;
    uint64_t hash = hash64((uint64_t)frame->line << 32 | (uint32_t)frame->first_line);
    hash = hash_text(hash_text(hash, frame->name, frame->name_length), frame->file,
                     frame->file_length);
    uint64_t id = WIRE_FRAME(WIRE_PYTHON_OBJECT, hash);
    uint32_t asked =
        atomic_load_explicit(&recording->segment.header->stack_epoch, memory_order_relaxed);
    uint64_t tag = hash ^ ((uint64_t)asked << 32 | recording->epoch);
    _Atomic uint64_t *place = &sent[(hash >> 32) % SENT_COUNT];
    /* Pairs with the store below, so a record that uses the id follows its definition in the ring.
     */
    if (atomic_load_explicit(place, memory_order_acquire) == tag)
        return id;

    size_t size = sizeof(struct wire_python_frame) + frame->name_length + frame->file_length + 2;
    struct wire_python_frame *record = record_claim(recording, size, capture->priority);
    capture->lost_object |= record == NULL;
    if (record == NULL)
        return 0;
    *record = (struct wire_python_frame){id, frame->line, frame->first_line};
    memcpy(record->text, frame->name, frame->name_length);
    memcpy(record->text + strlen(frame->name) + 1, frame->file, frame->file_length);
    record_commit(recording, record, size, WIRE_PYTHON_FRAME, this_thread.tid);
    atomic_store_explicit(place, tag, memory_order_release);
    return id;
}

static bool try_state(void *context, uintptr_t state, uintptr_t handle)
{
    struct python_work *work = context;
    if (handle != work->handle || state == work->state)
        return false;
    enum python_outcome outcome = python_merge(&work->stack, state, handle);
    if (outcome != PYTHON_NO_FRAMES)
        work->outcome = outcome;
    if (outcome == PYTHON_MERGED)
        work->state = state;
    return outcome == PYTHON_MERGED;
}

/* A thread's frames are whole whenever it makes a call, and nobody else frees them until Python
 * shuts down. A signal may come while one is half written. */
static struct python_reader choose_reader(struct python_work *work,
                                          const struct python_interpreter *python, bool is_in_use)
{
    const struct unwind *walk = &work->capture->unwind.walk;
    if (work->capture->moment == STACK_AT_CRASH || !is_in_use || walk->has_ever_guessed ||
        *(const volatile uintptr_t *)python->finalizing != 0)
        return copying;
    if (work->capture->moment == STACK_AT_CALL && !walk->is_truncated && !walk->has_met_signal &&
        python->types[PYTHON_BYTES] != 0)
        return in_place;
    return (struct python_reader){read_probed, work->probed};
}

static void count_outcome(const struct python_work *work, const struct python_interpreter *python)
{
    if (work->outcome == PYTHON_MERGED && work->capture->moment == STACK_AT_SIGNAL)
        atomic_fetch_add_explicit(&walks, 1, memory_order_relaxed);
    if (work->outcome == PYTHON_UNREADABLE && !work->capture->lost_object &&
        (work->capture->moment != STACK_AT_SIGNAL ||
         ++failures > TOLERATED_FAILURES + walks / TOLERATED_SHARE))
        python_send_note(work->capture->recording, WIRE_PYTHON_UNREADABLE, python->version);
}

static bool merge(struct stack_capture *capture, struct python_interpreter *python,
                  uint64_t frame_base)
{
    struct unwind *walk = &capture->unwind.walk;
    bool is_own = capture->thread == 0;
    uint32_t evaluator = python_find_evaluator(python, walk, frame_base, 0);
    bool has_evaluator = evaluator < walk->count;
    /* Its lost callers may be Python's; and an optimizer may have moved parts of the evaluator. */
    if (!has_evaluator && (!is_own || own_state == 0))
        return false;

    struct python_work work;
    work.capture = capture;
    work.handle = is_own ? (uintptr_t)pthread_self() : capture->thread;
    work.state = is_own ? own_state : 0;
    struct python_reader reader = choose_reader(&work, python, has_evaluator);
    /* A state that was the thread's own may have been freed since. */
    struct python_reader probing = {read_probed, work.probed};
    memset(work.probed, 0, sizeof work.probed);
    /* From 3.11 the first thread's is a part of the interpreter's own data. */
    if (span_holds(python->runtime, work.state, 1))
        work.probed[work.state / ARCH_SMALLEST_PAGE % PROBES_KEPT] =
            work.state / ARCH_SMALLEST_PAGE;
    work.stack.frames.python = python;
    work.stack.frames.reader = &reader;
    work.stack.frames.careful = reader.read == read_copied ? &copying : &probing;
    work.stack.frames.name = work.stack.frames.file = 0;
    work.stack.frames.lines = reader.read == read_in_place ? line_memos : NULL;
    work.stack.native = walk;
    work.stack.frame_base = frame_base;
    work.stack.add_frame = add_frame;
    work.stack.context = capture;
    work.outcome = python_merge(&work.stack, work.state, work.handle);
    work.stack.frames.careful = &copying;
    if (work.outcome != PYTHON_MERGED && has_evaluator)
        python_visit_threads(python, &copying, try_state, &work);
    if (is_own)
        own_state = work.outcome == PYTHON_MERGED ? work.state : 0;
    count_outcome(&work, python);
    if (work.outcome == PYTHON_MERGED) {
        memcpy(walk->frames, work.stack.merged, work.stack.count * sizeof *walk->frames);
        walk->count = work.stack.count;
        walk->is_truncated = work.stack.is_truncated;
    }
    /* Equal native frames no longer make equal stacks, so this one must not be cached. */
    if (has_evaluator || work.outcome == PYTHON_MERGED)
        walk->read_count = UNWIND_MAX_READS + 1;
    return work.outcome == PYTHON_MERGED;
}

static bool passes_through(const struct unwind *walk, const struct object *object)
{
    for (uint32_t i = 0; i < walk->count; i++)
        if (WIRE_FRAME_OBJECT(walk->frames[i]) == object->index)
            return true;
    return false;
}

void python_unwind_stack(void *argument)
{
    struct stack_capture *capture = argument;
    const struct unwind *walk = &capture->unwind.walk;
    uint64_t stack_pointers[UNWIND_MAX_FRAMES];
    local_unwind_stack(&capture->unwind, &capture->registers, stack_pointers);
    capture->is_walked = true;
    if (capture->recording->skips_runtimes)
        return;
    if (python_count > MOST_INTERPRETERS)
        python_send_note(capture->recording, WIRE_PYTHON_UNREADABLE, 0);
    for (uint32_t i = 0; i < count_found(); i++) {
        struct found_python spare, *one = &found[i];
        if (one->stage == FOUND_UNSET || !is_loaded(one) ||
            !(walk->is_truncated || passes_through(walk, &one->object)))
            continue;
        uint64_t frame_base = WIRE_FRAME(one->object.index, 0) - one->object.bias;
        if (one->stage != FOUND_READ)
            one = identify(one, &spare);
        if (one->support == PYTHON_SUPPORTED && merge(capture, &one->python, frame_base))
            return;
        if (one->support == PYTHON_OTHER_VERSION || one->support == PYTHON_OTHER_BUILD)
            python_send_note(capture->recording,
                             one->support == PYTHON_OTHER_BUILD ? WIRE_PYTHON_OTHER_BUILD
                                                                : WIRE_PYTHON_OTHER_VERSION,
                             one->python.version);
    }
}
