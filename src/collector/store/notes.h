/* notes.h: what happened to a recording that its reader should know, kept as data.
 *
 * Sources add notes, and output/wording.h makes sentences of them. Any thread; not signal-safe.
 */
#ifndef SONDE_COLLECTOR_STORE_NOTES_H
#define SONDE_COLLECTOR_STORE_NOTES_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

enum note_kind {
    /* Warnings: something was dropped, folded or not saved. */
    NOTE_WARNING, /* `detail` is a whole sentence, from the output side. */
    NOTE_SEGMENT_DAMAGED,
    NOTE_TOO_MANY_RESOURCES, /* `numbers[0]` were kept. */
    NOTE_BLOCKS_GROUPED,
    NOTE_IDS_SPENT,
    NOTE_HISTORY_BEHIND,
    NOTE_RING_FULL,
    NOTE_BRIEF_THREADS,

    /* Blind spots: something could not be seen. */
    NOTE_BLIND_SPOT, /* As NOTE_WARNING. */
    NOTE_OTHER_PID_NAMESPACE,
    NOTE_OUT_OF_DESCRIPTORS,
    NOTE_SEGMENT_MALFORMED,
    NOTE_SEGMENT_UNMAPPED, /* `numbers[0]` is the errno. */
    NOTE_OBSTACLE,        /* `numbers[0]` is an obstacle (inspect/program.h), `detail` a version. */
    NOTE_SAMPLED_INSTEAD, /* As NOTE_OBSTACLE, and it overrules one with its name. */
    NOTE_EXEC_UNSEEN,
    NOTE_AGENT_FLAG,   /* `numbers[0]` is a wire_flag. */
    NOTE_PYTHON,       /* `numbers` are a wire_python_note and a version. */
    NOTE_FROM_OUTSIDE, /* `numbers[0]` is an inject_result, for this and the next. */
    NOTE_NOT_ENTERED,
    NOTE_SINCE_ATTACHING,
    NOTE_BY_PTRACE,
    NOTE_PYTHON_BY_PTRACE,
    NOTE_PYTHON_BY_PERF,
    NOTE_NOT_FOLLOWED, /* `numbers[0]` is the errno. */
    NOTE_MEMORY_DENIED,
    NOTE_NO_THREAD_FOR_WALL,
    NOTE_TOO_MANY_TRACED, /* `numbers[0]` is the limit. */
    NOTE_CODE_FILE,       /* `detail` is its path, and `numbers[0]` a code_file_fault. */
    NOTE_RUNTIME_UNREADABLE,

    /* For the log alone. */
    NOTE_JOINED,
    NOTE_ENDED,  /* `numbers[0]` is a process_ending. */
    NOTE_FOLDED, /* `numbers` are the bytes before and after. */
    NOTE_DEADLOCK,
    NOTE_TRACE_DROPPED,
};

/* Why a perf map or a jitdump file was not read, or not all of it. */
enum code_file_fault {
    CODE_FILE_NOT_PLAIN,
    CODE_FILE_FOREIGN,
    CODE_FILE_UNREADABLE,
    CODE_FILE_LEFT_OVER,
    CODE_FILE_TOO_LARGE,
    CODE_FILE_MALFORMED,
};

struct note {
    enum note_kind kind;
    const char *name; /* Of a process or program. This and `detail` may be NULL. */
    const char *detail;
    pid_t pid;
    int64_t numbers[2];
};

typedef VEC(struct note) note_list;

/* Zero it, and set `is_verbose`. Hold `lock` to read the lists. */
struct notes {
    pthread_mutex_t lock;
    bool is_verbose;
    note_list warnings, blind_spots; /* Each once. Past a limit, the last is zero. */
    note_list unprinted;
};

/* Copies the note. One for the log is only printed, and only when verbose. */
void notes_add(struct notes *notes, struct note note);

/* Has a copy of the note printed on stderr. */
void notes_print(struct notes *notes, struct note note);

/* Hands over those that wait to be printed. */
note_list notes_take_unprinted(struct notes *notes);

void note_list_free(note_list *list);
void notes_free(struct notes *notes);

#endif
